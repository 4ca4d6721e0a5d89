package cloneset

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/admission"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const reasonAbandoned = "AbandonedUpdatePodInPlace"

// outcome gathers the results of one sync's writes, from many goroutines.
type outcome struct {
	mu sync.Mutex
	// succeeded has the names of the pods that each event is to list.
	succeeded map[event][]string
	failures  plan.Failures
	// unusedIDs are those of the pods that could not be created.
	unusedIDs []string
	// invalid is a creation that pod validation refused.
	invalid *refusedCreation

	failure, conflict error
}

// event is an event's reason, and its message before and after the names of the pods. The zero value is none.
type event struct {
	reason, verb, detail string
}

type refusedCreation struct {
	revision *revision.Revision
	pod      *corev1.Pod
	err      error
}

// eventFor returns the event that announces an action. Routine ones have none.
func eventFor(action rollout.Action) event {
	switch action := action.(type) {
	case rollout.StartUpdate:
		return event{"SuccessfulUpdatePodInPlace", "Updating", " in place to revision " + action.Target.Revision}
	case rollout.AbandonUpdate:
		if action.Target.Revision == action.Pod.Labels[appsv1.ControllerRevisionHashLabelKey] {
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

func (o *outcome) acted(action rollout.Action, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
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
		o.failed(&o.failures.Scale, v1alpha1.ReasonFailedDelete, "deleting"+detail, err)
	case rollout.Recreate:
		o.failed(&o.failures.Update, v1alpha1.ReasonFailedUpdatePodReCreate, "recreating"+detail, err)
	default:
		o.failed(&o.failures.Update, v1alpha1.ReasonFailedUpdatePodInPlace, "updating"+detail, err)
	}
}

func (o *outcome) created(creation plan.Creation, pod *corev1.Pod, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.announce(event{"SuccessfulCreate", "Created", " of revision " + creation.Revision.Name}, pod)
		return
	}
	o.unusedIDs = append(o.unusedIDs, pod.Labels[v1alpha1.InstanceIDLabel])
	if apierror.FailsValidation(err) {
		o.invalid = &refusedCreation{creation.Revision, pod, err}
	}
	message := "creating a pod: " + admission.WithoutPodName(pod, err)
	o.failed(&o.failures.Scale, v1alpha1.ReasonFailedCreate, message, err)
}

// notCreated records why no creation was tried.
func (o *outcome) notCreated(err error) {
	o.failed(&o.failures.Scale, v1alpha1.ReasonFailedCreate, "creating a pod: "+err.Error(), err)
}

func (o *outcome) changedClaim(claim *corev1.PersistentVolumeClaim, attempt string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if apierror.IgnoreNotFound(err) != nil {
		message := fmt.Sprintf("%s claim %s: %v", attempt, claim.Name, err)
		o.failed(&o.failures.Update, v1alpha1.ReasonFailedUpdate, message, err)
	}
}

func (o *outcome) announce(e event, pod *corev1.Pod) {
	if e == (event{}) {
		return
	}
	if o.succeeded == nil {
		o.succeeded = map[event][]string{}
	}
	o.succeeded[e] = append(o.succeeded[e], pod.Name)
}

// failed records a failure for the status. A conflict is none: the next sync plans on the newer object.
func (o *outcome) failed(failure *plan.Failure, reason, message string, err error) {
	o.keep(err)
	if apierrors.IsConflict(err) {
		return
	}
	next := plan.Failure{Reason: reason, Message: message}
	keepLeast(failure, next)
	if apierror.Final(err) {
		keepLeast(&o.failures.Definite, next)
	}
}

// keepLeast keeps the message that sorts first, so that the status does not depend on which write ended first.
func keepLeast(kept *plan.Failure, next plan.Failure) {
	if kept.Message == "" || next.Message < kept.Message {
		*kept = next
	}
}

// keep keeps an error, if there is one, for the sync to return. It takes no lock.
func (o *outcome) keep(err error) {
	if apierrors.IsConflict(err) {
		o.conflict = err
	} else if o.failure == nil {
		o.failure = err
	}
}

func (o *outcome) err() error { return cmp.Or(o.failure, o.conflict) }

// recordEvents records one event for all the pods that had the same done to them.
func (o *outcome) recordEvents(recorder events.Recorder, set *v1alpha1.CloneSet) {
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
		record(set, e.reason, fmt.Sprintf("%s %s %s%s", e.verb, noun, apiobject.SampleNames(names), e.detail))
	}
	for _, failure := range []plan.Failure{o.failures.Scale, o.failures.Update} {
		if failure.Reason != "" {
			recorder.Warning(set, failure.Reason, failure.Message)
		}
	}
}
