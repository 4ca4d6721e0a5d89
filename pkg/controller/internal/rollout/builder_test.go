package rollout_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

func TestBuilderRefusesASecondActionOnAPod(t *testing.T) {
	b, pods := newWorld(2, availablePods(2)...).newBuilder()
	b.Do(rollout.StartUpdate{Pod: pods[0].Pod})
	b.Do(rollout.Delete{Pod: pods[0].Pod})

	expectEqual(t, actionsOf(b), byPod{"db-0": "StartUpdate"})
	expectEqual(t, b.MayTake(pods[0]), false)
	expectEqual(t, b.MayTake(pods[1]), true)
	if undecided := b.Undecided(pods); !slices.Equal(undecided, pods[1:]) {
		t.Errorf("%d pods are undecided, and only db-1 should be", len(undecided))
	}
}

// Each case offers its pods in order, and removes those that the budget allows.
func TestBudget(t *testing.T) {
	for name, c := range map[string]struct {
		maxUnavailable int
		pods           []podEdit
		want           []string
	}{
		"maxUnavailable pods may go": {
			maxUnavailable: 2,
			pods:           availablePods(4),
			want:           []string{"db-0", "db-1"},
		},
		"a pod that is down uses up a share, and costs nothing to take": {
			maxUnavailable: 2,
			pods:           []podEdit{down, available, available, down},
			want:           []string{"db-0", "db-3"},
		},
		"to take a pod that is down leaves the budget as it was": {
			maxUnavailable: 2,
			pods:           []podEdit{down, available, available},
			want:           []string{"db-0", "db-1"},
		},
		"a pod within minReadySeconds does not cover for an available one": {
			maxUnavailable: 1,
			pods:           []podEdit{available, available, justReady},
			want:           []string{"db-2"},
		},
		"each available pod that goes needs another to cover for it": {
			maxUnavailable: 2,
			pods:           []podEdit{available, available, justReady},
			want:           []string{"db-0", "db-2"},
		},
		"a pod within minReadySeconds does not use up an available one's share": {
			maxUnavailable: 2,
			pods:           []podEdit{justReady, available, available},
			want:           []string{"db-0", "db-1"},
		},
		"pods within minReadySeconds serve, and so are protected": {
			maxUnavailable: 1,
			pods:           []podEdit{justReady, justReady, justReady},
			want:           []string{"db-0"},
		},
		"a pod in its update hook has its share already": {
			maxUnavailable: 1,
			pods:           []podEdit{available, justReady, inHook},
			want:           []string{"db-2"},
		},
		"a pod in its update hook loses its share to a pod that has failed since": {
			maxUnavailable: 1,
			pods:           []podEdit{inHook, available, available, down},
			want:           []string{"db-3"},
		},
		"two pods in their update hooks cannot both use one share": {
			maxUnavailable: 1,
			pods:           []podEdit{inHook, inHook, available},
			want:           []string{"db-0"},
		},
		"a pod that is updated in service has its share already": {
			maxUnavailable: 1,
			pods:           []podEdit{available, available, updatingInService},
			want:           []string{"db-2"},
		},
		"a pod that is updated in service loses its share to a pod that has failed since": {
			maxUnavailable: 1,
			pods:           []podEdit{updatingInService, available, down},
			want:           []string{"db-2"},
		},
		"a pod in its preDelete hook covers for no other": {
			maxUnavailable: 1,
			pods:           []podEdit{justReady, available, leaving},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, pods := newWorld(c.maxUnavailable, c.pods...).newBuilder()
			var taken []string
			for _, pod := range pods {
				if b.MayTake(pod) {
					b.Remove(pod, rollout.Delete{Pod: pod.Pod})
					taken = append(taken, pod.Name)
				}
			}
			expectEqual(t, taken, c.want)
		})
	}
}

func TestBuilderWakesWhenTheFirstWaitEnds(t *testing.T) {
	b, pods := newWorld(1, availablePods(3)...).newBuilder()
	b.Wait(pods[0], rollout.Wait{Reason: rollout.WaitForBudget})
	expectEqual(t, b.WakeAt(), time.Time{})

	b.Wait(pods[1], rollout.Wait{Reason: rollout.WaitForUpdate, Until: now.Add(time.Second)})
	b.Wait(pods[2], rollout.Wait{Reason: rollout.WaitForImage, Until: now.Add(time.Minute)})
	expectEqual(t, b.WakeAt(), now.Add(time.Second))
	expectEqual(t, waitsOf(b), byPod{"db-0": "Budget", "db-1": "Update", "db-2": "Image"})
}

func TestWhichWaitsKeepAPodInItsHook(t *testing.T) {
	for name, c := range map[string]struct {
		pod  podEdit
		wait rollout.Wait
		want bool
	}{
		"one after which the pod restarts": {pod: inHook, wait: rollout.Wait{KeepsHook: true}, want: true},
		"no other wait":                    {pod: inHook},
		"none if the pod is not in a hook": {pod: available, wait: rollout.Wait{KeepsHook: true}},
	} {
		t.Run(name, func(t *testing.T) {
			b, pods := newWorld(1, c.pod).newBuilder()
			b.Wait(pods[0], c.wait)
			expectEqual(t, b.StaysInHook(pods[0]), c.want)
		})
	}
}
