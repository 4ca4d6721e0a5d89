package podwriter

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const reasonAbandoned = "AbandonedUpdatePodInPlace"

// Outcome gathers the results of one sync's writes, from many goroutines. The zero value is ready to use.
type Outcome struct {
	mu sync.Mutex
	// succeeded has the names of the pods that each event is to list.
	succeeded         map[event][]string
	failures          rollout.Failures
	failure, conflict error
}

// event is an event's reason, and its message before and after the names of the pods. The zero value is none.
type event struct {
	reason, verb, detail string
}

// eventFor returns the event that announces an action. Routine ones have none.
func eventFor(action rollout.Action) event {
	switch action := action.(type) {
	case rollout.StartUpdate:
		if target := action.Target; target.From == target.Revision {
			return event{"SuccessfulUpdatePodInPlace", "Restarting", " in place for " + target.RestartCause}
		}
		return event{"SuccessfulUpdatePodInPlace", "Updating", " in place to revision " + action.Target.Revision}
	case rollout.AbandonUpdate:
		if action.KeepsRevision {
			return event{reasonAbandoned, "Returning", " to service in mid-update: " + action.Cause}
		}
		return event{reasonAbandoned, "Returning", " to revision " + action.Target.Revision + ": " + action.Cause}
	case rollout.Recreate:
		return event{"SuccessfulUpdatePodReCreate", "Recreating", ": " + action.Cause}
	case rollout.Delete:
		return event{"SuccessfulDelete", "Deleted", ": " + action.Cause}
	default:
		return event{}
	}
}

func (o *Outcome) acted(action rollout.Action, err error) {
	if err == nil {
		o.announce(eventFor(action), action.Subject())
		return
	}
	if apierrors.IsNotFound(err) {
		return
	}
	detail := fmt.Sprintf(" pod %s: %v", action.Subject().Name, err)
	switch action.(type) {
	case rollout.Delete:
		o.FailedToScale(v1alpha1.ReasonFailedDelete, "deleting"+detail, err)
	case rollout.Recreate:
		o.FailedToUpdate(v1alpha1.ReasonFailedUpdatePodReCreate, "recreating"+detail, err)
	default:
		o.FailedToUpdate(v1alpha1.ReasonFailedUpdatePodInPlace, "updating"+detail, err)
	}
}

// Created records a new pod.
func (o *Outcome) Created(pod *corev1.Pod, revision string) {
	o.announce(event{"SuccessfulCreate", "Created", " of revision " + revision}, pod)
}

func (o *Outcome) announce(e event, pod *corev1.Pod) {
	if e == (event{}) {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.succeeded == nil {
		o.succeeded = map[event][]string{}
	}
	o.succeeded[e] = append(o.succeeded[e], pod.Name)
}

// FailedToScale records a pod that could not be added or removed.
func (o *Outcome) FailedToScale(reason, message string, err error) {
	o.failed(&o.failures.Scale, rollout.Failure{Reason: reason, Message: message}, err)
}

// FailedToUpdate records any other write that the status should name.
func (o *Outcome) FailedToUpdate(reason, message string, err error) {
	o.failed(&o.failures.Update, rollout.Failure{Reason: reason, Message: message}, err)
}

// failed records a failure for the status. A conflict is none: the next sync plans on the newer object.
func (o *Outcome) failed(kept *rollout.Failure, next rollout.Failure, err error) {
	o.Keep(err)
	if apierrors.IsConflict(err) {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	keepLeast(kept, next)
	if apierror.Final(err) {
		keepLeast(&o.failures.Definite, next)
	}
}

// keepLeast keeps the message that sorts first, so that the status does not depend on which write ended first.
func keepLeast(kept *rollout.Failure, next rollout.Failure) {
	if kept.Message == "" || next.Message < kept.Message {
		*kept = next
	}
}

// Keep keeps an error, if there is one, for the sync to return.
func (o *Outcome) Keep(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if apierrors.IsConflict(err) {
		o.conflict = err
	} else if o.failure == nil {
		o.failure = err
	}
}

// Failures are for the status. Call it once the writes have ended.
func (o *Outcome) Failures() rollout.Failures { return o.failures }

// Err is for the sync to return. Call it once the writes have ended.
func (o *Outcome) Err() error { return cmp.Or(o.failure, o.conflict) }

// RecordEvents records one event for all the pods that had the same done to them.
func (o *Outcome) RecordEvents(recorder events.Recorder, workload events.Object) {
	for e, names := range o.succeeded {
		slices.Sort(names)
		noun := "pods"
		if len(names) == 1 {
			noun = "pod"
		}
		record := recorder.Normal
		if e.reason == reasonAbandoned {
			record = recorder.Warning
		}
		record(workload, e.reason, fmt.Sprintf("%s %s %s%s", e.verb, noun, apiobject.SampleNames(names), e.detail))
	}
	for _, failure := range []rollout.Failure{o.failures.Scale, o.failures.Update} {
		if failure.Reason != "" {
			recorder.Warning(workload, failure.Reason, failure.Message)
		}
	}
}
