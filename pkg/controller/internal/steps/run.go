package steps

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// chooseRun returns the stored run if it is still the workload's, else a new one, or an idle record if none is needed.
func (c *Canary) chooseRun(stored *record) (run record, decided bool) {
	w := &c.w
	if w.Revisions.Template == nil {
		return record{}, false
	}
	if c.continues(stored) {
		return c.withTrueStable(*stored.DeepCopy()), true
	}
	idle := record{
		Policy:              w.Options.Policy,
		Phase:               berthv1alpha1.CanaryIdle,
		StableRevision:      w.Revisions.Template.Name,
		StableConfiguration: w.Configuration.Digest(),
	}
	if c.isBeingCreated(stored) {
		return idle, w.Replicas == 0 || !w.MayLackPods
	}
	if w.Replicas == 0 {
		// The template becomes stable only once the pods are gone, since the workload may yet be scaled up beside them.
		idle.StableRevision = c.stableRevision(stored)
		return idle, true
	}

	stable := record{StableRevision: c.stableRevision(stored)}
	if stored != nil {
		stable.StableConfiguration = stored.StableConfiguration
	}
	newConfiguration := w.Pods.Any(isStale) && idle.StableConfiguration != stable.StableConfiguration
	if stable.StableRevision == idle.StableRevision && !newConfiguration {
		return idle, true
	}
	return c.newRun(stable), true
}

func (c *Canary) continues(stored *record) bool {
	if stored == nil || stored.Run == "" || stored.Policy != c.w.Options.Policy {
		return false
	}
	if c.w.Revisions.History.Named(stored.Revision) != c.w.Revisions.Template {
		return false
	}
	// A revision that has failed must not become stable by a night at zero replicas.
	if c.w.Replicas == 0 {
		return stored.Phase.Stopped()
	}
	// New configuration may be the cure for a failure, but does not overrule a user.
	abortedTemplate := stored.Phase == berthv1alpha1.CanaryAborted && changesRevision(stored)
	return abortedTemplate || stored.Configuration == c.w.Configuration.Digest()
}

// withTrueStable corrects a run that began while a Deployment had no active ReplicaSet to show what is stable.
func (c *Canary) withTrueStable(run record) record {
	stable := c.w.Revisions.Stable
	isKnown := c.w.MakesStablePods && stable != nil && stable != c.w.Revisions.Template
	if isKnown && run.Phase.InSteps() && changesRevision(&run) {
		run.StableRevision = stable.Name
	}
	return run
}

// isBeingCreated reports whether no pod runs anything older than the workload, and none was last known to.
func (c *Canary) isBeingCreated(stored *record) bool {
	hadPods := c.w.HadPods
	if stored != nil {
		hadPods = c.snapshot.State.Status.Replicas > 0
	}
	if hadPods {
		return false
	}
	return !slices.Concat(c.w.Pods, c.w.Leaving).Any(func(pod *rollout.Pod) bool {
		return !c.hasRevision(pod) || isStale(pod) || onTrack(berthv1alpha1.TrackCanary)(pod) || isLeavingStable(pod)
	})
}

// isLeavingStable reports whether a draining pod has its next revision's label, and still the stable track.
func isLeavingStable(pod *rollout.Pod) bool {
	changes := pod.Progress.From != "" && pod.Progress.From != pod.RevisionName()
	return pod.Progress.Phase == inplace.PhaseDraining && changes && onTrack(berthv1alpha1.TrackStable)(pod)
}

func onTrack(track string) func(*rollout.Pod) bool {
	return func(pod *rollout.Pod) bool { return pod.Labels[berthv1alpha1.TrackLabel] == track }
}

func isStale(pod *rollout.Pod) bool { return pod.StaleBy.Name != "" }

// stableRevision names the revision that a new run would come from. It is the template's after a revert.
func (c *Canary) stableRevision(stored *record) string {
	revisions := c.w.Revisions
	switch {
	case revisions.LastAvailable == revisions.Template:
		return revisions.Template.Name
	case c.w.MakesStablePods && revisions.Stable != nil:
		return revisions.Stable.Name
	case stored != nil && c.neverTookOver(stored):
		return cmp.Or(revisions.LastAvailable, revisions.Stable).Name
	case stored != nil:
		return stored.StableRevision
	}

	// The policy is new to the workload, or the record is lost.
	labelled := c.labelledStable()
	// A step may have all the pods, or have lost them, and has still to be passed.
	mayBeInStep := len(c.w.Pods) == 0 || c.w.Pods.Any(onTrack(berthv1alpha1.TrackCanary))
	if labelled == "" && mayBeInStep {
		return c.lastPassed().Name
	}
	if labelled == "" && revisions.Stable != nil {
		return revisions.Stable.Name
	}
	old := c.w.Pods.Filter(func(pod *rollout.Pod) bool { return !c.hasRevision(pod) })
	return cmp.Or(labelled, rollout.Commonest(countByRevision(old)), revisions.Template.Name)
}

// lastPassed returns the last revision that was available or, if none ever was, the first. That needed no steps.
func (c *Canary) lastPassed() *revision.Revision {
	revisions := c.w.Revisions
	byAge := func(a, b *revision.Revision) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	first := slices.MinFunc(append(slices.Clone(revisions.History), revisions.Template), byAge)
	return cmp.Or(revisions.LastAvailable, first)
}

// labelledStable names the revision that the pods' labels show to be stable, or returns "".
func (c *Canary) labelledStable() string {
	revisions := c.w.Revisions
	pods := c.w.Pods
	if len(pods) == 0 {
		pods = c.w.Leaving
	}
	counts := countByRevision(pods.Filter(onTrack(berthv1alpha1.TrackStable)))
	name := rollout.Commonest(counts)
	// Past the last step all pods have the label, also those of a revision that was superseded.
	if len(counts) > 1 && name != revisions.Template.Name && revisions.Stable != nil {
		return revisions.Stable.Name
	}
	return name
}

// neverTookOver reports whether a revision became stable while there were no pods, and the new pods then got an
// earlier one in its place, as when the API server refuses it.
func (c *Canary) neverTookOver(stored *record) bool {
	earlier := cmp.Or(c.w.Revisions.LastAvailable, c.w.Revisions.Stable)
	if stored.Phase != berthv1alpha1.CanaryIdle || earlier == nil {
		return false
	}
	pods := countByRevision(c.w.Pods)
	return pods[earlier.Name] > 0 && pods[stored.StableRevision] == 0
}

// countByRevision counts a pod that is leaving the stable revision as still on it.
func countByRevision(pods rollout.Pods) map[string]int {
	counts := map[string]int{}
	for _, pod := range pods {
		name := cmp.Or(pod.RevisionName(), "unknown")
		if isLeavingStable(pod) {
			name = pod.Progress.From
		}
		counts[name]++
	}
	return counts
}

// newRun begins the steps, against the stable revision and configuration of an earlier record.
func (c *Canary) newRun(earlier record) record {
	// No two records are stored over the same version of the state, so no decision on another run fits this one.
	version := ""
	if state := c.snapshot.State; state != nil {
		version = string(state.UID) + state.ResourceVersion
	}
	run := record{
		Policy:              c.w.Options.Policy,
		StableRevision:      earlier.StableRevision,
		StableConfiguration: earlier.StableConfiguration,
		Run:                 digestOf(version, c.w.Revisions.Template.Name),
		Revision:            c.w.Revisions.Template.Name,
		Configuration:       c.w.Configuration.Digest(),
		InheritedPods:       int32(c.w.Pods.Count(c.hasRevision)),
	}
	return c.atNextStep(run)
}

// atNextStep returns the run at the start of its next step.
func (c *Canary) atNextStep(run record) record {
	run.Phase = berthv1alpha1.CanaryUpdating
	run.Cause = ""
	run.Step++
	run.StartedAt = new(apiobject.Timestamp(c.w.Now))
	run.StartReplicas = int32(c.w.Replicas)
	run.ReachedAt = nil
	return run
}
