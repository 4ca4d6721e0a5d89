package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

// standInCRD has the names of one of OpenKruise's, and no schema.
func standInCRD(kind, group, version string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
metadata: {name: %[1]ss.%[3]s, annotations: {meta.helm.sh/release-name: kruise}},
spec: {group: %[3]s, scope: Namespaced, names: {kind: %[2]s, plural: %[1]ss},
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`,
		strings.ToLower(kind), kind, group, version)
}

func TestMigrationCheckAndUndeploy(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true})
	create := func(manifest string) {
		get(s.kubectl("---\n"+manifest, "create", "-f", "-"))(s)
		s.kubectlOK("wait", "--for=condition=Established", "crd", "--all")
	}
	create(standInCRD("SidecarSet", "apps.kruise.io", "v1alpha1"))
	create(standInCRD("PodUnavailableBudget", "policy.kruise.io", "v1alpha1"))
	create(standInCRD("CloneSet", "apps.kruise.io", "v1alpha1"))
	s.must(containsAll(s.script("check-migration.sh"), "Helm release kruise", "Berth serves all"))

	create("{apiVersion: policy.kruise.io/v1alpha1, kind: PodUnavailableBudget, metadata: {name: a}}")
	s.kubectlOK("delete", "crd", "clonesets.apps.kruise.io")
	create(standInCRD("CloneSet", "apps.kruise.io", "v1beta1"))
	output, err := s.shell("hack/check-migration.sh")
	s.must(containsAll(output, "1 of podunavailablebudgets", "stores [v1beta1]"))
	s.must(expect(err != nil && !strings.Contains(output, "sidecarsets"), "the check gives %v: %s", err, output))

	// Of the daemon's namespace, an uninstall takes only Berth's own objects and the copies of pull secrets.
	const inIt = "--namespace=" + v1alpha1.DefaultDaemonNamespace
	s.install("manifests/images-only")
	s.kubectlOK("create", "role", "kruise-daemon-secret-role", "--verb=get", "--resource=secrets", inIt)
	s.kubectlOK("create", "secret", "generic", "own", inIt)
	s.kubectlOK("create", "secret", "generic", "copy", inIt)
	s.kubectlOK("annotate", "secret/copy", "imagepulljobs.kruise.io/source-key=shop/login", inIt)
	s.undeploy("manifests/images-only")
	left := s.kubectlOK("get", "roles,secrets,daemonsets", inIt, "-o", "jsonpath={.items[*].metadata.name}")
	s.must(expect(left == "kruise-daemon-secret-role own", "the daemon's namespace holds %q", left))
}

func TestWayBackSpellsTemplatesAsTheirRevisionsAndChangesNoPod(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	web := s.runningSet(2, env("TEXT", `it's "$HOME" & \n`))
	held := s.runningSet(1, named("held"))
	held.edit(paused(true), image("web:v2"))
	held.awaitProgress(v1alpha1.ReasonCloneSetPaused)
	untouched := web.expectUntouched()

	output, err := s.shell("hack/store-defaults.sh")
	s.must(expect(err != nil, "a paused rollout is not reported"))
	s.must(containsAll(output, "/held has not finished", "/web patched"))
	untouched()

	revision := s.fetch("controllerrevision/" + web.object().Status.UpdateRevision)
	want, _, _ := unstructured.NestedMap(revision.Object, "data", "spec", "template")
	delete(want, "$patch")
	unstructured.RemoveNestedField(want, "metadata", "creationTimestamp") // a merge patch cannot store its null
	got, _, _ := unstructured.NestedMap(s.fetch("cloneset/web").Object, "spec", "template")
	if diff := cmp.Diff(want, got); diff != "" || want == nil {
		s.Errorf("the template differs from its revision:\n%s", diff)
	}
}

// kubectl kruise rollout undo sends a revision's data as a merge patch, with its directive.
func TestUndoAsOpenKruisesPluginSendsIt(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1)
	first := web.object().Status.UpdateRevision
	web.edit(image("web:v2"))
	web.awaitDone()

	revision := get(s.Kube.AppsV1().ControllerRevisions(s.namespace).Get(s.ctx, first, metav1.GetOptions{}))(s)
	data := string(revision.Data.Raw)
	s.must(containsAll(data, `"$patch":"replace"`))
	s.mergePatch("cloneset/web", data)
	s.must(expect(web.awaitDone().UpdateRevision == first, "the set has not returned to %s", first))
	s.must(containsAll(get(s.kubectl("", "get", "clone"))(s), "REASON", v1alpha1.ReasonCloneSetAvailable))
}

func TestMovingFromADeploymentKeepsItsCapacity(t *testing.T) {
	s := simulated(t)
	// The autoscaler holds four pods, and the manifests have no replicas.
	pod := `selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {nodeName: ` + simnode.Name(0) + `, containers: [{name: web, image: "web:v1"}]}}`
	get(s.kubectl(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {`+pod+`}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {minReplicas: 4, maxReplicas: 8, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`,
		"apply", "-f", "-"))(s)
	get(s.kubectl("", "wait", "deployment/web", "--for=jsonpath={.status.readyReplicas}=4", "--timeout=2m"))(s)
	verify := s.holdBudgets(4, 8)

	cloneSet := "---\n{apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, metadata: {name: web}, spec: {" + pod + "}}"
	for _, command := range s.commandsOf("docs/migrating.md", "## From a Deployment") {
		command.text = strings.ReplaceAll(command.text, "cloneset.yaml", "- <<<'"+cloneSet+"'")
		s.follow(command)
	}
	s.eventually(func() error { return expect(len(s.pods()) == 4, "the Deployment's pods remain") })
	get(s.kubectl(cloneSet, "apply", "-f", "-"))(s)
	set{s, "web"}.awaitCounts(4, 4, 4)
	verify()
}
