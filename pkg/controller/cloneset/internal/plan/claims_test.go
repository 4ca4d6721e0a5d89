package plan

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// setWithClaims gives the pod web-01 the claim data-web-01, and so on.
func setWithClaims() setBuilder { return cloneSet().MaxUnavailable(1).ClaimTemplate("data", "1Gi") }

// pendingPod is scheduled, and none of its containers has started.
func pendingPod() podsBuilder { return unreadyPods(1, newRevision).Phase(corev1.PodPending) }

// Gone removes the pods, and leaves their claims.
func (b podsBuilder) Gone() podsBuilder {
	return b.with(func(w *world, pod *corev1.Pod) { w.removePod(pod.Name) })
}

// NeverCreated leaves claims whose pods the API server has refused.
func (b podsBuilder) NeverCreated() podsBuilder {
	return b.Gone().with(func(w *world, pod *corev1.Pod) { w.UnusedIDs = w.UnusedIDs.Union(sets.New(instanceID(pod))) })
}

// withDataClaim edits the claim that each pod has from the template "data".
func (b podsBuilder) withDataClaim(edit func(*world, *corev1.PersistentVolumeClaim)) podsBuilder {
	return b.with(func(w *world, pod *corev1.Pod) {
		isIt := func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == "data-"+pod.Name }
		edit(w, w.Claims[slices.IndexFunc(w.Claims, isIt)])
	})
}

func (b podsBuilder) ClaimAnnotation(key, value string) podsBuilder {
	return b.withDataClaim(func(_ *world, claim *corev1.PersistentVolumeClaim) {
		claim.Annotations = map[string]string{key: value}
	})
}

// ClaimFate is the mark that an earlier plan left.
func (b podsBuilder) ClaimFate(fate string) podsBuilder {
	return b.ClaimAnnotation(fateAnnotation, fate)
}

func (b podsBuilder) ClaimTerminating() podsBuilder {
	return b.withDataClaim(func(w *world, claim *corev1.PersistentVolumeClaim) { claim.DeletionTimestamp = w.ago(0) })
}

func (b podsBuilder) ClaimUnbound() podsBuilder {
	return b.withDataClaim(func(_ *world, claim *corev1.PersistentVolumeClaim) {
		claim.Status.Phase = corev1.ClaimPending
	})
}

// freshID stands for a new pod that takes over no claims.
const freshID = ""

// claimOutcome is all that a plan means for claims.
type claimOutcome struct {
	// NewPods has the instance ID of each pod to create.
	NewPods []string
	// Fates has, by claim, the mark to store before its pod is deleted.
	Fates map[string]string
	// Delete and Unmark name claims.
	Delete, Unmark []string
}

func claimOutcomeOf(plan Plan) claimOutcome {
	outcome := claimOutcome{Fates: map[string]string{}, Unmark: claimNames(plan.Claims.Unmark.Claims)}
	for _, creation := range plan.Creations {
		outcome.NewPods = append(outcome.NewPods, creation.ID)
	}
	for _, mark := range plan.Claims.BeforeDeletion {
		for _, claim := range mark.Claims {
			outcome.Fates[claim.Name] = mark.Annotations[fateAnnotation]
		}
	}
	for _, id := range slices.Sorted(maps.Keys(plan.Claims.Delete)) {
		outcome.Delete = append(outcome.Delete, claimNames(plan.Claims.Delete[id])...)
	}
	return outcome
}

func claimNames(claims []*corev1.PersistentVolumeClaim) (names []string) {
	for _, claim := range claims {
		names = append(names, claim.Name)
	}
	return names
}

type claimCases map[string]struct {
	set  setBuilder
	pods podsBuilder
	want claimOutcome
}

func (cases claimCases) run(t *testing.T) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, claimOutcomeOf(newWorld(c.set, c.pods).plan()), c.want)
		})
	}
}

func TestClaimsAreMarkedBeforeTheirPodIsDeleted(t *testing.T) {
	toDelete, toKeep := map[string]string{"data-web-01": "Delete"}, map[string]string{"data-web-01": "Keep"}
	evictedPod := unreadyPods(1, newRevision).Phase(corev1.PodFailed)
	claimCases{
		"scale-in deletes them": {
			set:  setWithClaims().Replicas(0),
			pods: readyPods(1, newRevision),
			want: claimOutcome{Fates: toDelete},
		},
		"scale-in deletes them also under Retain": {
			set:  setWithClaims().Replicas(0).RetainClaims(),
			pods: readyPods(1, newRevision),
			want: claimOutcome{Fates: toDelete},
		},
		"a deletion by name deletes them also under Retain": {
			set:  setWithClaims().RetainClaims(),
			pods: readyPods(1, newRevision).SpecifiedDelete(),
			want: claimOutcome{Fates: toDelete},
		},
		"an update that replaces the pod deletes them": {
			set:  setWithClaims().ReCreate(),
			pods: readyPods(1, oldRevision),
			want: claimOutcome{Fates: toDelete},
		},
		"an update that replaces the pod keeps them under Retain": {
			set:  setWithClaims().ReCreate().RetainClaims(),
			pods: readyPods(1, oldRevision),
			want: claimOutcome{Fates: toKeep},
		},
		"an update keeps them under Retain also after a preDelete hook": {
			set:  setWithClaims().ReCreate().RetainClaims().PreDeleteHook(hook()),
			pods: readyPods(1, oldRevision).InState("PreparingDelete"),
			want: claimOutcome{Fates: toKeep},
		},
		"an eviction keeps them, and the new pod waits for them": {
			set:  setWithClaims(),
			pods: evictedPod,
			want: claimOutcome{Fates: toKeep},
		},
		"an eviction deletes them under disablePVCReuse": {
			set:  setWithClaims().DisablePVCReuse(),
			pods: evictedPod,
			want: claimOutcome{Fates: toDelete, NewPods: []string{freshID}},
		},
		"an update in place marks nothing": {
			set:  setWithClaims().InPlace(),
			pods: readyPods(1, oldRevision),
		},
		"entering the preDelete hook marks nothing": {
			set:  setWithClaims().Replicas(0).PreDeleteHook(hook()),
			pods: readyPods(1, newRevision).AllMarks(),
		},
		"a mark is removed if its pod stays after all": {
			set:  setWithClaims(),
			pods: readyPods(1, newRevision).ClaimFate("Delete").And(readyPods(1, newRevision)),
			want: claimOutcome{Unmark: []string{"data-web-01"}},
		},
		"a mark is not removed while the deletion is tried again": {
			set:  setWithClaims().Replicas(0),
			pods: readyPods(1, newRevision).ClaimFate("Delete"),
			want: claimOutcome{Fates: toDelete},
		},
	}.run(t)
}

func TestClaimsWhosePodIsGone(t *testing.T) {
	pod := readyPods(1, newRevision)
	reused := claimOutcome{NewPods: []string{"01"}}
	deleted := claimOutcome{NewPods: []string{freshID}, Delete: []string{"data-web-01"}}
	claimCases{
		"a new pod takes them over": {
			set:  setWithClaims(),
			pods: pod.Gone(),
			want: reused,
		},
		"each goes to one new pod, and further pods get their own": {
			set:  setWithClaims().Replicas(3),
			pods: readyPods(2, newRevision).Gone(),
			want: claimOutcome{NewPods: []string{"01", "02", freshID}},
		},
		"they stay although no pod is missing": {
			set:  setWithClaims().Replicas(0),
			pods: pod.Gone(),
		},
		"disablePVCReuse deletes them": {
			set:  setWithClaims().DisablePVCReuse(),
			pods: pod.Gone(),
			want: deleted,
		},
		"the mark Delete deletes them": {
			set:  setWithClaims(),
			pods: pod.ClaimFate("Delete").Gone(),
			want: deleted,
		},
		"the mark on one claim decides for all of the pod's": {
			set:  setWithClaims().ClaimTemplate("logs", "1Gi"),
			pods: pod.ClaimFate("Delete").Gone(),
			want: claimOutcome{NewPods: []string{freshID}, Delete: []string{"data-web-01", "logs-web-01"}},
		},
		"the mark Keep overrules disablePVCReuse": {
			set:  setWithClaims().DisablePVCReuse(),
			pods: pod.ClaimFate("Keep").Gone(),
			want: reused,
		},
		"those of a pod that was never created are reused despite disablePVCReuse": {
			set:  setWithClaims().DisablePVCReuse(),
			pods: pod.NeverCreated(),
			want: reused,
		},
		"the mark Delete also holds for a pod that was never created": {
			set:  setWithClaims(),
			pods: pod.ClaimFate("Delete").NeverCreated(),
			want: deleted,
		},
		"a terminating claim is neither reused nor waited for": {
			set:  setWithClaims(),
			pods: pod.ClaimTerminating().Gone(),
			want: claimOutcome{NewPods: []string{freshID}},
		},
		"they are not deleted while the pod is still terminating": {
			set:  setWithClaims(),
			pods: pod.ClaimFate("Delete").Terminating(),
			want: claimOutcome{NewPods: []string{freshID}},
		},
		"a surge pod does not take them over": {
			set:  setWithClaims().Replicas(1).MaxUnavailable(0).MaxSurge(1).InPlace(),
			pods: pod.Gone().And(readyPods(1, oldRevision)),
			want: claimOutcome{NewPods: []string{freshID}},
		},
	}.run(t)
}

func TestNewPodWaitsForClaimsThatAreNotFreeYet(t *testing.T) {
	for name, c := range map[string]struct {
		pod         podsBuilder
		wantMessage string
	}{
		"their pod is terminating": {
			pod:         readyPods(1, newRevision).Terminating(),
			wantMessage: "waiting for pod web-01 to go, so that a new pod can take over its name and claims",
		},
		"one of them is terminating": {
			pod:         readyPods(1, newRevision).ClaimTerminating().Gone(),
			wantMessage: "waiting for a terminating claim to go",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(setWithClaims().ClaimTemplate("logs", "1Gi"), c.pod)
			expectEqual(t, claimOutcomeOf(w.plan()), claimOutcome{})
			expectContains(t, w.progressing().Message, c.wantMessage)
		})
	}
}

func TestPodThatTakesOverClaimsGetsOnlyTheMissingOnes(t *testing.T) {
	w := newWorld(setWithClaims(), readyPods(1, newRevision).Gone())
	w.editSet(cloneSet().ClaimTemplate("logs", "1Gi"))
	creation := w.plan().Creations[0]
	expectEqual(t, claimNames(creation.Claims(w.Set, creation.ID)), []string{"logs-web-01"})
}

// The new pod cannot be created until the failed one is gone, so only the claims can carry the count.
func TestClaimsCarryTheCountOfFailuresToTheNextPod(t *testing.T) {
	w := newWorld(setWithClaims(), unreadyPods(1, newRevision).Phase(corev1.PodFailed))
	w.Claims[0].Annotations = w.plan().Claims.BeforeDeletion[w.pod("web-01")].Annotations
	w.removePod("web-01")
	expectEqual(t, w.plan().Creations[0].FailedPredecessors, 1)
}

func TestSurgePodOnlyStandsInForAPodThatHandsOnItsClaims(t *testing.T) {
	set := setWithClaims().MaxUnavailable(0).MaxSurge(1).ReCreate()
	for name, c := range map[string]struct {
		set         setBuilder
		wantStandIn bool
	}{
		"by default it is the replacement, and stays": {set: set},
		"under Retain it goes again":                  {set: set.RetainClaims(), wantStandIn: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.set, readyPods(2, oldRevision))
			expectEqual(t, w.plan().Creations[0].Surge, c.wantStandIn)
		})
	}
}

func TestSurgePodDoesNotTakeThePlaceThatClaimsWaitFor(t *testing.T) {
	surgePod := readyPods(1, newRevision).Annotation(v1alpha1.SurgeAnnotation, "true")
	w := newWorld(
		setWithClaims().Replicas(1).MaxUnavailable(0).MaxSurge(1).RetainClaims(),
		readyPods(1, oldRevision).ClaimFate("Keep").Gone().And(surgePod),
	)
	plan := w.plan()
	expectEqual(t, claimOutcomeOf(plan), claimOutcome{NewPods: []string{"01"}})
	expectEqual(t, actionsOf(plan), nil)
}

func TestClaimsGrowWithTheirTemplate(t *testing.T) {
	pod := readyPods(1, newRevision)
	for name, c := range map[string]struct {
		pod podsBuilder
		// size is what the template "data" is changed to, from 1Gi.
		size string
		want map[string]string
	}{
		"a bound claim grows":                  {pod: pod, size: "2Gi", want: map[string]string{"data-web-01": "2Gi"}},
		"other units are no other size":        {pod: pod, size: "1024Mi"},
		"no claim shrinks":                     {pod: pod, size: "500Mi"},
		"an unbound claim cannot be changed":   {pod: pod.ClaimUnbound(), size: "2Gi"},
		"a terminating claim is left alone":    {pod: pod.ClaimTerminating(), size: "2Gi"},
		"a claim with no pod is left alone":    {pod: pod.Gone(), size: "2Gi"},
		"a claim whose pod goes is left alone": {pod: pod.SpecifiedDelete(), size: "2Gi"},
		"the size that OpenKruise ignored stays ignored": {
			pod:  pod.ClaimAnnotation(IgnoredSizeAnnotation, "2Gi"),
			size: "2Gi",
		},
		"any later size is followed": {
			pod:  pod.ClaimAnnotation(IgnoredSizeAnnotation, "2Gi"),
			size: "3Gi",
			want: map[string]string{"data-web-01": "3Gi"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(setWithClaims().ClaimTemplate("logs", "1Gi"), c.pod)
			w.editSet(cloneSet().ClaimTemplate("data", c.size))
			sizes := map[string]string{}
			for _, growth := range w.plan().Claims.Grow {
				sizes[growth.Claim.Name] = growth.Size.String()
			}
			expectEqual(t, sizes, c.want)
		})
	}
}

func TestPodsAndTerminatingClaims(t *testing.T) {
	set := setWithClaims().ClaimTemplate("logs", "1Gi").DisablePVCReuse()
	claimCases{
		"a pod that cannot start without one is replaced, and hands on its other claims": {
			set:  set,
			pods: pendingPod().ClaimTerminating(),
			want: claimOutcome{Fates: map[string]string{"data-web-01": "Keep", "logs-web-01": "Keep"}},
		},
		"such a pod hands on nothing if the user asked to delete it": {
			set:  set,
			pods: pendingPod().ClaimTerminating().SpecifiedDelete(),
			want: claimOutcome{Fates: map[string]string{"data-web-01": "Delete", "logs-web-01": "Delete"}},
		},
		"a pending pod with no such claim is left alone": {
			set:  set,
			pods: pendingPod(),
		},
		"a pod that runs with one is left alone": {
			set:  set,
			pods: readyPods(1, newRevision).ClaimTerminating(),
		},
	}.run(t)
}

func TestClaimThatTheCacheLacksIsOnlyAskedAbout(t *testing.T) {
	w := newWorld(setWithClaims(), pendingPod().And(readyPods(1, newRevision)))
	w.Claims = nil
	missing, _ := w.MissingClaims(w.now)
	expectEqual(t, missing, []string{"data-web-01"})
	expectEqual(t, actionsOf(w.plan()), nil)
}

func TestLostClaimReplacesOnlyAPodThatNeverRan(t *testing.T) {
	crashed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	for name, c := range map[string]struct {
		initContainer corev1.ContainerStatus
		want          actions
	}{
		"nothing has started":           {want: actions{"web-01": "delete"}},
		"an init container runs":        {initContainer: corev1.ContainerStatus{ContainerID: "a"}},
		"an init container has crashed": {initContainer: corev1.ContainerStatus{LastTerminationState: crashed}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(setWithClaims(), pendingPod())
			w.Pods[0].Status.InitContainerStatuses = []corev1.ContainerStatus{c.initContainer}
			w.Claims = nil
			w.GoneClaims = sets.New("data-web-01")
			expectEqual(t, actionsOf(w.plan()), c.want)
		})
	}
}
