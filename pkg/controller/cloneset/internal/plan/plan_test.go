package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

type waveCases map[string]struct {
	set  setBuilder
	pods podsBuilder
	want []wave
}

func (cases waveCases) run(t *testing.T) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, newWorld(c.set, c.pods).allWaves(t), c.want)
		})
	}
}

func TestPartition(t *testing.T) {
	waveCases{
		"99% still updates one pod of several": {
			set:  cloneSet().Partition("99%").InPlace(),
			pods: readyPods(4, oldRevision),
			want: []wave{{Update: 1}},
		},
		"1% keeps an only pod": {
			set:  cloneSet().Partition("1%").InPlace(),
			pods: readyPods(1, oldRevision),
		},
		"more than replicas keeps all pods": {
			set:  cloneSet().Partition(8).InPlace(),
			pods: readyPods(5, oldRevision),
		},
		"a percentage rounds up": {
			set:  cloneSet().Partition("25%").MaxUnavailable(3).InPlace(),
			pods: readyPods(10, oldRevision),
			want: []wave{{Update: 3}, {Update: 3}, {Update: 1}},
		},
		"it holds unready pods too": {
			set:  cloneSet().Partition(8).MaxUnavailable(2).InPlace(),
			pods: unreadyPods(10, oldRevision),
			want: []wave{{Update: 2}},
		},
		"raising it takes no pod back": {
			set:  cloneSet().Partition(4),
			pods: readyPods(2, oldRevision).And(readyPods(3, newRevision)),
		},
	}.run(t)
}

func TestBudgetAndSurge(t *testing.T) {
	waveCases{
		"by default a fifth of the pods, rounded up, is replaced at a time": {
			set:  cloneSet(),
			pods: readyPods(7, oldRevision),
			want: []wave{
				{CreateNew: 2, DeleteOld: 2},
				{CreateNew: 2, DeleteOld: 2},
				{CreateNew: 2, DeleteOld: 2},
				{CreateNew: 1, DeleteOld: 1},
			},
		},
		// OpenKruise deletes the last old pod instead; Berth ends with the original pods.
		"the surge pod goes when an in-place rollout ends": {
			set:  cloneSet().MaxSurge("10%").InPlace(),
			pods: readyPods(7, oldRevision),
			want: []wave{{CreateNew: 1, Update: 1}, {Update: 2}, {Update: 2}, {Update: 2}, {DeleteNew: 1}},
		},
		"with a surge, maxUnavailable rounds down and each new pod runs ahead": {
			set:  cloneSet().MaxSurge(1),
			pods: readyPods(4, oldRevision),
			want: []wave{
				{CreateNew: 1},
				{CreateNew: 1, DeleteOld: 1},
				{CreateNew: 1, DeleteOld: 1},
				{CreateNew: 1, DeleteOld: 1},
				{DeleteOld: 1},
			},
		},
		"maxSurge and maxUnavailable add up": {
			set:  cloneSet().MaxUnavailable(2).MaxSurge(2),
			pods: readyPods(10, oldRevision),
			want: []wave{{CreateNew: 4, DeleteOld: 2}, {CreateNew: 4, DeleteOld: 4}, {CreateNew: 2, DeleteOld: 4}},
		},
		"unready old pods are updated within the budget": {
			set:  cloneSet().MaxUnavailable(3).InPlace(),
			pods: readyPods(8, oldRevision).And(unreadyPods(2, oldRevision)),
			want: []wave{{Update: 3}, {Update: 3}, {Update: 3}, {Update: 1}},
		},
		"unready new pods that fill the budget stop the rollout": {
			set:  cloneSet().MaxUnavailable(2).InPlace(),
			pods: readyPods(8, oldRevision).And(unreadyPods(2, newRevision)),
		},
	}.run(t)
}

func TestScaling(t *testing.T) {
	waveCases{
		"scale-out fills the partition with old pods": {
			set:  cloneSet().Replicas(8).Partition(6),
			pods: readyPods(3, oldRevision).And(readyPods(2, newRevision)),
			want: []wave{{CreateOld: 3}},
		},
		"scale-in takes old pods down to the partition, then new ones": {
			set:  cloneSet().Replicas(6).Partition(2),
			pods: readyPods(5, oldRevision).And(readyPods(5, newRevision)),
			want: []wave{{DeleteOld: 3, DeleteNew: 1}},
		},
		"scaleStrategy.maxUnavailable paces scale-out": {
			set:  cloneSet().Replicas(10).ScaleMaxUnavailable(2),
			pods: readyPods(4, newRevision),
			want: []wave{{CreateNew: 2}, {CreateNew: 2}, {CreateNew: 2}},
		},
		"with no budget, a pod to be deleted waits for its replacement": {
			set:  cloneSet().MaxUnavailable(0).MaxSurge(1),
			pods: readyPods(1, newRevision).SpecifiedDelete().And(readyPods(4, newRevision)),
			want: []wave{{CreateNew: 1}, {DeleteNew: 1}},
		},
		"pods to be deleted go within the budget": {
			set:  cloneSet().MaxUnavailable(1),
			pods: readyPods(3, newRevision).SpecifiedDelete().And(readyPods(2, newRevision)),
			want: []wave{{CreateNew: 1, DeleteNew: 1}, {CreateNew: 1, DeleteNew: 1}, {CreateNew: 1, DeleteNew: 1}},
		},
	}.run(t)
}

func TestLimits(t *testing.T) {
	type resolved struct{ Partition, MaxUnavailable, MaxSurge int }
	for name, c := range map[string]struct {
		set  setBuilder
		want resolved
	}{
		"a partition below 100% leaves one pod of several": {
			set:  cloneSet().Replicas(4).Partition("99%"),
			want: resolved{Partition: 3, MaxUnavailable: 1},
		},
		"a partition above 0% keeps an only pod": {
			set:  cloneSet().Replicas(1).Partition("1%"),
			want: resolved{Partition: 1, MaxUnavailable: 1},
		},
		"a partition is at most replicas": {
			set:  cloneSet().Replicas(5).Partition(8),
			want: resolved{Partition: 5, MaxUnavailable: 1},
		},
		"a partition of 100% keeps all pods": {
			set:  cloneSet().Replicas(4).Partition("100%"),
			want: resolved{Partition: 4, MaxUnavailable: 1},
		},
		"a partition above 100% keeps all pods": {
			set:  cloneSet().Replicas(4).Partition("101%"),
			want: resolved{Partition: 4, MaxUnavailable: 1},
		},
		"maxSurge rounds up, and maxUnavailable then rounds down": {
			set:  cloneSet().Replicas(7).MaxSurge("10%"),
			want: resolved{MaxUnavailable: 1, MaxSurge: 1},
		},
		"a pause ends the surge, so maxUnavailable rounds up": {
			set:  cloneSet().Replicas(7).MaxSurge("10%").Paused(),
			want: resolved{MaxUnavailable: 2},
		},
		"7% of 100 is 7, where floating point would round up to 8": {
			set:  cloneSet().Replicas(100).MaxUnavailable("7%"),
			want: resolved{MaxUnavailable: 7},
		},
		"any percentage of no pods is none": {
			set: cloneSet().Replicas(0).Partition("50%").MaxSurge("50%"),
		},
		"a huge percentage saturates": {
			set:  cloneSet().Replicas(math.MaxInt32).MaxUnavailable(0).MaxSurge("9999999%"),
			want: resolved{MaxSurge: math.MaxInt32},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := resolveLimits(&newWorld(c.set, noPods).Set.Spec)
			expectEqual(t, resolved{got.partition, got.MaxUnavailable, got.MaxSurge}, c.want)
		})
	}
}

func TestOnDeleteUpdatesNothing(t *testing.T) {
	for name, args := range map[string][]string{
		"a change that can go in place": nil,
		"a change that needs new pods":  {"-v"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(cloneSet().OnDelete().MaxSurge(1), readyPods(3, oldRevision))
			w.new.Template.Spec.Containers[0].Args = args
			expectEqual(t, w.allWaves(t), nil)
		})
	}
}

func TestMetadataChangeNeedsNoBudgetAndNoSurge(t *testing.T) {
	w := newWorld(
		cloneSet().MaxUnavailable(0).MaxSurge(2).Partition(1).InPlace(),
		readyPods(2, oldRevision).And(unreadyPods(1, oldRevision), readyPods(1, oldRevision)),
	)
	w.new.Template = templateWithImage("old")
	w.new.Template.Annotations = map[string]string{"a": "b"}
	expectEqual(t, w.allWaves(t), []wave{{Update: 3}})
}

func TestSurgePodThatReplacesALostOneStays(t *testing.T) {
	w := newWorld(cloneSet().MaxUnavailable(0).MaxSurge(1).InPlace(), readyPods(2, oldRevision))
	expectEqual(t, w.nextWave(t), wave{CreateNew: 1})
	surgePod := w.pod("web-03")

	w.removePod("web-01")
	w.setReady(surgePod, true)
	expectEqual(t, w.allWaves(t), []wave{{CreateNew: 1}, {Update: 1}, {DeleteNew: 1}})
	if !slices.Contains(w.Pods, surgePod) {
		t.Error("the first surge pod was deleted")
	}
	expectEqual(t, surgePod.Annotations[v1alpha1.SurgeAnnotation], "")
}

func TestRevisionOfANewPodWithinThePartition(t *testing.T) {
	const middleRevision = "web-middle"
	for name, c := range map[string]struct {
		oldPods podsBuilder
		want    string
	}{
		"with no old pod, it is the current revision": {oldPods: noPods, want: oldRevision},
		"if all old pods run another, it is theirs":   {oldPods: readyPods(1, middleRevision), want: middleRevision},
		"if any runs the current revision, it is that": {
			oldPods: readyPods(1, middleRevision).And(readyPods(1, oldRevision)),
			want:    oldRevision,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(cloneSet().Replicas(4).Partition(3), readyPods(1, newRevision))
			w.addRevision(middleRevision)
			w.addPods(c.oldPods)
			expectEqual(t, w.plan().Creations[0].Revision.Name, c.want)
		})
	}
}

func TestRefusedTemplateReachesNoPod(t *testing.T) {
	w := newWorld(cloneSet().Replicas(3).MaxSurge(1), readyPods(2, oldRevision))
	w.Refusal = "no"
	expectEqual(t, w.allWaves(t), []wave{{CreateOld: 1}})
}

func TestTerminatingSetGetsOnlyAStatus(t *testing.T) {
	w := newWorld(cloneSet().Replicas(5), readyPods(1, oldRevision).And(unreadyPods(1, oldRevision)))
	w.Set.DeletionTimestamp = &w.Pods[0].CreationTimestamp
	plan := w.plan()
	expectEqual(t, plan.Actions, nil)
	expectEqual(t, len(plan.Creations), 0)
	expectEqual(t, w.status().Replicas, 2)
}

func TestHugeNumbersPlanFewCreations(t *testing.T) {
	for name, c := range map[string]struct {
		set  setBuilder
		pods podsBuilder
		want int
	}{
		"one plan creates a bounded number": {
			set:  cloneSet().Replicas(150000).MaxSurge("9999999%"),
			pods: readyPods(1, oldRevision),
			want: mostCreations,
		},
		"a large set grows by a tenth": {
			set:  cloneSet().Replicas(150000),
			pods: readyPods(6000, oldRevision),
			want: 600,
		},
		"no more pods surge than are to be replaced": {
			set:  cloneSet().MaxSurge(math.MaxInt32).ReCreate(),
			pods: readyPods(3, oldRevision),
			want: 3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, len(newWorld(c.set, c.pods).plan().Creations), c.want)
		})
	}
}

func TestReplicasBeyondTheLimitChangeNothing(t *testing.T) {
	w := newWorld(cloneSet().Replicas(math.MaxInt32).MaxSurge("9999999%"), readyPods(1, oldRevision))
	w.Refusal = Validate(&w.Set.Spec)
	plan, status := w.plan(), w.status()
	expectEqual(t, plan.Actions, nil)
	expectEqual(t, len(plan.Creations), 0)
	expectEqual(t, status.Condition(v1alpha1.CloneSetConditionFailedScale).Message,
		"spec.replicas is 2147483647, and the limit is 150000")
}

func TestPodsThatFailInARowAreReplacedEverMoreSlowly(t *testing.T) {
	w := newWorld(cloneSet().Replicas(1), noPods)
	w.create(Creation{Revision: w.new})
	for earlierFailures, delay := range []time.Duration{0, 2 * time.Second, 4 * time.Second, 8 * time.Second} {
		w.Pods[0].Status.Phase = corev1.PodFailed
		if delay > 0 {
			plan := w.plan()
			expectEqual(t, plan.Actions, nil)
			expectEqual(t, len(plan.Creations), 0)
			expectEqual(t, plan.WakeAt.Sub(w.now), delay)
			w.wait(delay)
		}
		expectEqual(t, w.apply(), wave{DeleteNew: 1, CreateNew: 1})
		expectEqual(t, w.Pods[0].Annotations[v1alpha1.FailedPredecessorsAnnotation], strconv.Itoa(earlierFailures+1))
	}

	// A pod that has lasted starts a new count.
	w.wait(time.Hour)
	w.Pods[0].Status.Phase = corev1.PodFailed
	expectEqual(t, w.plan().Creations[0].FailedPredecessors, 1)
}

// Whatever the spec and however slowly pods get ready, the budgets hold and the set arrives.
func TestRandomRolloutsKeepTheBudgets(t *testing.T) {
	for seed := range uint64(500) {
		expectRandomRolloutKeepsTheBudgets(t, seed)
	}
}

func expectRandomRolloutKeepsTheBudgets(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	replicas := 1 + random.IntN(12)
	maxSurge := random.IntN(4)
	maxUnavailable := max(random.IntN(4), 1-maxSurge)
	partition := random.IntN(replicas)
	strategy := []v1alpha1.CloneSetUpdateStrategyType{"ReCreate", "InPlaceIfPossible"}[random.IntN(2)]
	toDelete := random.IntN(2)
	description := fmt.Sprintf("seed %d (%s, replicas %d, maxSurge %d, maxUnavailable %d, partition %d, %d to delete)",
		seed, strategy, replicas, maxSurge, maxUnavailable, partition, toDelete)

	w := newWorld(
		cloneSet().MaxUnavailable(maxUnavailable).MaxSurge(maxSurge).Partition(partition).Strategy(strategy),
		readyPods(toDelete, oldRevision).SpecifiedDelete().And(readyPods(replicas-toDelete, oldRevision)),
	)
	for range 200 {
		w.apply()
		ready := 0
		for _, pod := range w.Pods {
			if isReady(pod) {
				ready++
			} else if random.IntN(3) == 0 {
				w.setReady(pod, true)
			}
		}
		if ready < replicas-maxUnavailable || len(w.Pods) > replicas+maxSurge {
			t.Fatalf("%s: %d of %d pods are ready", description, ready, len(w.Pods))
		}
	}

	status := w.status()
	allAvailable := int(status.Replicas) == replicas && int(status.AvailableReplicas) == replicas
	if !allAvailable || int(status.UpdatedReplicas) != replicas-partition {
		t.Fatalf("%s: ended as %+v", description, status)
	}
}

func TestOnlyAPodWithoutHooksStartsAsNormal(t *testing.T) {
	hook := &v1alpha1.LifecycleHook{FinalizersHandler: []string{"example.com/hook"}}
	for name, c := range map[string]struct {
		hooks *v1alpha1.Lifecycle
		want  v1alpha1.LifecycleState
	}{
		"no hooks":  {nil, v1alpha1.LifecycleStateNormal},
		"preNormal": {&v1alpha1.Lifecycle{PreNormal: hook}, v1alpha1.LifecycleStatePreparingNormal},
		"preDelete": {&v1alpha1.Lifecycle{PreDelete: hook}, v1alpha1.LifecycleStatePreparingNormal},
	} {
		t.Run(name, func(t *testing.T) {
			set := &v1alpha1.CloneSet{Spec: v1alpha1.CloneSetSpec{Lifecycle: c.hooks}}
			creation := Creation{Revision: &revision.Revision{
				ControllerRevision: &appsv1.ControllerRevision{},
				Template:           &corev1.PodTemplateSpec{},
			}}
			labels := creation.Pod(set, "id", time.Now()).Labels
			asksThePolicy := labels[v1alpha1.OpenGatesLabel] == "true"
			if labels[v1alpha1.LifecycleStateLabel] != string(c.want) || asksThePolicy != (c.hooks == nil) {
				t.Errorf("the pod has the labels %v", labels)
			}
		})
	}
}
