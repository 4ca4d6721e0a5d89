package plan

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func readyToCommit() *world {
	w := heldDeployment()
	w.updatePods(w.Pods...)
	return w
}

func TestACommitKeepsTheHashAndTakesTheNextNumber(t *testing.T) {
	w := readyToCommit()
	w.addReplicaSet("spare", "other", 0, "7")
	w.annotate(changeCauseAnnotation, "a fix")

	after := w.plan().Commit.After

	expectEqual(t, after.Spec.Template.Spec.Containers[0].Image, "new")
	expectEqual(t, after.Spec.Template.Labels[templateHashLabel], "first")
	expectEqual(t, after.Annotations, map[string]string{revisionAnnotation: "8", changeCauseAnnotation: "a fix"})
}

func TestTheHistoryHasTheOldTemplateAndSelectsNoPod(t *testing.T) {
	w := readyToCommit()
	w.ReplicaSets[0].Annotations[berthv1alpha1.HeldAnnotation] = "true"

	history := w.plan().Commit.History

	expectEqual(t, history.Spec.Template.Spec.Containers[0].Image, "old")
	expectEqual(t, *history.Spec.Replicas, 0)
	expectEqual(t, history.Annotations, map[string]string{revisionAnnotation: "1"})
	hash := history.Spec.Selector.MatchLabels[templateHashLabel]
	if hash == "first" || hash != history.Spec.Template.Labels[templateHashLabel] {
		t.Errorf("it selects the hash %q, and its template has the labels %v", hash, history.Spec.Template.Labels)
	}
}

func TestNoHistoryIsMade(t *testing.T) {
	for name, given := range map[string]func(*world){
		"under a revision limit of zero": func(w *world) { w.deployment().Spec.RevisionHistoryLimit = new(int32(0)) },
		"a second time": func(w *world) {
			w.ReplicaSets = append(w.ReplicaSets, w.plan().Commit.History)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := readyToCommit()
			given(w)
			expectEqual(t, w.plan().Commit.History, nil)
		})
	}
}

func TestAnEmptyReplicaSetWithTheNewTemplateGoesFirst(t *testing.T) {
	w := readyToCommit()
	clash := w.addReplicaSet("earlier", "new", 0, "0")
	expectEqual(t, w.plan().Commit.Clashes, []*appsv1.ReplicaSet{clash})
}

func TestAReplicaSetIsNotDeletedBeforeItsPods(t *testing.T) {
	stages := map[string]func(*world){
		"before the commit": func(*world) {},
		"after the commit":  func(w *world) { w.ReplicaSets[0] = w.plan().Commit.After },
	}
	signsOfPods := map[string]func(*world, *appsv1.ReplicaSet){
		"its status counts one":            func(_ *world, rs *appsv1.ReplicaSet) { rs.Status.Replicas = 1 },
		"its status is of an earlier spec": func(_ *world, rs *appsv1.ReplicaSet) { rs.Generation++ },
		"the cache has one": func(w *world, rs *appsv1.ReplicaSet) {
			pod := w.Pods[0].DeepCopy()
			pod.Name = "web-leaving"
			pod.OwnerReferences[0].UID = rs.UID
			w.Pods = append(w.Pods, pod)
		},
	}
	cases := map[string]planCase{}
	for stage, reach := range stages {
		for sign, show := range signsOfPods {
			cases[stage+", "+sign] = planCase{
				given: func(w *world) {
					reach(w)
					show(w, w.addReplicaSet("earlier", "new", 0, "0"))
				},
				want:        outcome{Reason: berthv1alpha1.ReasonUpdating},
				wantMessage: "ReplicaSet web-earlier to be empty",
			}
		}
	}
	runCases(t, readyToCommit, cases)
}

// A ReplicaSet's controller reads a cache, so it can make an old pod just after the commit.
func TestAnOldPodFromJustAfterTheCommitIsUpdated(t *testing.T) {
	runCases(t, heldDeployment, map[string]planCase{
		"it is told by its image": {
			given: func(w *world) {
				straggler := w.Pods[2].DeepCopy()
				w.updatePods(w.Pods...)
				w.ReplicaSets[0] = w.plan().Commit.After
				w.History.Named(oldRevision).Annotations = map[string]string{
					berthv1alpha1.SupersededAtAnnotation: w.now.Format(time.RFC3339),
				}
				straggler.CreationTimestamp.Time = w.now.Add(time.Second)
				w.Pods[2] = straggler
			},
			want: updates("web-2"),
		},
	})
}

func TestTheOldRevisionIsMarkedAgainOnlyAfterAWhile(t *testing.T) {
	w := readyToCommit()
	w.plan().Commit.Superseded.Annotations = map[string]string{
		berthv1alpha1.SupersededAtAnnotation: w.now.Format(time.RFC3339),
	}
	expectEqual(t, w.plan().Commit.Superseded == nil, true)

	w.now = w.now.Add(stragglersWithin)
	expectEqual(t, w.plan().Commit.Superseded.Name, oldRevision)
}
