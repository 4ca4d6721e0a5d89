package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const (
	gracePeriod = 30 * time.Second
	// pastGracePeriod allows for the time that the drain's write may take.
	pastGracePeriod = gracePeriod + time.Second
	// pastKubeletPatience is long enough for the updater to give up on a kubelet that restarts nothing.
	pastKubeletPatience = 11 * time.Minute
	silentKubelet       = "the kubelet on node-web-03 has not restarted container web"
)

// newDrainingWorld has three pods, and may take one out of service. That is web-03, whose grace period has just begun.
func newDrainingWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(cloneSet().MaxUnavailable(1).InPlace().GracePeriodSeconds(30), readyPods(3, oldRevision))
	w.runKubelets()
	w.expectSync(t, actions{"web-03": "start update to web-new"})
	return w
}

// newRestartingWorld goes on until web-03 has the new image in its spec. Its kubelet has yet to follow.
func newRestartingWorld(t *testing.T) *world {
	t.Helper()
	w := newDrainingWorld(t)
	w.wait(pastGracePeriod)
	w.expectSync(t, actions{"web-03": "advance update to web-new"})
	return w
}

// newStuckWorld goes on until the updater no longer expects that kubelet to follow.
func newStuckWorld(t *testing.T) *world {
	t.Helper()
	w := newRestartingWorld(t)
	w.wait(pastKubeletPatience)
	return w
}

// podView is how far a pod has come.
type podView struct {
	Revision, Image string
	State           v1alpha1.LifecycleState
	Ready           bool
}

func (w *world) viewOf(name string) podView {
	pod := w.pod(name)
	return podView{
		Revision: revisionOf(pod),
		Image:    pod.Spec.Containers[0].Image,
		State:    lifecycle.StateOf(pod),
		Ready:    isReady(pod),
	}
}

var backInService = podView{Revision: oldRevision, Image: "old", State: "Normal", Ready: true}

func (w *world) useTemplateThatNeedsNewPods() {
	w.useThirdTemplate()
	w.Update.Template.Spec.Containers[0].Args = []string{"-v"}
}

// objectToUpdate is the API server having rejected a write of web-03's update.
func objectToUpdate(objection rollout.Objection) func(*world) {
	return func(w *world) {
		w.Admission.Updates = map[string]rollout.Objection{rollout.PodSubject(w.pod("web-03"), newRevision): objection}
	}
}

// inFlightCases edit the set, let something happen, and check the next plan. Either may be left out.
type inFlightCases map[string]struct {
	edit setBuilder
	then func(*world)
	want actions
}

func (cases inFlightCases) run(t *testing.T, start func(*testing.T) *world) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			w.editSet(c.edit)
			if c.then != nil {
				c.then(w)
			}
			expectEqual(t, actionsOf(w.plan()), c.want)
		})
	}
}

func TestOnePodsUpdateFromStartToEnd(t *testing.T) {
	w := newDrainingWorld(t)
	expectEqual(t, w.viewOf("web-03"), podView{Revision: newRevision, Image: "old", State: "Updating"})

	// The image changes once the grace period has passed.
	w.expectSync(t, nil)
	w.wait(pastGracePeriod)
	w.expectSync(t, actions{"web-03": "advance update to web-new"})
	expectEqual(t, w.viewOf("web-03"), podView{Revision: newRevision, Image: "new", State: "Updating"})

	// The gate opens once the container has restarted.
	w.expectSync(t, nil)
	w.runKubelets()
	w.expectSync(t, actions{"web-03": "advance update to web-new"})
	expectEqual(t, w.viewOf("web-03"), podView{Revision: newRevision, Image: "new", State: "Normal"})

	// The next pod goes once this one is ready.
	w.expectSync(t, nil)
	w.runKubelets()
	w.expectSync(t, actions{"web-02": "start update to web-new"})
}

func TestSetIsWokenWhenAGracePeriodEnds(t *testing.T) {
	w := newDrainingWorld(t)
	w.wait(gracePeriod - time.Second)
	w.expectSync(t, nil)
	w.wait(w.plan().WakeAt.Sub(w.now))
	w.expectSync(t, actions{"web-03": "advance update to web-new"})
}

func TestDrainingPod(t *testing.T) {
	endGracePeriod := func(w *world) { w.wait(pastGracePeriod) }
	inFlightCases{
		"it keeps its share of the budget": {
			edit: cloneSet().MaxUnavailable(2),
			want: actions{"web-02": "start update to web-new"},
		},
		"a pause does not hold it": {
			edit: cloneSet().Paused(),
			then: endGracePeriod,
			want: actions{"web-03": "advance update to web-new"},
		},
		"a partition does not hold it": {
			edit: cloneSet().Partition(3),
			then: endGracePeriod,
			want: actions{"web-03": "advance update to web-new"},
		},
		"OnDelete does not hold it": {
			edit: cloneSet().OnDelete(),
			then: endGracePeriod,
			want: actions{"web-03": "advance update to web-new"},
		},
		"another template redirects it, and takes no second pod": {
			then: (*world).useThirdTemplate,
			want: actions{"web-03": "start update to web-third"},
		},
		"another template does not redirect it during a pause": {
			edit: cloneSet().Paused(),
			then: (*world).useThirdTemplate,
		},
		"a template that needs new pods replaces it": {
			then: (*world).useTemplateThatNeedsNewPods,
			want: actions{"web-03": "recreate"},
		},
		"a revert takes it back": {
			then: (*world).revertTemplate,
			want: actions{"web-03": "start update to web-old"},
		},
		"a revert takes it back despite a partition": {
			edit: cloneSet().Partition(3),
			then: (*world).revertTemplate,
			want: actions{"web-03": "start update to web-old"},
		},
		"a revert takes it back despite a pause": {
			edit: cloneSet().Paused(),
			then: (*world).revertTemplate,
			want: actions{"web-03": "start update to web-old"},
		},
		"a revert takes it back with no budget left": {
			edit: cloneSet().MaxUnavailable(0),
			then: (*world).revertTemplate,
			want: actions{"web-03": "start update to web-old"},
		},
		"a revert does not replace it during a pause": {
			edit: cloneSet().Paused().ReCreate(),
			then: (*world).revertTemplate,
		},
		"it is replaced if the API server refuses its update for good": {
			then: objectToUpdate(rollout.Objection{Cause: "denied by a policy", Final: true}),
			want: actions{"web-03": "recreate"},
		},
		"it goes back into service if the API server's objection may pass": {
			then: objectToUpdate(rollout.Objection{Cause: "the quota is full"}),
			want: actions{"web-03": "abandon update, back to web-old"},
		},
	}.run(t, newDrainingWorld)
}

func TestRestartingPod(t *testing.T) {
	inFlightCases{
		"a pause does not keep it out of service": {
			edit: cloneSet().Paused(),
			then: (*world).runKubelets,
			want: actions{"web-03": "advance update to web-new"},
		},
		"a container that crashes is no reason to replace it": {
			then: func(w *world) {
				keepWaiting(w.pod("web-03"), "CrashLoopBackOff")
				w.pod("web-03").Status.ContainerStatuses[0].ContainerID = "containerd://new"
				w.wait(pastKubeletPatience)
			},
		},
		"another template redirects it, and takes no second pod": {
			then: (*world).useThirdTemplate,
			want: actions{"web-03": "start update to web-third"},
		},
		"another template redirects it without running its hook again": {
			edit: cloneSet().UpdateHook(hook()),
			then: func(w *world) {
				lifecycle.Arm(hook(), w.pod("web-03"))
				w.useThirdTemplate()
			},
			want: actions{"web-03": "start update to web-third"},
		},
		"a revert takes it back despite a partition": {
			edit: cloneSet().Partition(3),
			then: (*world).revertTemplate,
			want: actions{"web-03": "start update to web-old"},
		},
		"a revert does not restart it again during a pause": {
			edit: cloneSet().Paused(),
			then: (*world).revertTemplate,
		},
	}.run(t, newRestartingWorld)
}

// A pod is stranded if its update has ended, and has left it out of service on a revision that was then reverted.
func TestStrandedPods(t *testing.T) {
	twoStrandedPods := func(*testing.T) *world {
		w := newWorld(
			cloneSet().MaxUnavailable(2).Partition(3).InPlace(),
			readyPods(1, oldRevision).And(unreadyPods(2, newRevision)),
		)
		w.revertTemplate()
		return w
	}
	inFlightCases{
		"they go back despite a partition": {
			want: actions{"web-02": "start update to web-old", "web-03": "start update to web-old"},
		},
		"they go back within the budget": {
			edit: cloneSet().MaxUnavailable(1),
			want: actions{"web-02": "start update to web-old"},
		},
		"they are replaced under ReCreate": {
			edit: cloneSet().ReCreate(),
			want: actions{"web-02": "recreate", "web-03": "recreate"},
		},
		"they stay if InPlaceOnly has no way back": {
			edit: cloneSet().InPlaceOnly(),
			then: func(w *world) { w.old.Template.Spec.Containers[0].Args = []string{"-v"} },
		},
		"they stay during a pause": {
			edit: cloneSet().Paused(),
		},
		"under a hook that drains, one whose containers are ready is not broken": {
			edit: cloneSet().UpdateHook(hookThatMarksNotReady()),
			then: func(w *world) { w.setCondition(w.pod("web-02"), corev1.ContainersReady, true) },
			want: actions{"web-03": "start update to web-old"},
		},
	}.run(t, twoStrandedPods)
}

func TestRevertDuringTheGracePeriodRestartsNothing(t *testing.T) {
	w := newDrainingWorld(t)
	w.revertTemplate()
	w.expectSync(t, actions{"web-03": "start update to web-old"})
	w.runKubelets()
	expectEqual(t, w.viewOf("web-03"), backInService)
	expectEqual(t, w.pod("web-03").Status.ContainerStatuses[0].RestartCount, 0)
}

func TestDrainingPodWhoseAnnotationsWereWipedStillGetsItsImage(t *testing.T) {
	w := newDrainingWorld(t)
	clear(w.pod("web-03").Annotations)
	w.wait(pastGracePeriod)
	w.expectSync(t, actions{"web-03": "advance update to web-new"})
	expectEqual(t, w.viewOf("web-03").Image, "new")
}

func TestPodWhoseUpdateCannotComplete(t *testing.T) {
	goesBack := actions{"web-03": "abandon update, back to web-old"}
	inFlightCases{
		"it is replaced": {
			want: actions{"web-03": "recreate"},
		},
		"its preDelete hook comes first": {
			edit: cloneSet().PreDeleteHook(hook()),
			then: func(w *world) { lifecycle.Arm(hook(), w.pod("web-03")) },
			want: actions{"web-03": "enter PreparingDelete"},
		},
		"it goes back under InPlaceOnly": {edit: cloneSet().InPlaceOnly(), want: goesBack},
		"it goes back under OnDelete":    {edit: cloneSet().OnDelete(), want: goesBack},
		"it goes back during a pause":    {edit: cloneSet().Paused(), want: goesBack},
		"it stays as it is if it may not be replaced and its previous revision is gone": {
			edit: cloneSet().InPlaceOnly(),
			then: func(w *world) { w.History = revision.NewHistory(w.new) },
		},
		"it goes back if no new pod can be created": {
			then: func(w *world) {
				w.Admission.Creations = map[string]rollout.Objection{newRevision: {Cause: "a webhook is down"}}
			},
			want: goesBack,
		},
	}.run(t, newStuckWorld)
}

func TestServingPodWhoseUpdateCannotComplete(t *testing.T) {
	stuckInService := func(t *testing.T) *world {
		set := cloneSet().MaxUnavailable(1).InPlace().Annotation(v1alpha1.NoDrainContainersAnnotation, "web")
		w := newWorld(set, readyPods(3, oldRevision))
		w.runKubelets()
		w.expectSync(t, actions{"web-03": "start update to web-new"})
		w.wait(pastKubeletPatience)
		return w
	}
	inFlightCases{
		"it is replaced on the share of the budget that it has": {
			want: actions{"web-03": "recreate"},
		},
		"it is neither replaced nor restarted once that share is gone": {
			edit: cloneSet().MaxUnavailable(0),
		},
	}.run(t, stuckInService)
}

func TestPodThatGoesBackKeepsTheImageThatAdmissionGaveIt(t *testing.T) {
	w := newDrainingWorld(t)
	w.pod("web-03").Spec.Containers[0].Image = "mirror/old"
	objectToUpdate(rollout.Objection{Cause: "the quota is full"})(w)
	w.expectSync(t, actions{"web-03": "abandon update, back to web-old"})
	w.settle(t)
	expectEqual(t, w.viewOf("web-03").Image, "mirror/old")
}

func TestPodThatWentBackDuringAPauseIsReplacedAfterIt(t *testing.T) {
	w := newStuckWorld(t)
	w.editSet(cloneSet().Paused())
	w.expectSync(t, actions{"web-03": "abandon update, back to web-old"})
	w.settle(t)
	expectEqual(t, w.viewOf("web-03"), backInService)
	expectEqual(t, w.pod("web-03").Annotations[v1alpha1.AbandonedUpdateAnnotation], "web-new: "+silentKubelet)

	w.editSet(cloneSet().Resumed())
	expectEqual(t, actionsOf(w.plan()), actions{"web-03": "recreate"})
}

// A dry run can tell when the API server's objection has passed, so the pod need not remember it.
func TestPodThatWentBackForAnObjectionIsUpdatedOnceThatHasPassed(t *testing.T) {
	w := newDrainingWorld(t)
	objectToUpdate(rollout.Objection{Cause: "the quota is full"})(w)
	w.expectSync(t, actions{"web-03": "abandon update, back to web-old"})
	w.runKubelets()
	expectEqual(t, w.viewOf("web-03"), backInService)

	w.Admission.Updates = nil
	w.expectSync(t, actions{"web-03": "start update to web-new"})
}

func TestAbandonedUpdateStopsAnInPlaceOnlyRolloutUntilTheTemplateChanges(t *testing.T) {
	const note = newRevision + ": the resize is infeasible"
	w := newWorld(
		cloneSet().MaxUnavailable(2).InPlaceOnly(),
		readyPods(1, oldRevision).Annotation(v1alpha1.AbandonedUpdateAnnotation, note).And(readyPods(2, oldRevision)),
	)
	expectEqual(t, w.plan().Actions, nil)
	expectContains(t, w.progressing().Message, "the resize is infeasible")

	w.revertTemplate()
	w.apply()
	expectEqual(t, w.pod("web-01").Annotations[v1alpha1.AbandonedUpdateAnnotation], "")
}
