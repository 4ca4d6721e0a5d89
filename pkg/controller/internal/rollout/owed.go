package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/internal/pod/podstate"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// OwedRestart is a restart that a pod needs whatever its revision: for new configuration, or on a user's request.
type OwedRestart struct {
	// Cause is a noun phrase, such as "the change of ConfigMap web".
	Cause      string
	Containers []string
	// NewPod says why no restart in place will do, or is empty.
	NewPod string

	// requested says that a user has asked for it.
	requested bool
}

// configurationRecord is what a restart notes on the pod, so that the new instances count as current.
type configurationRecord struct {
	// asOf has, for each container that needs the note, the time as of which its next instance reads.
	asOf map[string]time.Time
	// readsFiles says that the kubelet must renew the pod's volumes first.
	readsFiles bool
}

// AwaitsRestart reports whether the pod has stale configuration, or a request for a restart.
func (p *Pod) AwaitsRestart() bool { return p.StaleBy != podconfig.Object{} || p.Owed != nil }

// HasConfiguration reports whether the pod has the present configuration, or is restarting and so gets it.
func (p *Pod) HasConfiguration() bool { return p.StaleBy == podconfig.Object{} || p.Updating() }

// findOwed sets the facts of a pod that do not follow from its revision.
func (w *Workload) findOwed(pod *Pod) {
	mayOwe := w.Configuration != nil || pod.Annotations[berthv1alpha1.RestartRequestAnnotation] != ""
	if !mayOwe || !hasTemplate(pod.Revision) {
		return
	}
	owed := &OwedRestart{}
	var record configurationRecord
	if w.Configuration != nil {
		record = w.Configuration.judge(pod, owed)
	}
	addRequest(owed, pod)

	// The restart that is parked on a pod has its record parked with it. What remains shows once that is applied.
	if pod.Progress.Phase == inplace.PhaseDraining || pod.Progress.Abandoned {
		return
	}
	pod.record = record
	if owed.Cause != "" {
		pod.Owed = owed
	}
}

func addRequest(owed *OwedRestart, pod *Pod) {
	request := podstate.RestartRequestOf(pod.Pod)
	if request == nil {
		return
	}
	owed.Cause = cmp.Or(owed.Cause, "the restart that was requested")
	owed.requested = true
	if request.Recreate {
		owed.NewPod = "a new pod was requested"
	}
	containers := request.Containers
	if len(containers) == 0 {
		containers = ContainerNames(&pod.Revision.Template.Spec)
	}
	owed.Containers = append(owed.Containers, containers...)
}

// judge compares what each container may have read with the present content.
func (c *Configuration) judge(pod *Pod, owed *OwedRestart) configurationRecord {
	if _, changedAt := c.lastChange(pod.Revision.Template); changedAt.IsZero() {
		return configurationRecord{}
	}
	restarts := podconfig.RestartsOf(pod.Pod)
	var doubted []string
	for _, use := range c.uses[pod.Revision.Template] {
		c.judgeUse(pod, use, restarts, owed)
		// An edit was reverted a minute ago, and this container has had the good content all along. If a new image
		// restarted it now, nothing would show that it had not read the edit, and it would be restarted once more.
		next := restarts.NextSpan(pod.Pod, use.Container, c.now)
		if !pod.Updating() && !use.RunsOnce && len(c.timelineOf(use).Others(next)) > 0 {
			doubted = append(doubted, use.Container)
		}
	}
	return c.recordFor(pod, slices.Concat(owed.Containers, doubted))
}

func (c *Configuration) recordFor(pod *Pod, containers []string) configurationRecord {
	record := configurationRecord{asOf: map[string]time.Time{}}
	for _, name := range containers {
		// Whichever source has changed, the next instance reads all that the container uses.
		record.asOf[name] = c.now
		readsFile := func(use podconfig.Use) bool { return use.Container == name && use.AsFile }
		if slices.ContainsFunc(c.uses[pod.Revision.Template], readsFile) && !c.isPreview {
			record.asOf[name] = podconfig.RefreshedAt(pod.Pod)
			record.readsFiles = true
		}
	}
	return record
}

func (c *Configuration) judgeUse(pod *Pod, use podconfig.Use, restarts podconfig.Restarts, owed *OwedRestart) {
	timeline := c.timelineOf(use)
	span, started := restarts.SpanOf(pod.Pod, use.Container)
	if !started {
		return
	}
	if timeline.ChangedBy(span) && timeline.ChangedAt().After(pod.newConfiguration.since) {
		pod.newConfiguration = newConfiguration{use, timeline.ChangedAt()}
	}
	others := timeline.Others(span)
	if len(others) == 0 {
		return
	}
	pod.StaleBy = cmp.Or(pod.StaleBy, use.Object)

	next, awaited := restarts.Awaited(pod.Pod, use.Container)
	isImmutable := func(v berthv1alpha1.ConfigurationVersion) bool { return v.Immutable }
	switch {
	case slices.ContainsFunc(others, isImmutable):
		pod.stuckWith = use.Object
		return
	case awaited && pod.Updating() && len(timeline.Others(next)) == 0:
		return // the restart that is under way gives the content
	case use.RunsOnce:
		owed.NewPod = fmt.Sprintf("the init container %s reads %s, and runs only in a new pod",
			use.Container, use.Object)
	case !slices.Contains(owed.Containers, use.Container):
		owed.Containers = append(owed.Containers, use.Container)
	}
	owed.Cause = cmp.Or(owed.Cause, "the change of "+use.Object.String())
}

// newConfiguration is the latest change after which one of a pod's containers has started. The zero value is none.
type newConfiguration struct {
	podconfig.Use
	since time.Time
}

// suspicion ends the message about an unavailable pod, if new configuration is a likely cause.
func (p *Pod) suspicion(othersAreStale bool) string {
	const soonAfter = 10 * time.Minute
	change := p.newConfiguration
	if change.since.IsZero() || (!othersAreStale && UnavailableSince(p).Sub(change.since) > soonAfter) {
		return ""
	}
	status := podstate.ContainerStatus(p.Pod, change.Container)
	for _, state := range []corev1.ContainerState{status.State, status.LastTerminationState} {
		exit := state.Terminated
		if exit != nil && exit.ExitCode != 0 && !exit.StartedAt.Time.Before(change.since) {
			return fmt.Sprintf("; since %s changed, container %s has exited with code %d",
				change.Object, change.Container, exit.ExitCode)
		}
	}
	return fmt.Sprintf("; container %s has started since %s changed", change.Container, change.Object)
}
