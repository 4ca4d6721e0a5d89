package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

func TestRevertAtAPartitionIsNotDone(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(4, partition("50%"))
	web.edit(image("web:v2"))
	canary := web.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable).UpdateRevision

	web.edit(image("web:v1"))
	web.awaitCondition(v1alpha1.CloneSetConditionReconciling, v1alpha1.ReasonRevertHeldByPartition, canary)
	web.edit(partition("1"))
	web.awaitProgress(v1alpha1.ReasonRevertHeldByPartition, "1 of 4 pods")
	web.edit(partition("0"))
	web.awaitDone()
}

func TestCurrentRevisionFollowsThePodsAndARevertStillReturnsThem(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1)
	first := web.object().Status.CurrentRevision
	s.behave(simnode.Behaviour{Unready: hasImage("web:v2")})
	web.edit(image("web:v2"))
	s.awaitPod("with the new image", hasImage("web:v2"))
	web.await(func(status *v1alpha1.CloneSetStatus) error {
		followed := status.CurrentRevision == status.UpdateRevision && status.LastAvailableRevision == first
		return expect(followed, "the current revision is not the pod's")
	})

	web.edit(image("web:v1"), partition("100%"))
	web.awaitDone()
}

func TestPatienceSurvivesARestart(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	controller := get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	web := s.newSet(1, func(c *v1alpha1.CloneSet) { c.Spec.Template.Spec.NodeSelector["no"] = "where" })
	web.awaitCondition(v1alpha1.CloneSetConditionReconciling, v1alpha1.ReasonCloneSetUpdated, "Unschedulable")
	controller.Kill()

	began := time.Now().Add(-11 * time.Minute).UTC().Format(time.RFC3339)
	patch := fmt.Appendf(nil, `{"status": {"lastProgressTime": %q}}`, began)
	get(s.sets().Patch(s.ctx, "web", types.MergePatchType, patch, metav1.PatchOptions{}, "status"))(s)
	get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	web.awaitCondition(v1alpha1.CloneSetConditionStalled, v1alpha1.ReasonPodStalled, "pod web-", "Unschedulable")
	s.awaitEvent(v1alpha1.ReasonPodStalled, "Unschedulable")
}

func TestScalingWhileTheImageIsNotFoundUsesTheRevisionThatWorks(t *testing.T) {
	s := onRealNode(t)
	working := s.unique("first")
	missing := s.Registry.Image(s.namespace + ":second")
	web := s.runningSet(2, pullFirst, image(working))
	verify := s.holdBudgets(2, 4)
	web.edit(image(missing), replicas(3))
	web.awaitProgress(v1alpha1.ReasonImageNotFound)
	web.edit(replicas(4))
	web.awaitCounts(4, 4, 0)

	lost := s.pods()[0]
	s.must(s.podClient().Delete(s.ctx, lost.Name, metav1.DeleteOptions{}))
	s.eventually(func() error { return expect(len(s.pods()) == 4, "the lost pod is not replaced") })
	web.resync()
	web.awaitCounts(4, 4, 0)
	s.expectRunning(working, s.namespace+"first")

	s.unique("second")
	web.awaitDone()
	verify()
}

// numbered joins count entries of a flow-style list or map.
func numbered(count int, format string) string {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(entries, ", ")
}

func TestListsBeyondTheirLimitsAreRefused(t *testing.T) {
	s := simulated(t)
	for field, c := range map[string]struct {
		spec, entry string
		limit       int
	}{
		"scatterStrategy":      {"updateStrategy: {scatterStrategy: [%s]}", "{key: k%d, value: v}", 100},
		"orderPriority":        {"updateStrategy: {priorityStrategy: {orderPriority: [%s]}}", "{orderedKey: k%d}", 100},
		"podsToDelete":         {"scaleStrategy: {podsToDelete: [%s]}", "p%d", 10_000},
		"labelsHandler":        {"lifecycle: {preDelete: {labelsHandler: {%s}}}", "k%d: v", 100},
		"finalizersHandler":    {"lifecycle: {preDelete: {finalizersHandler: [%s]}}", "a.b/f%d", 100},
		"volumeClaimTemplates": {"volumeClaimTemplates: [%s]", "{metadata: {name: v%d}}", 100},
	} {
		create := func(count int) (string, error) {
			spec := fmt.Sprintf(c.spec, numbered(count, c.entry))
			return s.kubectl(manifest("web", spec, ""), "create", "--dry-run=server", "-f", "-")
		}
		get(create(c.limit))(s)
		output, _ := create(c.limit + 1)
		s.must(containsAll(output, field, fmt.Sprint("at most ", c.limit)))
	}
}

func TestSetStoredBeyondTheLimitsKeepsItsPodsAndScales(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	web := s.runningSet(2)
	before := uids(s.pods())
	scatter := func(terms int, flags ...string) error {
		patch := "spec: {updateStrategy: {scatterStrategy: [" + numbered(terms, "{key: k%d, value: v}") + "]}}"
		return errorOf(s.kubectl("", append([]string{"patch", "clone/web", "--type=merge", "-p", patch}, flags...)...))
	}

	const limit = "/spec/versions/0/schema/openAPIV3Schema/properties/spec" +
		"/properties/updateStrategy/properties/scatterStrategy/maxItems"
	removeLimit := `[{"op": "remove", "path": "` + limit + `"}]`
	get(s.kubectl("", "patch", "crd/clonesets.apps.kruise.io", "--type=json", "-p", removeLimit))(s)
	s.eventually(func() error { return scatter(2000) })
	get(s.kubectl("", "apply", "-f", "manifests/crds/"))(s)
	s.eventually(func() error { return expect(scatter(101, "--dry-run=server") != nil, "the limit is not back") })
	web.awaitProgress(v1alpha1.ReasonInvalidSpec, "scatterStrategy has 2000 entries")

	get(s.kubectl("", "scale", "clone/web", "--replicas=3"))(s)
	web.awaitCounts(3, 3, 0)
	web.edit(replicas(4))
	web.awaitCounts(4, 4, 0)
	s.must(scatter(1))
	web.awaitDone()
	kept := slices.DeleteFunc(s.pods(), func(pod corev1.Pod) bool { return !slices.Contains(before, pod.UID) })
	s.must(expect(len(kept) == 2, "%d of the first pods remain", len(kept)))
	s.expectRestarts(0)
}

func TestAFailedCreationGetsPatienceAndADenialDoesNot(t *testing.T) {
	s := simulated(t)
	account := func(c *v1alpha1.CloneSet) { c.Spec.Template.Spec.ServiceAccountName = "late" }
	web := s.newSet(1, account)
	web.awaitCondition(v1alpha1.CloneSetConditionReconciling, v1alpha1.ReasonCloneSetUpdated, `"late" not found`)
	get(s.kubectl("", "create", "serviceaccount", "late"))(s)
	web.awaitDone()

	s.admitPods(func(pod *corev1.Pod, creating bool) error {
		return expect(!creating || pod.Name == "probe", "no more pods")
	})
	web.edit(replicas(2))
	web.await(func(status *v1alpha1.CloneSetStatus) error {
		stalled := status.Condition(v1alpha1.CloneSetConditionStalled)
		return expect(stalled != nil && strings.Contains(stalled.Message, "no more pods"), "the denial is no failure")
	})
}
