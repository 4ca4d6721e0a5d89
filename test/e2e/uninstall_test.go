package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/hack/release/artifact"
	"github.com/berth-project/berth/test/cluster"
)

const (
	crdGuard     = "manifests/parts/controller/keep-crds.yaml"
	guardRefusal = "berth.dev/allow-deletion=true"
)

// kubectlOK runs kubectl outside the test's namespace.
func (s *scene) kubectlOK(args ...string) string {
	s.Helper()
	return get(s.Kubectl(s.ctx, "", args...))(s)
}

// shell runs a line in the checkout, with kubectl and the plugin set to the test's namespace.
func (s *scene) shell(line string, args ...string) (string, error) {
	s.Helper()
	dir := s.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	s.must(os.WriteFile(kubeconfig, get(os.ReadFile(s.Kubeconfig(cluster.Admin)))(s), 0o600))
	s.kubectlOK("--kubeconfig", kubeconfig, "config", "set-context", "--current", "--namespace", s.namespace)

	programs := s.Sandbox.Programs
	path := []string{filepath.Dir(programs["kubectl"]), filepath.Dir(programs["kubectl-berth"]), os.Getenv("PATH")}
	cmd := exec.CommandContext(s.ctx, "bash", append([]string{"-e", "-c", line}, args...)...)
	cmd.Dir = s.Sandbox.Root
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+kubeconfig, "KUBECACHEDIR="+dir, "PATH="+strings.Join(path, ":"))
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// script runs one of hack/ against the cluster.
func (s *scene) script(name string, args ...string) string {
	s.Helper()
	output, err := s.shell(`hack/"$0" "$@"`, append([]string{name}, args...)...)
	if err != nil {
		s.Fatalf("%s: %v: %s", name, err, output)
	}
	return output
}

// undeploy does what make undeploy does.
func (s *scene) undeploy(kustomization string) {
	s.Helper()
	s.script("undeploy.sh", kustomization, s.Sandbox.Programs["controller"])
}

// awaitCRDGuard waits for the API server to enforce the policy, which takes it up to a second.
func (s *scene) awaitCRDGuard() {
	s.Helper()
	s.eventually(func() error {
		output, _ := s.Kubectl(s.ctx, "", "delete", "crd", "clonesets.apps.kruise.io", "--dry-run=server")
		return containsAll(output, guardRefusal)
	})
}

// removeCRDGuard follows docs/install.md.
func (s *scene) removeCRDGuard() {
	s.Helper()
	s.kubectlOK("patch", "-f", crdGuard, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	s.kubectlOK("delete", "-f", crdGuard, "--ignore-not-found")
}

// awaitPolicyReload returns once the API server has seen all changes to admission policies that were made before the
// call. A guard that was deleted a moment ago would otherwise still refuse, and pass a test that it should fail.
func (s *scene) awaitPolicyReload() {
	s.Helper()
	const probe = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: probe}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], resourceNames: [probe]}
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: probe}
spec: {policyName: probe, validationActions: [Deny]}
`
	tryProbe := func() error {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		return errorOf(s.Kube.CoreV1().ConfigMaps(s.namespace).Create(s.ctx, configMap, dryRun))
	}
	get(s.Kubectl(s.ctx, probe, "create", "-f", "-"))(s)
	s.eventually(func() error { return expect(tryProbe() != nil, "the probe policy is not enforced") })
	get(s.Kubectl(s.ctx, probe, "delete", "-f", "-"))(s)
	s.eventually(tryProbe)
}

// withWorkload gives the installed CRDs a CloneSet with a pod, and returns a check that all of them are still there.
func (s *scene) withWorkload() (expectKept func(after string)) {
	s.Helper()
	s.kubectlOK("wait", "--for=condition=Established", "crd", "--all")
	controller := get(s.StartController(s.ctx, "--kubeconfig="+s.Kubeconfig(cluster.Admin), "--leader-elect=false"))(s)
	web := s.runningSet(1)
	controller.Kill()

	const identities = "jsonpath={range .items[*]}{.metadata.uid}{.metadata.deletionTimestamp};{end}"
	crds := s.kubectlOK("get", "crds", "-o", identities)
	pods := s.pods()
	return func(after string) {
		s.Helper()
		// A newer Berth adds a CRD, which comes last by name.
		if now := s.kubectlOK("get", "crds", "-o", identities); !strings.HasPrefix(now, crds) {
			s.Fatalf("after %s the CRDs changed from %q to %q", after, crds, now)
		}
		web.object()
		s.expectSamePods(pods)
	}
}

func (s *scene) expectUninstalled() {
	s.Helper()
	if left := s.kubectlOK("get", "deployments,daemonsets", "--all-namespaces", "-o", "name"); left != "" {
		s.Errorf("still installed: %s", left)
	}
}

func TestNoKubectlUninstallDeletesWorkloads(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true, SimulatedNodes: 1})
	// The guard must also reach a cluster that had the released one.
	s.kubectlOK("apply", "-k", filepath.Join(s.released().Source, "manifests"))
	s.kubectlOK("apply", "-k", "manifests/")
	expectKept := s.withWorkload()
	s.awaitCRDGuard()

	installYAML := filepath.Join(t.TempDir(), "install.yaml")
	manifest := get(artifact.Manifest(filepath.Join(s.Sandbox.Root, "manifests"), "berth:1"))(s)
	s.must(os.WriteFile(installYAML, manifest, 0o600))

	// It succeeds, however often.
	for range 2 {
		s.undeploy("manifests/")
	}
	s.expectUninstalled()
	expectKept("make undeploy")

	// Each attempt meets what those before it have left.
	for _, attempt := range []string{
		"delete -k manifests/",
		"delete -k manifests/",
		"delete -k manifests/cloneset-only --ignore-not-found",
		"delete -k manifests/images-only --force --grace-period=0",
		"delete -k manifests/ --cascade=foreground",
		"delete -f " + installYAML,
		"delete -f manifests/crds/",
		"delete --raw /apis/apiextensions.k8s.io/v1/customresourcedefinitions",
		"apply -f manifests/parts/controller/namespace.yaml --prune --all " +
			"--prune-allowlist=apiextensions.k8s.io/v1/CustomResourceDefinition",
	} {
		s.awaitPolicyReload()
		output, _ := s.Kubectl(s.ctx, "", strings.Fields(attempt)...)
		expectKept("kubectl " + attempt)
		s.must(containsAll(output, guardRefusal))
	}

	// Berth installs again over the guard, which is marked as deleted.
	s.kubectlOK("apply", "-k", "manifests/")
	s.kubectlOK("get", "deployment/berth-controller", "--namespace=berth-system")
	s.awaitCRDGuard()

	// The deliberate way.
	s.kubectlOK("annotate", "-f", "manifests/crds/", guardRefusal)
	s.kubectlOK("delete", "-f", "manifests/crds/")
	s.removeCRDGuard()
	const kinds = "crds,validatingadmissionpolicies,validatingadmissionpolicybindings"
	left := s.kubectlOK("get", kinds, "-o", "name")
	if strings.Contains(left, "kruise.io") || strings.Contains(left, "keep-crds") {
		s.Errorf("left over: %s", left)
	}
}

func TestNoHelmUninstallDeletesWorkloads(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true, SimulatedNodes: 1})
	s.helm("install berth --create-namespace " + filepath.Join(s.released().Source, "charts", "berth"))
	expectKept := s.withWorkload()

	s.helm("upgrade berth charts/berth --set=cloneSet=false")
	expectKept("turning CloneSets off")
	s.helm("uninstall berth")
	s.expectUninstalled()
	expectKept("helm uninstall")
	s.awaitPolicyReload()
	s.awaitCRDGuard()

	s.eventually(func() error {
		output := s.kubectlOK("get", "namespace", "kruise-daemon-config", "--ignore-not-found")
		return expect(output == "", "the daemon's namespace is still there: %s", output)
	})
	s.helm("install berth charts/berth")
	expectKept("installing again")
}

// expectMarkedToKeep checks the annotations that stop Argo CD, Helm and Flux from deleting an object.
func (s *scene) expectMarkedToKeep(dir, name string, annotations map[string]string) {
	s.Helper()
	marks := map[string]string{
		"argocd.argoproj.io/sync-options":   "Prune=false,Delete=false",
		"helm.sh/resource-policy":           "keep",
		"kustomize.toolkit.fluxcd.io/prune": "disabled",
	}
	for key, value := range marks {
		if annotations[key] != value {
			s.Errorf("in %s, %s lacks the annotation %s: %s", dir, name, key, value)
		}
	}
}

func TestWhatOutlivesBerthIsMarkedForGitOpsTools(t *testing.T) {
	s := simulated(t)
	// TestChartGivesWhatKustomizeDoes carries this over to the chart.
	for dir, want := range map[string]int{"manifests": 8, "manifests/cloneset-only": 5, "manifests/images-only": 5} {
		kept := 0
		for name, object := range s.objects(s.kubectlOK("kustomize", dir)) {
			if object.GetKind() != "CustomResourceDefinition" && object.GetName() != "berth-keep-crds" {
				continue
			}
			kept++
			s.expectMarkedToKeep(dir, name, object.GetAnnotations())
		}
		if kept != want {
			s.Errorf("%s has %d CRDs and objects that guard them, want %d", dir, kept, want)
		}
	}
}
