package cloneset

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/admission"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

const reasonAbandoned = "AbandonedUpdatePodInPlace"

// outcome gathers the results of one pass's writes, from many goroutines.
type outcome struct {
	mu       sync.Mutex
	done     map[deed][]string
	failures clonesetplan.Failures
	// unusedIDs are those of the pods that could not be created.
	unusedIDs []string
	// invalid is a creation that pod validation refused.
	invalid *refusedCreation

	failure, conflict error
}

// deed is the part of an event that the pods of one pass share.
type deed struct {
	reason, verb, detail string
}

type refusedCreation struct {
	revision *revision.Revision
	pod      *corev1.Pod
	err      error
}

func (o *outcome) acted(action *clonesetplan.Action, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	success, failure := deed{}, &o.failures.Update
	reason, attempt := v1alpha1.ReasonFailedUpdatePodInPlace, "updating"
	switch action.Verb {
	case clonesetplan.UpdateInPlace:
		success = deed{"SuccessfulUpdatePodInPlace", "Updating", " in place to revision " + action.Target.Revision}
		if action.Target.Abandon {
			success = deed{reasonAbandoned, "Returning", " to revision " + action.Target.Revision + ": " + action.Cause}
		}
	case clonesetplan.Recreate:
		success = deed{"SuccessfulUpdatePodReCreate", "Recreating", ": " + action.Cause}
		reason, attempt = v1alpha1.ReasonFailedUpdatePodReCreate, "recreating"
	case clonesetplan.Delete:
		success = deed{"SuccessfulDelete", "Deleted", ": " + action.Cause}
		failure, reason, attempt = &o.failures.Scale, v1alpha1.ReasonFailedDelete, "deleting"
	case clonesetplan.Advance, clonesetplan.Maintain, clonesetplan.Launch, clonesetplan.Release:
	}
	switch {
	case err == nil:
		o.succeeded(success, action.Pod)
	case !apierrors.IsNotFound(err):
		o.failed(failure, reason, fmt.Sprintf("%s pod %s: %v", attempt, action.Pod.Name, err), err)
	}
}

func (o *outcome) created(creation clonesetplan.Creation, pod *corev1.Pod, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.succeeded(deed{"SuccessfulCreate", "Created", " of revision " + creation.Revision.Name}, pod)
		return
	}
	o.unusedIDs = append(o.unusedIDs, pod.Labels[v1alpha1.InstanceIDLabel])
	if apierror.FailsValidation(err) {
		o.invalid = &refusedCreation{creation.Revision, pod, err}
	}
	o.failed(&o.failures.Scale, v1alpha1.ReasonFailedCreate, "creating a pod: "+admission.WithoutPodName(pod, err), err)
}

// notCreated records why no creation was tried.
func (o *outcome) notCreated(err error) {
	o.failed(&o.failures.Scale, v1alpha1.ReasonFailedCreate, "creating a pod: "+err.Error(), err)
}

func (o *outcome) changedClaim(claim *corev1.PersistentVolumeClaim, attempt string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil && !apierrors.IsNotFound(err) {
		o.failed(&o.failures.Update, v1alpha1.ReasonFailedUpdate, fmt.Sprintf("%s claim %s: %v", attempt, claim.Name, err), err)
	}
}

func (o *outcome) succeeded(d deed, pod *corev1.Pod) {
	if d == (deed{}) {
		return
	}
	if o.done == nil {
		o.done = map[deed][]string{}
	}
	o.done[d] = append(o.done[d], pod.Name)
}

// failed keeps the least message, so that the status does not depend on which write ended first.
func (o *outcome) failed(failure *clonesetplan.Failure, reason, message string, err error) {
	o.note(err)
	if apierrors.IsConflict(err) {
		return
	}
	next := clonesetplan.Failure{Reason: reason, Message: message}
	keepLeast(failure, next)
	if apierror.Final(err) {
		keepLeast(&o.failures.Definite, next)
	}
}

func keepLeast(kept *clonesetplan.Failure, next clonesetplan.Failure) {
	if kept.Message == "" || next.Message < kept.Message {
		*kept = next
	}
}

// note keeps an error for the retry. It takes no lock.
func (o *outcome) note(err error) {
	if apierrors.IsConflict(err) {
		o.conflict = err
	} else if o.failure == nil {
		o.failure = err
	}
}

func (o *outcome) err() error { return cmp.Or(o.failure, o.conflict) }

// report records one event per deed, not one per pod.
func (o *outcome) report(recorder events.Recorder, set *v1alpha1.CloneSet) {
	for d, names := range o.done {
		slices.Sort(names)
		noun := "pods"
		if len(names) == 1 {
			noun = "pod"
		}
		record := recorder.Normal
		if d.reason == reasonAbandoned {
			record = recorder.Warning
		}
		record(set, d.reason, fmt.Sprintf("%s %s %s%s", d.verb, noun, apiobject.SampleNames(names), d.detail))
	}
	for _, failure := range []clonesetplan.Failure{o.failures.Scale, o.failures.Update} {
		if failure.Reason != "" {
			recorder.Warning(set, failure.Reason, failure.Message)
		}
	}
}
