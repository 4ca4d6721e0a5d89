package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

func (c cloneSet) observe(ctx context.Context, o *observer) (*observation, error) {
	observed, err := o.observe(ctx, c.Namespace, labelled(revision.HashLabel), selectedBy(c.Spec.Selector))
	if _, named := policyOf(c); err != nil || !named {
		return observed, err
	}
	observed.states, err = o.loadState(ctx, c)
	if errors.Is(err, errNoRolloutStates) {
		return observed, nil // the set's own condition says so
	}
	return observed, err
}

// snapshot returns the set with the objects that it controls at this moment.
func (c cloneSet) snapshot(observed *observation) preview.Snapshot {
	snapshot := preview.Snapshot{
		Set:       c.CloneSet,
		Revisions: controlledBy[*appsv1.ControllerRevision](c, observed.revisions),
		Pods:      controlledBy[*corev1.Pod](c, observed.pods),
		Pulls:     observed.pullsOf(c),
	}
	if states := controlledBy[*berthv1alpha1.RolloutState](c, observed.states); len(states) > 0 {
		snapshot.State = states[0]
	}
	return snapshot
}

func (c cloneSet) status(observed *observation) (*statusReport, error) {
	encoded, err := json.Marshal(c.Status)
	if err != nil {
		return nil, err
	}
	snapshot := c.snapshot(observed)
	p := c.progress()
	var canary *berthv1alpha1.CanaryStatus
	if state := snapshot.State; state != nil {
		canary = state.Status.Canary
		// The state is written first, and a decision raises no generation. So the set may not show a retry yet.
		if canary != nil && isStaleStop(p, canary) {
			p = progressOfState(&state.Status, c.Generation)
		}
	}
	report := &statusReport{
		Name:     c.Name,
		Replicas: p.Desired,
		Status:   encoded,
		Pods:     preview.Report(snapshot),
		Canary:   canary,
		title:    c.Name,
		progress: p,
		patience: patienceWith(c.CloneSet, p.Reason),
	}
	report.complete, report.deadEnd = c.outcome(p, countPods(snapshot))
	// A request for a restart raises no generation, so the status may not know of it.
	if slices.ContainsFunc(report.Pods, func(pod preview.PodReport) bool { return pod.AwaitsRestart }) {
		report.complete = false
	}
	report.configuration = c.Status.Configuration
	if condition := c.Status.Condition(berthv1alpha1.ConditionConfigurationUnavailable); condition != nil {
		report.configProblem = condition.Message
	}
	if condition := c.Status.Condition(v1alpha1.CloneSetConditionInvalidAnnotation); condition != nil {
		report.annotationProblem = condition.Message
	}
	return report, nil
}

// isStaleStop reports whether a set still says that its steps have stopped, although they have begun again.
func isStaleStop(p progress, canary *berthv1alpha1.CanaryStatus) bool {
	stops := []string{v1alpha1.ReasonRolledBack, berthv1alpha1.ReasonStepFailed, berthv1alpha1.ReasonAborted}
	return slices.Contains(stops, p.Reason) && canary.Phase.InSteps() && !canary.Phase.Stopped()
}

func (c cloneSet) progress() progress {
	p := progress{
		Desired:          ptr.Deref(c.Spec.Replicas, 1),
		Replicas:         c.Status.Replicas,
		Ready:            c.Status.ReadyReplicas,
		UpdatedAvailable: c.Status.UpdatedAvailableReplicas,
	}
	condition := c.Status.Condition(v1alpha1.CloneSetConditionProgressing)
	if condition == nil || c.Status.ObservedGeneration != c.Generation {
		return p.pending()
	}
	p.Reason = condition.Reason
	p.Message = condition.Message
	p.Failed = condition.Status == corev1.ConditionFalse
	return p
}

// patienceWith is how long to bear with a False Progressing condition. A controller that sets Stalled has been
// patient already. An earlier one reports a pod that has waited a second for its node, or one refused write.
func patienceWith(set *v1alpha1.CloneSet, reason string) time.Duration {
	mayPass := reason == v1alpha1.ReasonPodStalled || strings.HasPrefix(reason, "Failed")
	if mayPass && set.Status.Condition(v1alpha1.CloneSetConditionStalled) == nil {
		return preview.Patience(&set.Spec)
	}
	return 0
}

// outcome reports whether the rollout is done, or why it never will be without an edit. It does not rest on the
// reason alone: an earlier controller says ProgressPartitionAvailable beside unready pods, and after a revert.
func (c cloneSet) outcome(p progress, counts podCounts) (complete bool, deadEnd string) {
	available := c.Status.AvailableReplicas >= p.Desired && counts.ready >= p.Desired
	switch p.Reason {
	case v1alpha1.ReasonCloneSetAvailable:
		return available && counts.old == 0, ""
	case v1alpha1.ReasonRevertHeldByPartition:
		return false, c.describeHeldRevert(counts)
	case v1alpha1.ReasonProgressPartitionAvailable:
		if isReverted(&c.Status) {
			return false, c.describeHeldRevert(counts)
		}
		return available, ""
	default:
		return false, ""
	}
}

// isReverted reports whether the set is going to a revision that all its pods have run before.
func isReverted(status *v1alpha1.CloneSetStatus) bool {
	return status.UpdateRevision == status.CurrentRevision || status.UpdateRevision == status.LastAvailableRevision
}

// describeHeldRevert says which pods the partition keeps from a revert. It is "" if they have moved on since the status
// was written.
func (c cloneSet) describeHeldRevert(counts podCounts) string {
	if counts.old == 0 {
		return ""
	}
	revisions := apiobject.SampleNames(sets.List(counts.oldRevisions))
	return fmt.Sprintf("the partition keeps %d pods on the abandoned revision %s; "+
		"lower it, or run kubectl berth undo %s", counts.old, revisions, c.Name)
}

// podCounts are taken from a set's active pods, not from its status.
type podCounts struct {
	ready int32
	// old counts the pods that do not run the update revision, and oldRevisions names what they run.
	old          int32
	oldRevisions sets.Set[string]
}

func countPods(snapshot preview.Snapshot) podCounts {
	counts := podCounts{oldRevisions: sets.New[string]()}
	updated := updateHashes(snapshot)
	for _, pod := range snapshot.Pods {
		if !podstate.Active(pod) {
			continue
		}
		if podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue) {
			counts.ready++
		}
		podRevision := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
		if !updated.Has(revision.Hash(podRevision)) {
			counts.old++
			counts.oldRevisions.Insert(podRevision)
		}
	}
	return counts
}

// updateHashes returns the hashes of the update revision and of all others that hold the same template.
func updateHashes(snapshot preview.Snapshot) sets.Set[string] {
	name := snapshot.Set.Status.UpdateRevision
	hashes := sets.New(revision.Hash(name))
	history := revision.DecodeHistory(snapshot.Revisions)
	update := history.Named(name)
	if update == nil || update.Template == nil {
		return hashes
	}
	for _, other := range history {
		if other.Holds(update.Template) {
			hashes.Insert(revision.Hash(other.Name))
		}
	}
	return hashes
}
