package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

func (s *scene) berthPods(component string) []corev1.Pod {
	s.Helper()
	return get(s.Kube.CoreV1().Pods("").List(s.ctx, metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/component=" + component,
		FieldSelector: "spec.nodeName=" + cluster.RealNodeName,
	}))(s).Items
}

// Not parallel: Berth runs as pods meanwhile, in place of the shared processes.
func TestInstalledFromTheManifests(t *testing.T) {
	s := newScene(t, shared, true)
	sharedController.Kill()
	sharedDaemon.Kill()
	get(s.Kubectl(s.ctx, "", "delete", "leases", "--all", "--namespace=berth-system"))(s)
	s.must(s.Deploy(s.ctx, "manifests/"))
	for line := range strings.Lines(get(s.Kubectl(s.ctx, "", "diff", "-k", "manifests/"))(s)) {
		s.Errorf("applying again would change %s", line)
	}

	// The leader's pod goes mid-rollout.
	web := s.runningSet(3, pullFirst, grace(1))
	before := s.pods()
	verify := s.holdBudgets(2, 3)
	web.edit(image("web:v2"))
	s.awaitPod("with the new image", hasImage("web:v2"))
	lease := get(s.Kube.CoordinationV1().Leases("berth-system").Get(s.ctx, "berth-controller", metav1.GetOptions{}))(s)
	leader, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	s.must(s.Kube.CoreV1().Pods("berth-system").Delete(s.ctx, leader, metav1.DeleteOptions{}))
	web.awaitDone()
	verify()

	t.Run("permissions", func(t *testing.T) { checkPermissions(newScene(t, shared, true)) })
	t.Run("prometheus", func(t *testing.T) { checkPrometheus(newScene(t, shared, true)) })
	t.Run("credential providers", func(t *testing.T) { checkHostsCredentialProviders(newScene(t, shared, true)) })

	// Even the careless way to uninstall keeps the workloads.
	output, _ := s.Kubectl(s.ctx, "", "delete", "-k", "manifests/", "--wait=false")
	if !strings.Contains(output, guardRefusal) {
		s.Errorf("deleting the CRDs was not refused: %s", output)
	}
	s.kubectlOK("delete", "-k", "manifests/", "-l", "app.kubernetes.io/name=berth", "--ignore-not-found")
	s.kubectlOK("delete", "namespace", v1alpha1.DefaultDaemonNamespace, "--ignore-not-found")
	s.expectSamePods(before)
	s.expectRunning("web:v2", "v2")

	t.Run("the chart's hook", func(t *testing.T) { checkHelmUninstallReleases(newScene(t, shared, true)) })

	s.must(s.InstallBerth(s.ctx))
	s.must(startSharedController(s.ctx, "--leader-elect=false"))
	s.must(startSharedDaemon(s.ctx))
}

// as returns clients with the token that a pod has.
func (s *scene) as(pod corev1.Pod) (kubernetes.Interface, versioned.Interface) {
	s.Helper()
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{
			Kind:       "Pod",
			APIVersion: "v1",
			Name:       pod.Name,
			UID:        pod.UID,
		}},
	}
	accounts := s.Kube.CoreV1().ServiceAccounts(pod.Namespace)
	token := get(accounts.CreateToken(s.ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{}))(s)
	config := rest.AnonymousClientConfig(s.Config)
	config.BearerToken = token.Status.Token
	return get(kubernetes.NewForConfig(config))(s), get(versioned.NewForConfig(config))(s)
}

func errorOf[T any](_ T, err error) error { return err }

func checkPermissions(s *scene) {
	checkDaemonPermissions(s)
	checkRoles(s)
}

func checkDaemonPermissions(s *scene) {
	kube, berth := s.as(s.berthPods("daemon")[0])
	nodeImages := berth.AppsV1alpha1().NodeImages()
	patch := func(node string, subresources ...string) error {
		data := []byte(`{"status":{"desired":1}}`)
		dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
		return errorOf(nodeImages.Patch(s.ctx, node, types.MergePatchType, data, dryRun, subresources...))
	}
	patchPod := func() error {
		pods := kube.CoreV1().Pods(s.namespace)
		return errorOf(pods.Patch(s.ctx, "none", types.MergePatchType, []byte("{}"), metav1.PatchOptions{}))
	}
	copies := kube.CoreV1().Secrets(v1alpha1.DefaultDaemonNamespace)
	if err := errorOf(copies.Get(s.ctx, "none", metav1.GetOptions{})); !apierrors.IsNotFound(err) {
		s.Errorf("reading a copy: %v", err)
	}
	s.must(patch(cluster.RealNodeName, "status"))
	for what, err := range map[string]error{
		"report for another node": patch(simnode.Name(0), "status"),
		"write its own spec":      patch(cluster.RealNodeName),
		"list the copies":         errorOf(copies.List(s.ctx, metav1.ListOptions{})),
		"read a tenant's Secret":  errorOf(kube.CoreV1().Secrets(s.namespace).Get(s.ctx, "none", metav1.GetOptions{})),
		"write a pod":             patchPod(),
	} {
		if !apierrors.IsForbidden(err) {
			s.Errorf("the daemon may %s: %v", what, err)
		}
	}
}

func checkRoles(s *scene) {
	canI := func(question string) (string, error) {
		return s.kubectl("", append([]string{"auth", "can-i"}, strings.Fields(question)...)...)
	}
	for _, c := range []struct{ role, allowed string }{
		{"view", "list clonesets"},
		{"edit", "create imagepulljobs"},
		{"admin", "delete clonesets"},
		{"edit", "patch rolloutstates"},
	} {
		binding := strings.ReplaceAll(c.allowed, " ", "-")
		get(s.kubectl("", "create", "rolebinding", binding, "--clusterrole="+c.role, "--user="+c.role))(s)
		s.eventually(func() error { return errorOf(canI("--as " + c.role + " " + c.allowed)) })
	}
	for _, refused := range []string{
		"--as view create clonesets",
		"--as admin patch nodeimages",
		"--as admin patch rolloutstates --subresource=status",
		"--as system:serviceaccount:berth-system:berth-controller create secrets",
	} {
		if answer, _ := canI(refused); !strings.HasSuffix(answer, "no\n") {
			s.Errorf("can-i %s: %s", refused, answer)
		}
	}
}

// objects parses manifests, by kind, namespace and name.
func (s *scene) objects(text string) map[string]*unstructured.Unstructured {
	s.Helper()
	objects := map[string]*unstructured.Unstructured{}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		s.must(err)
		if object.GetKind() != "" {
			objects[object.GetKind()+"/"+object.GetNamespace()+"/"+object.GetName()] = object
		}
	}
}

// asControllerAccount returns the flags that give a controller no more than the rights of the installed one.
func (s *scene) asControllerAccount() []string {
	s.Helper()
	token := strings.TrimSpace(s.kubectlOK("create", "token", "berth-controller", "--namespace=berth-system"))
	kubeconfig := s.Kubeconfig(cluster.Nobody)
	s.kubectlOK("--kubeconfig", kubeconfig, "config", "set-credentials", "nobody", "--token", token)
	return []string{"--kubeconfig=" + kubeconfig, "--leader-elect-resource-name=berth-controller"}
}

// install applies a kustomization, and returns the plural names of the CRDs that the cluster then serves.
func (s *scene) install(dir string) (crds string) {
	s.Helper()
	s.kubectlOK("apply", "-k", dir)
	s.kubectlOK("wait", "--for=condition=Established", "crd", "--all")
	return s.kubectlOK("get", "crds", "-o", "jsonpath={.items[*].spec.names.plural}")
}

func isJSONLines(log string) bool {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return !slices.ContainsFunc(lines, func(line string) bool { return !json.Valid([]byte(line)) })
}

// The controller checks its permissions and CRDs at start, so getting ready shows that each part has its own.
func TestEitherHalfInstallsAlone(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true, SimulatedNodes: 1})
	for _, half := range []struct{ dir, controllers, crds string }{
		{"manifests/cloneset-only", "cloneset", "clonesets rolloutpolicies rolloutstates"},
		{"manifests/images-only", "*,-cloneset,-workload", "imagelistpulljobs imagepulljobs nodeimages"},
	} {
		if crds := s.install(half.dir); crds != half.crds {
			s.Errorf("%s installs %s", half.dir, crds)
		}
		flags := append(s.asControllerAccount(), "--controllers="+half.controllers, "--logging-format=json")
		controller := get(s.StartController(s.ctx, flags...))(s)
		if half.controllers == "cloneset" {
			s.runningSet(1)
		} else {
			s.newJob("job", "web:v1").awaitEnd(v1alpha1.JobComplete)
		}
		if !isJSONLines(controller.Log()) {
			s.Errorf("the log is not JSON:\n%s", controller.Log())
		}
		if half.controllers == "cloneset" {
			controller.Signal(syscall.SIGTERM)
			get(controller.Wait(s.ctx))(s)
			get(s.Kubectl(s.ctx, "", "delete", "-k", "manifests/parts/cloneset"))(s)
			s.removeCRDGuard()
			s.eventually(func() error { return errorOf(s.Kubectl(s.ctx, "", "delete", "crd", "--all")) })
		}
	}
}

func TestLeaderThatLosesItsLeaseExits(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{})
	leader := get(s.StartController(s.ctx, "--leader-elect-retry-period=500ms"))(s)
	s.runningSet(0)
	const takeLease = `{"spec":{"holderIdentity":"other","leaseDurationSeconds":3600}}`
	s.kubectlOK("patch", "lease/berth-controller", "--namespace=berth-system", "-p", takeLease)
	if code := get(leader.Wait(s.ctx))(s); code != 1 || !strings.Contains(leader.Tail(), "lost the leader lease") {
		s.Errorf("it exited with %d:\n%s", code, leader.Tail())
	}
}
