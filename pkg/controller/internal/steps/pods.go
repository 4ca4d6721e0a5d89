package steps

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

func (c *Canary) hasRevision(pod *rollout.Pod) bool {
	return pod.Revision != nil && pod.Revision == c.w.Revisions.Template
}

// isCanary reports whether the pod has what the run rolls out, or is on its way there.
func (c *Canary) isCanary(pod *rollout.Pod) bool { return c.hasRevision(pod) && pod.HasConfiguration() }

func (c *Canary) allAreCanaries() bool {
	return c.w.Pods.Count(c.isCanary) == len(c.w.Pods) && len(c.w.Pods) >= c.w.Replicas
}

// countAvailable counts a pod at a step only once a restart of it would be noticed.
func (c *Canary) countAvailable(run *record) int {
	return c.w.Pods.Count(func(pod *rollout.Pod) bool {
		if !c.isCanary(pod) || pod.IsUnavailable() {
			return false
		}
		return run.PastSteps() || baselineOf(pod, run).wasReady()
	})
}

// baseline is what a canary pod's CanaryAnnotation holds. The zero value is none.
type baseline struct {
	Run      string `json:"run"`
	Restarts int32  `json:"restarts"`
	// ReadyAt is when the pod was first seen ready. It is zero if the baseline is that of a pod which fails to start.
	ReadyAt time.Time `json:"readyAt,omitzero"`
}

func (b baseline) wasReady() bool { return !b.ReadyAt.IsZero() }

func baselineOf(pod *rollout.Pod, run *record) (b baseline) {
	err := json.Unmarshal([]byte(pod.Annotations[berthv1alpha1.CanaryAnnotation]), &b)
	if err != nil || b.Run != run.Run {
		return baseline{}
	}
	return b
}

// failureOfPods is the check that every policy has. It names the first canary pod that fails it, or returns "".
func (c *Canary) failureOfPods(run *record) string {
	canaries := c.w.Pods.Filter(c.isCanary)
	pod := canaries.FirstByName(func(pod *rollout.Pod) bool { return c.failureOf(pod, run) != "" })
	if pod != nil {
		return "pod " + pod.Name + " " + c.failureOf(pod, run)
	}
	for _, pod := range canaries.Filter((*rollout.Pod).IsUnavailable) {
		c.alarm.At(c.endOfPatience(pod, run))
	}
	return ""
}

func (c *Canary) failureOf(pod *rollout.Pod, run *record) string {
	b := baselineOf(pod, run)
	restarts := int(podstate.Restarts(pod.Pod) - b.Restarts)
	// The update itself may still restart each container once after such a baseline.
	crashLoop := b.Run != "" && restarts > len(podstate.LongRunning(&pod.Spec))
	switch {
	case b.wasReady() && restarts > 0:
		return rollout.WithDetail("has restarted", lastExit(pod))
	case b.wasReady() && podstate.Is(pod.Pod, corev1.ContainersReady, corev1.ConditionFalse):
		return rollout.WithDetail("is no longer ready", podstate.Condition(pod.Pod, corev1.ContainersReady).Message,
			lastExitIfDown(pod))
	case crashLoop && !pod.IsReady():
		return rollout.WithDetail("keeps crashing", lastExit(pod))
	case pod.IsUnavailable() && !c.w.Now.Before(c.endOfPatience(pod, run)):
		return rollout.WithDetail("has not become available in "+c.w.Patience.String(),
			cmp.Or(rollout.Fault(pod.Pod), rollout.Delay(pod)))
	default:
		return ""
	}
}

func (c *Canary) endOfPatience(pod *rollout.Pod, run *record) time.Time {
	since := slices.MaxFunc([]time.Time{rollout.UnavailableSince(pod), run.StartedAt.Time}, time.Time.Compare)
	return since.Add(c.w.Patience + time.Second) // since was rounded down
}

// lastExit describes the end of whichever container ended last, or returns "".
func lastExit(pod *rollout.Pod) (description string) {
	var latest time.Time
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		exit := podstate.LastExit(&status)
		if exit != nil && !exit.FinishedAt.Time.Before(latest) {
			latest = exit.FinishedAt.Time
			description = fmt.Sprintf("container %s exited with code %d", status.Name, exit.ExitCode)
		}
	}
	return description
}

// lastExitIfDown leaves out an exit that the container has recovered from, such as that for its update.
func lastExitIfDown(pod *rollout.Pod) string {
	isDown := func(status corev1.ContainerStatus) bool { return status.State.Running == nil }
	if !slices.ContainsFunc(pod.Status.ContainerStatuses, isDown) {
		return ""
	}
	return lastExit(pod)
}

// tracks has all pods stable once the steps are over, so that a Service for the stable ones does not run empty.
func (c *Canary) tracks() rollout.Tracks {
	if !c.w.Options.NamesPolicy || c.next == nil || c.templateSetsTrack() {
		return rollout.Tracks{}
	}
	run := c.next
	// The labels stand in for a record that is lost, so the end of the steps shows in them only once it is stored.
	if inSteps(c.stored) && !c.stored.PastSteps() {
		run = c.stored
	}
	tracks := rollout.Tracks{Labelled: true}
	if run.Phase == berthv1alpha1.CanaryIdle || run.Phase.Stopped() || (inSteps(run) && !run.PastSteps()) {
		tracks.Stable = run.StableRevision
		tracks.ByConfiguration = inSteps(run) && !changesRevision(run)
	}
	return tracks
}

// templateSetsTrack reports whether the label is the user's own. The selector may rest on it.
func (c *Canary) templateSetsTrack() bool {
	_, found := c.w.Template.Labels[berthv1alpha1.TrackLabel]
	return found
}

// MarkPods brings the label and the baseline up to date, on those of the pods that have no other action.
func (c *Canary) MarkPods(b *rollout.Builder, pods rollout.Pods) {
	if c.undecided {
		return
	}
	tracks := c.tracks()
	for _, pod := range pods {
		present := rollout.Mark{
			Pod:    pod.Pod,
			Track:  pod.Labels[berthv1alpha1.TrackLabel],
			Canary: pod.Annotations[berthv1alpha1.CanaryAnnotation],
		}
		wanted := present
		wanted.Canary = c.annotationFor(pod, present.Canary)
		if pod.Progress.Phase != inplace.PhaseDraining && !c.templateSetsTrack() {
			wanted.Track = tracks.Of(pod)
		}
		if wanted != present {
			b.Do(wanted)
		}
	}
}

func (c *Canary) annotationFor(pod *rollout.Pod, present string) string {
	if !c.Unfinished() || !c.isCanary(pod) {
		return ""
	}
	if c.stored == nil || c.next.Phase.Stopped() {
		return present
	}
	b := baselineOf(pod, c.stored)
	next := baseline{Run: c.stored.Run, Restarts: podstate.Restarts(pod.Pod)}
	failsToStart := b.Run == "" && rollout.ContainerFault(pod.Pod) != ""
	switch {
	case pod.IsReady() && !b.wasReady():
		next.ReadyAt = c.w.Now.UTC().Truncate(time.Second)
	case !failsToStart:
		return present
	}
	text, _ := json.Marshal(next) // it has no value that JSON lacks
	return string(text)
}
