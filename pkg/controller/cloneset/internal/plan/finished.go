package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

var replacementBackoff = timing.Backoff{First: time.Second, Longest: 5 * time.Minute}

const (
	// A pod that lasted this long starts a new count of failures.
	failureMemory = 10 * time.Minute
	mostFailures  = 30
)

// deleteFinished deletes evicted and other finished pods. One that itself replaced a failed pod stays, as the
// record of that, until its backoff ends; meanwhile its place stays empty.
//
// It returns the failure counts for this plan's replacements, and how many of the missing pods wait.
func deleteFinished(b *rollout.Builder, set *set, finished []*corev1.Pod, missing int) (counts []int, waiting int) {
	byName := func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) }
	for _, pod := range slices.SortedFunc(slices.Values(finished), byName) {
		if lifecycle.Holds(set.hooks.PreDelete, pod) {
			tellPreDeleteHook(b, set, pod)
			continue
		}
		failures := failuresInARow(pod, set.now)
		replaceAt := pod.CreationTimestamp.Add(replacementBackoff.Doubled(failures - 1))
		if failures > 1 && set.now.Before(replaceAt) && waiting < missing {
			waiting++
			message := fmt.Sprintf("pod %s %s; after %d failures in a row it is replaced at %s",
				pod.Name, describeEnd(pod), failures, replaceAt.UTC().Format(time.RFC3339))
			b.Record(rollout.Wait{Pod: pod, Reason: waitForBackoff, Message: message, Until: replaceAt})
			continue
		}
		counts = append(counts, failures)
		b.Do(rollout.Delete{Pod: pod, Cause: "it " + describeEnd(pod)})
	}
	return counts, waiting
}

// tellPreDeleteHook keeps a finalizer from holding a finished pod for good.
func tellPreDeleteHook(b *rollout.Builder, set *set, pod *corev1.Pod) {
	const state = v1alpha1.LifecycleStatePreparingDelete
	if lifecycle.StateOf(pod) != state {
		b.Do(Maintain{Pod: pod, Upkeep: upkeepToEnter(set.hooks, pod, state)})
	}
}

// failuresInARow counts a finished pod, and the ones that failed in its place before it.
func failuresInARow(pod *corev1.Pod, now time.Time) int {
	if now.Sub(pod.CreationTimestamp.Time) > failureMemory {
		return 1
	}
	predecessors, _ := strconv.Atoi(pod.Annotations[v1alpha1.FailedPredecessorsAnnotation]) // or none
	return min(max(predecessors, 0), mostFailures) + 1
}

func describeEnd(pod *corev1.Pod) string {
	return rollout.WithDetail("ended as "+string(pod.Status.Phase), pod.Status.Reason, pod.Status.Message)
}
