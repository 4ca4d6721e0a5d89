package cloneset

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
)

// outcome adds a set's creations and claims to the results of one sync's writes.
type outcome struct {
	podwriter.Outcome

	mu sync.Mutex
	// unusedIDs are those of the pods that could not be created.
	unusedIDs []string
	// invalid is a creation that pod validation refused.
	invalid *refusedCreation
}

type refusedCreation struct {
	revision *revision.Revision
	pod      *corev1.Pod
	err      error
}

func (o *outcome) created(creation plan.Creation, pod *corev1.Pod, err error) {
	if err == nil {
		o.Created(pod, creation.Revision.Name)
		return
	}
	o.FailedToScale(v1alpha1.ReasonFailedCreate, "creating a pod: "+admission.WithoutPodName(pod, err), err)

	o.mu.Lock()
	defer o.mu.Unlock()
	o.unusedIDs = append(o.unusedIDs, pod.Labels[v1alpha1.InstanceIDLabel])
	if apierror.FailsValidation(err) {
		o.invalid = &refusedCreation{creation.Revision, pod, err}
	}
}

// notCreated records why no creation was tried.
func (o *outcome) notCreated(err error) {
	o.FailedToScale(v1alpha1.ReasonFailedCreate, "creating a pod: "+err.Error(), err)
}

func (o *outcome) changedClaim(claim *corev1.PersistentVolumeClaim, attempt string, err error) {
	if apierror.IgnoreNotFound(err) != nil {
		o.FailedToUpdate(v1alpha1.ReasonFailedUpdate, fmt.Sprintf("%s claim %s: %v", attempt, claim.Name, err), err)
	}
}
