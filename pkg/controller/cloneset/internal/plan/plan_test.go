package plan

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const inPlace = " InPlaceIfPossible"

func TestWorkedExamples(t *testing.T) {
	for i, c := range []struct {
		spec, pods string
		// later is applied once the pods exist.
		later string
		waves []string
	}{
		1: {spec: "P=99%" + inPlace, pods: "oooo", waves: []string{"update×1"}},
		2: {spec: "P=1%" + inPlace, pods: "o"},
		3: {spec: "P=8" + inPlace, pods: "ooooo"},
		4: {pods: "ooooooo", waves: []string{"+new×2 -old×2", "+new×2 -old×2", "+new×2 -old×2", "+new×1 -old×1"}},
		5: {spec: "P=25% U=3" + inPlace, pods: "oooooooooo", waves: []string{"update×3", "update×3", "update×1"}},
		// OpenKruise deletes the last old pod instead; Berth ends with the original pods.
		6:  {spec: "S=10%" + inPlace, pods: "ooooooo", waves: []string{"+new×1 update×1", "update×2", "update×2", "update×2", "-new×1"}},
		7:  {spec: "S=1", pods: "oooo", waves: []string{"+new×1", "+new×1 -old×1", "+new×1 -old×1", "+new×1 -old×1", "-old×1"}},
		8:  {spec: "U=2 S=2", pods: "oooooooooo", waves: []string{"+new×4 -old×2", "+new×4 -old×4", "+new×2 -old×4"}},
		9:  {spec: "U=3" + inPlace, pods: "ooooooooOO", waves: []string{"update×3", "update×3", "update×3", "update×1"}},
		10: {spec: "U=2" + inPlace, pods: "ooooooooNN"},
		11: {spec: "U=2 P=8" + inPlace, pods: "OOOOOOOOOO", waves: []string{"update×2"}},
		12: {spec: "R=8 P=6", pods: "ooonn", waves: []string{"+old×3"}},
		13: {spec: "R=6 P=2", pods: "ooooonnnnn", waves: []string{"-old×3 -new×1"}},
		14: {spec: "R=10 L=2", pods: "nnnn", waves: []string{"+new×2", "+new×2", "+new×2"}},
		15: {spec: "U=0 S=1", pods: "nnnnn", later: "specified=1", waves: []string{"+new×1", "-new×1"}},
		16: {spec: "U=1", pods: "nnnnn", later: "specified=3", waves: []string{"+new×1 -new×1", "+new×1 -new×1", "+new×1 -new×1"}},
		17: {spec: "P=4", pods: "oonnn"},
	} {
		if i == 0 {
			continue
		}
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			w := newWorld(c.spec, c.pods)
			w.configure(c.later)
			expectEqual(t, w.waves(t), c.waves)
		})
	}
}

func TestLimits(t *testing.T) {
	for spec, want := range map[string][3]int{ // partition, maxUnavailable, maxSurge
		"R=4 P=99%":                   {3, 1, 0},
		"R=1 P=1%":                    {1, 1, 0},
		"R=5 P=8":                     {5, 1, 0},
		"R=4 P=100%":                  {4, 1, 0},
		"R=4 P=101%":                  {4, 1, 0},
		"R=7 S=10%":                   {0, 1, 1},
		"R=7 S=10% paused":            {0, 2, 0},
		"R=100 U=7%":                  {0, 7, 0},
		"R=0 P=50% S=50%":             {0, 0, 0},
		"R=2147483647 U=0 S=9999999%": {0, 0, 2147483647},
	} {
		l := resolveLimits(&newWorld(spec, "").Set.Spec)
		if got := [3]int{l.partition, l.MaxUnavailable, l.MaxSurge}; got != want {
			t.Errorf("%s gives %v, want %v", spec, got, want)
		}
	}
}

func TestWhichPodsAreChosen(t *testing.T) {
	for name, c := range map[string]struct {
		spec, pods string
		verb       string
		want       []string
	}{
		"unavailable pods are updated first":            {"U=3" + inPlace, "OooOoooooo", verbUpdateInPlace, []string{"04", "01", "10"}},
		"a bad revision does not spread over dead pods": {"U=2" + inPlace, "OOOOOOOOOO", verbUpdateInPlace, []string{"10", "09"}},
		"ready pods are safe under minReadySeconds":     {"U=1 minReady=99999" + inPlace, "Ooooo", verbUpdateInPlace, []string{"01"}},
		"scale-in ignores minReadySeconds":              {"R=3 minReady=99999", "nnnnn", verbDelete, []string{"05", "04"}},
		"scale-in takes non-serving pods of any side":   {"R=4 P=2", "oooNNn", verbDelete, []string{"05", "04"}},
		"scale-in keeps a canary":                       {"R=2 P=4", "oooon", verbDelete, []string{"04", "03", "02"}},
		"a broken canary stays while it is wanted":      {"R=3 P=2", "ooooN", verbDelete, []string{"04", "03"}},
		"and goes when it is not":                       {"R=4 P=4", "ooooN", verbDelete, []string{"05"}},
		"a pause drops the surge, not a serving pod":    {"R=2 U=0 S=1 paused", "ooN", verbDelete, []string{"03"}},
	} {
		t.Run(name, func(t *testing.T) { expectEqual(t, affected(newWorld(c.spec, c.pods).plan(), c.verb), c.want) })
	}
}

func TestOnDeleteUpdatesNothing(t *testing.T) {
	for name, args := range map[string][]string{"a change that can go in place": nil, "a change that needs new pods": {"-v"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("OnDelete S=1", "ooo")
			w.new.Template.Spec.Containers[0].Args = args
			expectEqual(t, w.waves(t), nil)
		})
	}
}

func TestScaleInThinsTheMostCrowdedNode(t *testing.T) {
	w := newWorld("R=3", "nnnn")
	w.Pods[0].Spec.NodeName = w.Pods[1].Spec.NodeName
	expectEqual(t, affected(w.plan(), verbDelete), []string{"02"})
}

func TestMetadataChangeNeedsNoBudgetAndNoSurge(t *testing.T) {
	w := newWorld("U=0 S=2 P=1"+inPlace, "ooOo")
	w.new.Template = template("old")
	w.new.Template.Annotations = map[string]string{"a": "b"}
	expectEqual(t, w.waves(t), []string{"update×3"})
}

func TestSurgePodThatReplacesALostOneStays(t *testing.T) {
	w := newWorld("U=0 S=1"+inPlace, "oo")
	expectEqual(t, w.wave(t), "+new×1")
	stand := w.Pods[2]
	w.Pods = w.Pods[1:]
	w.setCondition(stand, corev1.PodReady, true)
	expectEqual(t, w.waves(t), []string{"+new×1", "update×1", "-new×1"})
	if w.Pods[1] != stand || stand.Annotations[v1alpha1.SurgeAnnotation] != "" {
		t.Errorf("the pods are %v", w.Pods)
	}
}

func TestOldSideRevision(t *testing.T) {
	w := newWorld("R=4 P=3", "n")
	middle := w.addRevision("middle")
	expectEqual(t, w.plan().Creations[0].Revision.Name, "web-old")
	w.run(w.create(Creation{Revision: middle}), true)
	expectEqual(t, w.plan().Creations[0].Revision.Name, "web-middle")
	w.run(w.create(Creation{Revision: w.old}), true)
	expectEqual(t, w.plan().Creations[0].Revision.Name, "web-old")
}

func TestRefusedTemplateReachesNoPod(t *testing.T) {
	w := newWorld("R=3 S=1", "oo")
	w.Refusal = "no"
	expectEqual(t, w.waves(t), []string{"+old×1"})
}

func TestTerminatingSetGetsOnlyAStatus(t *testing.T) {
	w := newWorld("R=5", "oO")
	w.Set.DeletionTimestamp = &w.Pods[0].CreationTimestamp
	plan := w.plan()
	expectEqual(t, [3]int{len(plan.Actions), len(plan.Creations), int(plan.Status(Failures{}).Replicas)}, [3]int{0, 0, 2})
}

func TestHugeReplicasPlanABoundedNumber(t *testing.T) {
	expectEqual(t, len(newWorld("R=150000 S=9999999%", "o").plan().Creations), mostCreations)
	expectEqual(t, len(newWorld("S=2147483647 ReCreate", "ooo").plan().Creations), 3)
}

func TestReplicasBeyondTheLimitChangeNothing(t *testing.T) {
	w := newWorld("R=2147483647 S=9999999%", "o")
	w.Refusal = Validate(&w.Set.Spec)
	plan := w.plan()
	status := plan.Status(Failures{})
	expectEqual(t, len(plan.Creations)+len(plan.Actions), 0)
	expectEqual(t, status.Condition(v1alpha1.CloneSetConditionFailedScale).Message, "spec.replicas is 2147483647, and the limit is 150000")
}

func TestReplacementBackoff(t *testing.T) {
	w := newWorld("R=1", "")
	w.create(Creation{Revision: w.new})
	for failures, wantDelay := range []time.Duration{0, 2 * time.Second, 4 * time.Second, 8 * time.Second} {
		w.Pods[0].Status.Phase = corev1.PodFailed
		if wantDelay > 0 {
			plan := w.plan()
			expectEqual(t, [3]int{len(plan.Actions), len(plan.Creations), int(plan.WakeAt.Sub(w.now))}, [3]int{0, 0, int(wantDelay)})
			w.now = plan.WakeAt
		}
		expectEqual(t, w.apply(), []string{"-new", "+new"})
		expectEqual(t, w.Pods[0].Annotations[v1alpha1.FailedPredecessorsAnnotation], fmt.Sprint(failures+1))
	}
	w.now = w.now.Add(time.Hour)
	w.Pods[0].Status.Phase = corev1.PodFailed
	expectEqual(t, w.plan().Creations[0].FailedPredecessors, 1)
}

// Whatever the spec and however slowly pods get ready, the budgets hold and the set arrives.
func TestRandomRolloutsKeepTheBudgets(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		replicas, surge := 1+random.IntN(12), random.IntN(4)
		unavailable, partition := max(random.IntN(4), 1-surge), random.IntN(replicas)
		spec := fmt.Sprintf("U=%d S=%d P=%d %s", unavailable, surge, partition, []string{"ReCreate", inPlace}[random.IntN(2)])
		w := newWorld(spec, strings.Repeat("o", replicas))
		w.configure(fmt.Sprint("specified=", random.IntN(2)))
		for range 200 {
			w.apply()
			ready := 0
			for _, pod := range w.Pods {
				if podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue) {
					ready++
				} else if random.IntN(3) == 0 {
					w.setCondition(pod, corev1.PodReady, true)
				}
			}
			if ready < replicas-unavailable || len(w.Pods) > replicas+surge {
				t.Fatalf("seed %d, R=%d %s: %d of %d pods are ready", seed, replicas, spec, ready, len(w.Pods))
			}
		}
		plan := w.plan()
		if s := plan.Status(Failures{}); int(s.AvailableReplicas) != replicas || int(s.Replicas) != replicas || int(s.UpdatedReplicas) != replicas-partition {
			t.Fatalf("seed %d, R=%d %s: ended as %+v", seed, replicas, spec, s)
		}
	}
}
