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

	// annotations go with the restart, and record it.
	annotations map[string]*string
	// readsFiles says that the kubelet must renew the pod's volumes first.
	readsFiles bool
}

// AwaitsRestart reports whether the pod has stale configuration, or a request for a restart.
func (p *Pod) AwaitsRestart() bool { return p.StaleBy != podconfig.Object{} || p.Owed != nil }

// findOwed sets the facts of a pod that do not follow from its revision.
func (w *Workload) findOwed(pod *Pod) {
	if !hasTemplate(pod.Revision) {
		return
	}
	owed := &OwedRestart{annotations: map[string]*string{}}
	if w.Configuration != nil {
		w.Configuration.judge(pod, owed)
	}
	addRequest(owed, pod)

	// The restart that is parked on a pod has its record parked with it. What remains shows once that is applied.
	unsettled := pod.Progress.Phase == inplace.PhaseDraining || pod.Progress.Abandoned
	if owed.Cause != "" && !unsettled {
		pod.Owed = owed
	}
}

func addRequest(owed *OwedRestart, pod *Pod) {
	request := podstate.RestartRequestOf(pod.Pod)
	if request == nil {
		return
	}
	owed.Cause = cmp.Or(owed.Cause, "the restart that was requested")
	owed.annotations[berthv1alpha1.RestartRequestAnnotation] = nil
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
func (c *Configuration) judge(pod *Pod, owed *OwedRestart) {
	uses := c.uses[pod.Revision.Template]
	if _, changedAt := c.lastChange(pod.Revision.Template); changedAt.IsZero() {
		return
	}
	restarts := podconfig.RestartsOf(pod.Pod)
	for _, use := range uses {
		c.judgeUse(pod, use, restarts, owed)
	}
	for _, name := range owed.Containers {
		// Whichever source has changed, the next instance reads all that the container uses.
		asOf := c.now
		readsFile := func(use podconfig.Use) bool { return use.Container == name && use.AsFile }
		if slices.ContainsFunc(uses, readsFile) && !c.isPreview {
			asOf = podconfig.RefreshedAt(pod.Pod)
			owed.readsFiles = true
		}
		restarts = restarts.With(pod.Pod, name, asOf)
		owed.annotations[berthv1alpha1.ConfigRestartsAnnotation] = new(restarts.Annotation())
	}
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
	if change.since.IsZero() || (!othersAreStale && unavailableSince(p).Sub(change.since) > soonAfter) {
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
