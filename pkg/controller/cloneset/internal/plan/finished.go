package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	longestReplacementDelay = 5 * time.Minute
	// A pod that lasted this long starts a new count of failures.
	failureMemory = 10 * time.Minute
)

// clearFinished deletes evicted and other finished pods. One that itself replaced a failed
// pod stays, as the record of that, until its backoff ends; meanwhile its place stays
// empty. It returns the failure counts for this pass's replacements, and how many wait.
func (p *planner) clearFinished(missing int) (predecessors []int, waiting int) {
	slices.SortFunc(p.finished, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range p.finished {
		// Its hook's controller must be told, or a finalizer would keep the pod for good.
		if holds(p.hooks.PreDelete, pod) {
			if stateOf(pod) != v1alpha1.LifecycleStatePreparingDelete {
				p.plan.Actions = append(p.plan.Actions, Action{Verb: Maintain, Pod: pod, Upkeep: p.upkeep(pod, v1alpha1.LifecycleStatePreparingDelete)})
			}
			continue
		}
		failures, _ := strconv.Atoi(pod.Annotations[v1alpha1.FailedPredecessorsAnnotation])
		if failures = min(max(failures, 0), 30); p.now.Sub(pod.CreationTimestamp.Time) > failureMemory {
			failures = 0
		}
		replaceAt := pod.CreationTimestamp.Add(min(time.Second<<failures, longestReplacementDelay))
		if failures > 0 && p.now.Before(replaceAt) && waiting < missing {
			waiting++
			p.wakeAt(replaceAt)
			p.plan.conditions.backingOff = fmt.Sprintf("pod %s %s; after %d failures in a row it is replaced at %s",
				pod.Name, describeEnd(pod), failures+1, replaceAt.UTC().Format(time.RFC3339))
			continue
		}
		predecessors = append(predecessors, failures+1)
		p.plan.Actions = append(p.plan.Actions, Action{
			Verb: Delete, Pod: pod, Cause: "it " + describeEnd(pod), ClaimMark: p.markClaims(pod, p.defaultFate(), failures+1),
		})
	}
	return predecessors, waiting
}

func describeEnd(pod *corev1.Pod) string {
	return withDetail("ended as "+string(pod.Status.Phase), pod.Status.Reason, pod.Status.Message)
}
