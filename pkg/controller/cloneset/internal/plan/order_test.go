package plan

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

func TestWhichPodsAreUpdated(t *testing.T) {
	oldPod := readyPods(1, oldRevision)
	weight := func(weight int32, key string) v1alpha1.UpdatePriorityWeightTerm {
		selector := metav1.LabelSelector{MatchLabels: map[string]string{key: "y"}}
		return v1alpha1.UpdatePriorityWeightTerm{Weight: weight, MatchSelector: selector}
	}
	byWeight := v1alpha1.UpdatePriorityStrategy{
		WeightPriority: []v1alpha1.UpdatePriorityWeightTerm{weight(50, "a"), weight(30, "b")},
	}
	byKeys := v1alpha1.UpdatePriorityStrategy{
		OrderPriority: []v1alpha1.UpdatePriorityOrderTerm{{OrderedKey: "a"}, {OrderedKey: "b"}},
	}
	podsWithKeys := slices.Concat(
		oldPod.Label("a", "z-9"), oldPod.Label("a", "z-10"), oldPod.Label("a", "none"), oldPod.Label("b", "99"), oldPod,
	)

	for name, c := range map[string]struct {
		set     setBuilder
		pods    podsBuilder
		daemons []daemon
		want    []string
	}{
		"unavailable pods go first, and then the youngest": {
			set: cloneSet().MaxUnavailable(3),
			pods: unreadyPods(1, oldRevision).
				And(readyPods(2, oldRevision), unreadyPods(1, oldRevision), readyPods(6, oldRevision)),
			want: []string{"web-04", "web-01", "web-10"},
		},
		"a bad revision does not spread over dead pods": {
			set:  cloneSet().MaxUnavailable(2),
			pods: unreadyPods(10, oldRevision),
			want: []string{"web-10", "web-09"},
		},
		"ready pods are safe under minReadySeconds": {
			set:  cloneSet().MaxUnavailable(1).MinReadySeconds(99999),
			pods: unreadyPods(1, oldRevision).And(readyPods(4, oldRevision)),
			want: []string{"web-01"},
		},
		"the weights of all matching terms add up": {
			set: cloneSet().MaxUnavailable(4).Priority(byWeight),
			pods: slices.Concat(
				oldPod.Label("a", "y"), oldPod.Label("a", "y").Label("b", "y"), oldPod.Label("b", "y"), oldPod,
			),
			want: []string{"web-02", "web-01", "web-03", "web-04"},
		},
		"an earlier ordered key goes first, and within it the higher number": {
			set:  cloneSet().MaxUnavailable(5).Priority(byKeys),
			pods: podsWithKeys,
			want: []string{"web-02", "web-01", "web-03", "web-04", "web-05"},
		},
		"under a priority, no pod overtakes one that waits for its image": {
			set:     cloneSet().MaxUnavailable(5).Priority(byKeys),
			pods:    podsWithKeys,
			daemons: []daemon{pulling, hasImage, hasImage, hasImage, hasImage},
			want:    []string{"web-02"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.set.InPlace(), c.pods)
			if c.daemons != nil {
				w.startDaemons(c.daemons...)
			}
			expectEqual(t, podsWith[rollout.StartUpdate](w.plan()), c.want)
		})
	}
}

func TestNextCanaryTakesThePlaceOfTheLastOne(t *testing.T) {
	w := newWorld(
		cloneSet().Partition(2).MaxUnavailable(1).InPlace(),
		readyPods(1, newRevision).And(readyPods(2, oldRevision)),
	)
	w.useThirdTemplate()
	expectEqual(t, podsWith[rollout.StartUpdate](w.plan()), []string{"web-01"})
}

func TestScatterSpreadsMatchingPodsOverTheWholeRollout(t *testing.T) {
	for name, maxUnavailable := range map[string]int{"all at once": 9, "one at a time": 1, "three at a time": 3} {
		t.Run(name, func(t *testing.T) {
			term := v1alpha1.UpdateScatterTerm{Key: "role", Value: "leader"}
			w := newWorld(
				cloneSet().MaxUnavailable(maxUnavailable).InPlace().Scatter(term),
				readyPods(3, oldRevision).Label("role", "leader").And(readyPods(6, oldRevision)),
			)
			var roles []string
			for range 9 {
				for _, name := range podsWith[rollout.StartUpdate](w.plan()) {
					roles = append(roles, w.pod(name).Labels["role"])
				}
				w.apply()
				w.makeAllReady()
			}
			expectEqual(t, roles, []string{"leader", "", "", "", "leader", "", "", "", "leader"})
		})
	}
}

func TestWhichPodsScaleInDeletes(t *testing.T) {
	podThatCosts := func(cost string) podsBuilder {
		return readyPods(1, newRevision).Annotation(corev1.PodDeletionCost, cost)
	}
	podInPhase := unreadyPods(1, newRevision).Phase

	for name, c := range map[string]struct {
		set  setBuilder
		pods podsBuilder
		want []string
	}{
		"the youngest, whatever minReadySeconds says": {
			set:  cloneSet().Replicas(3).MinReadySeconds(99999),
			pods: readyPods(5, newRevision),
			want: []string{"web-05", "web-04"},
		},
		"pods that do not serve, on either side of the partition": {
			set:  cloneSet().Replicas(4).Partition(2),
			pods: readyPods(3, oldRevision).And(unreadyPods(2, newRevision), readyPods(1, newRevision)),
			want: []string{"web-05", "web-04"},
		},
		"not a canary that works": {
			set:  cloneSet().Replicas(2).Partition(4),
			pods: readyPods(4, oldRevision).And(readyPods(1, newRevision)),
			want: []string{"web-04", "web-03", "web-02"},
		},
		"not a broken canary that the partition asks for": {
			set:  cloneSet().Replicas(3).Partition(2),
			pods: readyPods(4, oldRevision).And(unreadyPods(1, newRevision)),
			want: []string{"web-04", "web-03"},
		},
		"a broken canary that the partition does not ask for": {
			set:  cloneSet().Replicas(4).Partition(4),
			pods: readyPods(4, oldRevision).And(unreadyPods(1, newRevision)),
			want: []string{"web-05"},
		},
		"after a pause, the surge pod and not a serving one": {
			set:  cloneSet().Replicas(2).MaxUnavailable(0).MaxSurge(1).Paused(),
			pods: readyPods(2, oldRevision).And(unreadyPods(1, newRevision)),
			want: []string{"web-03"},
		},
		"one on the most crowded node": {
			set:  cloneSet().Replicas(3),
			pods: readyPods(2, newRevision).Node("crowded").And(readyPods(2, newRevision)),
			want: []string{"web-02"},
		},
		"the lowest deletion cost, where an invalid one is zero": {
			set:  cloneSet().Replicas(1),
			pods: podThatCosts("-1").And(podThatCosts("not a number"), podThatCosts("2147483648"), podThatCosts("5")),
			want: []string{"web-01", "web-03", "web-02"},
		},
		"unscheduled pods, then Pending, Unknown and Running ones": {
			set: cloneSet().Replicas(0),
			pods: podInPhase(corev1.PodPending).Node("").
				And(podInPhase(corev1.PodUnknown), podInPhase(corev1.PodPending), podInPhase(corev1.PodRunning)),
			want: []string{"web-01", "web-03", "web-02", "web-04"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, podsWith[rollout.Delete](newWorld(c.set, c.pods).plan()), c.want)
		})
	}
}

func TestScaleInEvensOutZones(t *testing.T) {
	w := newWorld(cloneSet().Replicas(3), readyPods(5, newRevision))
	w.Set.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: "zone"}}
	zones := map[string]string{
		"node-web-01": "a", "node-web-02": "a", "node-web-03": "a", "node-web-04": "b", "node-web-05": "c",
	}
	w.NodeLabels = func(node string) map[string]string { return map[string]string{"zone": zones[node]} }
	expectEqual(t, actionsOf(w.plan()), actions{"web-02": "delete", "web-03": "delete"})
}
