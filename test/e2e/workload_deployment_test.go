package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

// expectServing does not wait: the tool under test must have done that.
func (s *scene) expectServing(image, version string) {
	s.Helper()
	if !s.everyPod(serves(image)) {
		s.Fatalf("not every pod serves %s", image)
	}
	s.expectRunning(image, version)
}

// expectHistory checks the numbers that kubectl rollout history lists, and the image of each.
func (w workload) expectHistory(images map[string]string) {
	w.Helper()
	listed := regexp.MustCompile(`(?m)^\d+`).FindAllString(w.rollout("history"), -1)
	if len(listed) != len(images) {
		w.Fatalf("the history lists %v, want %v", listed, images)
	}
	for _, revision := range listed {
		shown := w.rollout("history", "--revision="+revision)
		if images[revision] == "" || !strings.Contains(shown, images[revision]) {
			w.Errorf("the history should be %v, but has:\n%s", images, shown)
		}
	}
}

func TestDeploymentGoesInPlaceUnderKubectl(t *testing.T) {
	s := onRealNode(t)
	verify := s.holdPromises()
	web := workload{s, deploymentKind, "web"}
	apply := func(edits ...edit) {
		s.Helper()
		edits = append(edits, pullFirst)
		web.apply(2, edits...)
		web.awaitRolloutStatus()
		web.expectNoDrift(2, edits...)
	}
	apply(optOut)
	apply()
	web.awaitDone()
	before := s.pods()
	verifyBudgets := s.holdBudgets(1, 2)

	// The restart comes first, because a container that has just restarted gets a new pod instead.
	web.rollout("restart")
	web.awaitRolloutStatus()
	s.expectRestarts(1)
	web.awaitDone()

	apply(image("web:v2"))
	s.expectServing("web:v2", "v2")
	apply(image("web:v3"))
	s.expectServing("web:v3", "v3")
	web.awaitDone()
	web.expectHistory(map[string]string{"1": "web:v1", "2": "web:v1", "3": "web:v1", "4": "web:v2", "5": "web:v3"})

	web.rollout("undo")
	web.awaitRolloutStatus()
	s.expectServing("web:v2", "v2")
	web.awaitDone()
	web.expectHistory(map[string]string{"1": "web:v1", "2": "web:v1", "3": "web:v1", "5": "web:v3", "6": "web:v2"})

	s.expectSamePods(before)
	s.expectRestarts(4)
	s.awaitEvent("UpdatedInPlace")
	verifyBudgets()
	verify()
}

// The pods' server exits at once on SIGTERM.
func TestDeploymentLosesNoRequestAndNoPodToAMistypedTag(t *testing.T) {
	s := onRealNode(t)
	verify := s.holdPromises()
	web := workload{s, deploymentKind, "web"}
	manifest := func(name string) []edit { return []edit{pullFirst, gracePeriod("3"), image(name)} }
	apply := func(name string) { web.apply(2, manifest(name)...) }
	one := s.push("1", "one")
	apply(one)
	web.awaitDone()
	before := s.pods()
	stop := s.sendTraffic(2)

	verifyNoDrain := s.forbidDrains()
	typo := s.Registry.Image(s.namespace + ":typo")
	apply(typo)
	web.awaitProgress(v1alpha1.ReasonImageNotFound, typo)
	s.awaitEvent(v1alpha1.ReasonImageNotFound, typo)
	// A GitOps tool neither sees the hold nor ends it.
	web.expectNoDrift(2, manifest(typo)...)
	apply(typo)
	web.expectHeld()
	s.awaitMetrics(fmt.Sprintf(`berth_deployment_held{deployment="web",namespace=%q} 1`, s.namespace))
	apply(one)
	web.awaitDone()
	verifyNoDrain()

	apply(s.push("2", "two"))
	web.awaitDone()
	s.expectOnlyAnswers(stop(), "one", "two")
	s.expectSamePods(before)
	s.expectRestarts(1)
	s.awaitJobs(0)
	verify()
}

func TestHelmUpgradesAndRollsBackADeploymentInPlace(t *testing.T) {
	s := onRealNode(t)
	helm := func(args ...string) (string, error) {
		common := []string{"--namespace", s.namespace, "--wait", "--timeout=" + patience.String()}
		return s.tool("helm", "", slices.Concat(args[:1], common, args[1:])...)
	}
	upgrade := func(image string, flags ...string) (string, error) {
		args := []string{"upgrade", "--install", "web", "test/e2e/testdata/deploymentchart", "--set=image=" + image}
		return helm(append(args, flags...)...)
	}
	first := s.push("first", "v1")
	second := s.push("second", "v2")
	web := workload{s, deploymentKind, "web"}

	get(upgrade(first))(s)
	s.expectServing(first, "v1")
	before := s.pods()
	get(upgrade(second))(s)
	s.expectServing(second, "v2")
	get(helm("rollback", "web"))(s)
	s.expectServing(first, "v1")
	web.awaitDone()

	verifyNoDrain := s.forbidDrains()
	output, err := upgrade(s.Registry.Image(s.namespace+":missing"), "--timeout=3s")
	if err == nil {
		s.Fatalf("Helm reports success:\n%s", output)
	}
	web.awaitProgress(v1alpha1.ReasonImageNotFound)
	web.expectHeld()
	output, err = upgrade(s.Registry.Image(s.namespace+":missing"), "--timeout=1s")
	if err == nil {
		s.Fatalf("Helm reports success for the same upgrade of the held Deployment:\n%s", output)
	}
	get(helm("rollback", "web", "3"))(s)
	web.awaitDone()
	verifyNoDrain()
	s.expectServing(first, "v1")
	s.expectSamePods(before)
	s.expectRestarts(2)
}

func TestDeploymentThatCannotGoInPlaceGetsARollingUpdate(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		// spec is a patch that comes before the change.
		spec   string
		change edit
		why    string
	}{
		"a variable changes": {change: env("A", "b"), why: "spec.containers[0].env"},
		"the strategy is Recreate": {
			spec: `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`,
			why:  "Recreate",
		},
		"25% of three pods is none": {
			change: withoutAnnotation(berthv1alpha1.MaxUnavailableAnnotation),
			why:    "maxUnavailable",
		},
		"the budget is zero":            {change: budget("0"), why: berthv1alpha1.MaxUnavailableAnnotation},
		"the budget is malformed":       {change: budget("many"), why: berthv1alpha1.MaxUnavailableAnnotation},
		"the grace period is malformed": {change: gracePeriod("soon"), why: berthv1alpha1.GracePeriodAnnotation},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			web := s.runningWorkload(deploymentKind, 3)
			before := s.pods()
			if c.spec != "" {
				web.patch(c.spec)
			}
			edits := []edit{image("web:v2")}
			if c.change != nil {
				edits = append(edits, c.change)
			}
			web.edit(edits...)
			s.must(containsAll(web.awaitDone().NotInPlace, c.why))
			s.awaitEvent(berthv1alpha1.ReasonRollingUpdate, c.why)
			s.expectNewPods(before)
			s.expectRunning("web:v2", "v2")
			s.expectNoPodWritten()
		})
	}
}

func TestDeploymentPullsBeforeItsRollingUpdate(t *testing.T) {
	s := simulated(t)
	nodes := s.newFleet(1).with("web:v1")
	verify := s.holdPromises()
	web := s.runningWorkload(deploymentKind, 2, nodes.hosts, pullFirst)
	before := s.pods()

	web.edit(image("web:typo"), env("A", "b"))
	web.awaitProgress(v1alpha1.ReasonImageNotFound, "web:typo")
	release := nodes.hold(nodes.nodes[0])
	web.edit(image("web:v2"))
	nodes.awaitPulling(1)
	web.awaitProgress(berthv1alpha1.ReasonUpdating, "web:v2")
	web.expectHeld()
	s.expectSamePods(before)

	release()
	web.awaitDone()
	s.expectNewPods(before)
	s.awaitJobs(0)
	verify()
}

func TestAutoscalerScalesADeploymentInMidRollout(t *testing.T) {
	s := simulated(t)
	verify := s.holdPromises()
	web := s.runningWorkload(deploymentKind, 2)
	s.behave(simnode.Behaviour{Unready: hasImage("web:v2")})
	web.edit(image("web:v2"))
	s.awaitPodWithImage("web:v2")

	s.autoscale("apps/v1", string(deploymentKind), 4)
	s.awaitPods(3, serves("web:v1"))
	web.expectHeld()
	scaled := s.pods()

	s.behave(simnode.Behaviour{})
	web.awaitDone()
	s.expectSamePods(scaled)
	s.expectRunning("web:v2", "v2")
	verify()
}

// After an update in place, the active ReplicaSet has the name that belongs to the template which it gave up.
func TestDeploymentRollsBackToTheTemplateThatNamedItsReplicaSet(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		historyLimit   int32
		wantCollisions int32
	}{
		"into the ReplicaSet that Berth kept": {historyLimit: 1},
		"into a new one, with no history":     {historyLimit: 0, wantCollisions: 1},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			verify := s.holdPromises()
			web := s.deploymentWithHistoryLimit(c.historyLimit)
			before := s.pods()
			web.edit(image("web:v2"))
			web.awaitDone()
			web.edit(image("web:v1"), budget("0"))
			web.awaitDone()
			s.expectNewPods(before)
			s.expectRunning("web:v1", "v1")
			collisions := ptr.Deref(web.deployment().Status.CollisionCount, 0)
			s.must(expect(collisions == c.wantCollisions, "its controller counts %d collisions", collisions))

			before = s.pods()
			web.edit(image("web:v2"), budget("1"))
			web.awaitDone()
			s.expectSamePods(before)
			s.expectRunning("web:v2", "v2")
			verify()
		})
	}
}

func TestDeploymentGoesInPlaceWhenItsHistoryIsRefused(t *testing.T) {
	s := simulated(t)
	web := s.runningWorkload(deploymentKind, 2)
	before := s.pods()
	s.setQuota("count/replicasets.apps", "1")
	web.edit(image("web:v2"))
	web.awaitDone()
	s.awaitEvent("FailedKeepHistory", "exceeded quota")
	s.expectSamePods(before)
	web.expectHistory(map[string]string{"2": "web:v2"})
}

// deploymentWithHistoryLimit returns when a later ReplicaSet would count as younger than the Deployment's first.
// Its controller prunes the oldest first, and orders those of one revision and one second by their names.
func (s *scene) deploymentWithHistoryLimit(limit int32) workload {
	s.Helper()
	web := s.runningWorkload(deploymentKind, 2, func(c *v1alpha1.CloneSet) { c.Spec.RevisionHistoryLimit = &limit })
	createdAt := s.replicaSets()[0].CreationTimestamp
	s.eventually(func() error {
		return expect(time.Now().Unix() > createdAt.Unix(), "the ReplicaSet is from this second")
	})
	return web
}

func TestDeploymentWithNoReplicasIsNotKeptPaused(t *testing.T) {
	s := simulated(t)
	web := s.runningWorkload(deploymentKind, 0)
	web.edit(image("web:v2"))
	web.awaitDone()
	web.scale(2)
	web.awaitDone()
	s.expectRunning("web:v2", "v2")

	before := s.pods()
	web.edit(image("web:v3"))
	if status := web.awaitDone(); status.NotInPlace != "" {
		s.Errorf("the status still says %q", status.NotInPlace)
	}
	s.expectSamePods(before)
}

func TestDeploymentKeepsItsOwnBudgetAndMinReadySeconds(t *testing.T) {
	s := simulated(t)
	verify := s.holdPromises()
	web := s.runningWorkload(deploymentKind, 5, withoutAnnotation(berthv1alpha1.MaxUnavailableAnnotation), minReady(1))
	web.patch(`{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":"50%"}}}}`)
	before := s.pods()
	verifyBudgets := s.holdBudgets(3, 5)
	web.edit(image("web:v2"), gracePeriod("1"))
	web.awaitDone()
	if seen := verifyBudgets(); seen.FewestServing != 3 {
		s.Errorf("the budget of two was not used: %+v", seen)
	}
	s.expectSamePods(before)
	verify()
}

func TestDeploymentKeepsItsHistoryLimit(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		limit   int32
		history map[string]string
	}{
		"none": {limit: 0, history: map[string]string{"4": "web:v1"}},
		"one":  {limit: 1, history: map[string]string{"3": "web:v3", "4": "web:v1"}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			web := s.deploymentWithHistoryLimit(c.limit)
			before := s.pods()
			for _, next := range []string{"web:v2", "web:v3", "web:v1"} {
				web.edit(image(next))
				web.awaitDone()
			}
			s.expectSamePods(before)
			s.expectRestarts(3)
			update := web.awaitDone().UpdateRevision
			s.eventually(func() error {
				// Beside the template's, Berth keeps the revisions that were given up in the last commit's second.
				givenUpAt := sets.New[string]()
				for _, r := range s.storedRevisions() {
					if r.Name != update {
						givenUpAt.Insert(r.Annotations[berthv1alpha1.SupersededAtAnnotation])
					}
				}
				replicaSets := len(s.replicaSets())
				return expect(replicaSets == len(c.history) && givenUpAt.Len() <= 1,
					"there are %d ReplicaSets, and revisions from %v", replicaSets, sets.List(givenUpAt))
			})
			web.expectHistory(c.history)
		})
	}
}

func TestDeploymentThatLeavesBerthInMidRolloutStrandsNoPod(t *testing.T) {
	t.Parallel()
	cases := map[string]struct{ leave, awaitEnd func(workload) }{
		"the label is removed": {
			leave:    func(w workload) { w.edit(optOut) },
			awaitEnd: workload.awaitOptedOut,
		},
		"kubectl rollout resume": {
			leave:    func(w workload) { w.rollout("resume") },
			awaitEnd: func(w workload) { w.awaitDone() },
		},
		"kubectl replace drops the pause": {
			leave: func(w workload) {
				manifest := w.workloadManifest(deploymentKind, 2, gracePeriod("5"), image("web:v2"))
				get(w.kubectl(manifest, "replace", "-f", "-"))(w.scene)
			},
			awaitEnd: func(w workload) { w.awaitDone() },
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			verify := s.holdPromises()
			web := s.runningWorkload(deploymentKind, 2, gracePeriod("5"))
			before := s.pods()
			verifyBudgets := s.holdBudgets(1, 3)
			web.edit(image("web:v2"))
			s.awaitPod("in its grace period", inGracePeriod)

			// While its new pod is unready, the rolling update deletes no old one.
			isNew := func(pod *corev1.Pod) bool { return !slices.Contains(uids(before), pod.UID) }
			s.behave(simnode.Behaviour{Unready: isNew})
			c.leave(web)
			s.awaitPods(1, isNew)
			s.eventually(func() error {
				backOrGone := func(pod *corev1.Pod) bool { return isNew(pod) || inService(pod) }
				return expect(s.everyPod(backOrGone), "an old pod is still drained")
			})

			s.behave(simnode.Behaviour{})
			c.awaitEnd(web)
			s.expectNewPods(before)
			s.expectRunning("web:v2", "v2")
			verifyBudgets()
			verify()
		})
	}
}

func TestUsersOwnPauseOfADeploymentIsRespected(t *testing.T) {
	s := simulated(t)
	verify := s.holdPromises()
	web := s.runningWorkload(deploymentKind, 2)
	before := s.pods()
	web.rollout("pause")
	for _, next := range []string{"web:v2", "web:v3"} {
		web.edit(image(next))
		web.awaitProgress(berthv1alpha1.ReasonPaused)
	}
	if d := web.deployment(); !d.Spec.Paused || d.Annotations[berthv1alpha1.HeldAnnotation] != "" {
		s.Fatalf("paused is %t, and the annotations are %v", d.Spec.Paused, d.Annotations)
	}
	s.expectNoPodWritten()

	web.rollout("resume")
	web.awaitDone()
	s.expectSamePods(before)
	s.expectRunning("web:v3", "v3")
	s.expectRestarts(1)
	verify()
}

func TestDeploymentPastItsDeadlineGetsARollingUpdate(t *testing.T) {
	s := simulated(t)
	verify := s.holdPromises()
	web := s.runningWorkload(deploymentKind, 3)
	s.behave(simnode.Behaviour{Unready: hasImage("web:v2")})
	verifyBudgets := s.holdBudgets(2, 5)
	web.edit(image("web:v2"), progressDeadline(3))
	s.awaitEvent(berthv1alpha1.ReasonRollingUpdate, "progress")

	output, err := s.kubectl("", "rollout", "status", web.String(), "--timeout="+patience.String())
	if err == nil || !strings.Contains(output, "exceeded its progress deadline") {
		s.Fatalf("kubectl rollout status: %v: %s", err, output)
	}
	web.edit(progressDeadline(600))
	web.rollout("undo")
	web.awaitDone()
	s.expectRunning("web:v1", "v1")
	verifyBudgets()
	verify()
}
