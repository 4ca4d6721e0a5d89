package plan

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (b podsBuilder) JustAdopted() podsBuilder {
	return b.with(func(w *world, pod *corev1.Pod) { pod.Annotations[AdoptedAtAnnotation] = w.now.Format(time.RFC3339) })
}

// CreatedByOpenKruise leaves the one sign of that: Berth names its pods itself.
func (b podsBuilder) CreatedByOpenKruise() podsBuilder {
	return b.with(func(_ *world, pod *corev1.Pod) { pod.GenerateName = "web-" })
}

func TestAdoptedPodWaitsForItsClaim(t *testing.T) {
	w := newWorld(cloneSet().ClaimTemplate("data", "1Gi"), pendingPod().JustAdopted())
	w.Claims = nil

	missing, askAgainAt := w.MissingClaims(w.now)
	expectEqual(t, missing, nil)
	expectEqual(t, askAgainAt, w.now.Add(dataRestoreTime))

	missing, _ = w.MissingClaims(askAgainAt)
	expectEqual(t, missing, []string{"data-web-01"})
}

func TestAdoptedPodWaitsForItsRevision(t *testing.T) {
	w := newWorld(cloneSet().MaxUnavailable(1).InPlace(), readyPods(1, oldRevision).JustAdopted())
	w.History = revision.NewHistory(w.new)
	expectEqual(t, actionsOf(w.plan()), nil)
	w.wait(revisionRestoreTime)
	expectEqual(t, actionsOf(w.plan()), actions{"web-01": "recreate"})
}

func TestWhichRevisionsAreAdopted(t *testing.T) {
	for name, c := range map[string]struct {
		revision, appLabel string
		want               bool
	}{
		"one that matches the selector":             {revision: "web-other", appLabel: "web", want: true},
		"one that a pod runs":                       {revision: oldRevision, appLabel: "before", want: true},
		"not one of a StatefulSet of the same name": {revision: "web-other", appLabel: "database"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(cloneSet(), readyPods(1, oldRevision))
			meta := metav1.ObjectMeta{Name: c.revision, Labels: map[string]string{"app": c.appLabel}}
			expectEqual(t, w.AdoptsRevision(&appsv1.ControllerRevision{ObjectMeta: meta}), c.want)
		})
	}
}

func TestHowManyOfOpenKruisesPodsAreSurgePods(t *testing.T) {
	set := cloneSet().Replicas(2).MaxSurge(1).InPlace()
	for name, c := range map[string]struct {
		set  setBuilder
		pods podsBuilder
		want int
	}{
		"the one beyond replicas in an in-place rollout": {
			set:  set,
			pods: readyPods(2, oldRevision).And(readyPods(1, newRevision)).CreatedByOpenKruise(),
			want: 1,
		},
		"no more than maxSurge": {
			set:  set,
			pods: readyPods(2, oldRevision).And(readyPods(2, newRevision)).CreatedByOpenKruise(),
			want: 1,
		},
		"no more than are beyond replicas": {
			set:  set.Replicas(3).MaxSurge(2),
			pods: readyPods(2, oldRevision).And(readyPods(2, newRevision)).CreatedByOpenKruise(),
			want: 1,
		},
		"none in a rollout that recreates": {
			set:  set.ReCreate(),
			pods: readyPods(2, oldRevision).And(readyPods(1, newRevision)).CreatedByOpenKruise(),
		},
		"none in a scale-in at rest": {
			set:  set,
			pods: readyPods(3, newRevision).CreatedByOpenKruise(),
		},
		"none in a scale-in at a partition": {
			set:  set.Partition(1),
			pods: readyPods(1, oldRevision).And(readyPods(2, newRevision)).CreatedByOpenKruise(),
		},
		"none that Berth created": {
			set:  set,
			pods: readyPods(2, oldRevision).And(readyPods(1, newRevision)),
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, len(newWorld(c.set, c.pods).UnmarkedSurgePods()), c.want)
		})
	}
}

func TestOnlyACloneSetsPodsAreServedAfterLeaving(t *testing.T) {
	controller := func(kind string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Controller: new(true)}}
	}
	for name, c := range map[string]struct {
		edit     func(*corev1.Pod)
		wantLeft bool
	}{
		"a pod that its set still controls": {
			edit: func(*corev1.Pod) {},
		},
		"an orphan": {
			edit:     func(pod *corev1.Pod) { pod.OwnerReferences = nil },
			wantLeft: true,
		},
		"a pod that a ReplicaSet has adopted": {
			edit:     func(pod *corev1.Pod) { pod.OwnerReferences = controller("ReplicaSet") },
			wantLeft: true,
		},
		"a copy by another name": {
			edit: func(pod *corev1.Pod) {
				pod.OwnerReferences = nil
				pod.Name = "debug"
			},
		},
		"another kind's pod with the same gates": {
			edit: func(pod *corev1.Pod) {
				pod.OwnerReferences = controller("StatefulSet")
				delete(pod.Labels, v1alpha1.InstanceIDLabel)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := newWorld(cloneSet(), readyPods(1, newRevision)).Pods[0]
			c.edit(pod)
			expectEqual(t, LeftItsSet(pod), c.wantLeft)
		})
	}
}
