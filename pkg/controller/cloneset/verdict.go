package cloneset

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/clonesetplan"
	"github.com/berth-project/berth/internal/podstate"
	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const longestDryRunDelay = time.Minute

// verdict is what the API server said of the update revision's pod.
type verdict struct {
	subject  string
	accepted bool
	// images are the containers' images as admission left them.
	images  map[string]string
	refusal string
	// retryAt is zero if only another template can change the answer.
	retryAt time.Time
	delay   time.Duration
}

// subjectOf identifies what a verdict is about: a template, with the claim templates that its revision remembers.
func subjectOf(r *revision.Revision) string {
	return string(r.UID) + r.Annotations[clonesetplan.ClaimTemplatesAnnotation]
}

func (v *verdict) due(now time.Time) bool {
	return !v.accepted && (v.refusal == "" || (!v.retryAt.IsZero() && !now.Before(v.retryAt)))
}

func (v *verdict) refuse(pod *corev1.Pod, err error, now time.Time) {
	v.accepted, v.retryAt = false, time.Time{}
	v.refusal = "the API server refuses the pod or the claims of the template: " + withoutPodName(pod, err)
	if !failsValidation(err) {
		v.delay = min(max(2*v.delay, time.Second), longestDryRunDelay)
		v.retryAt = now.Add(v.delay)
	}
}

func (p *pass) dryRun(ctx context.Context, update *revision.Revision) {
	const id = "trial" // no real ID has a vowel
	creation, options := clonesetplan.Creation{Revision: update}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	pod := creation.Pod(p.set, id, p.clock.Now())
	for _, claim := range creation.Claims(p.set, id) {
		if _, err := p.kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(ctx, claim, options); !acceptable(err) {
			p.memory.verdict.refuse(pod, err, p.clock.Now())
			return
		}
	}
	admitted, err := p.kube.CoreV1().Pods(pod.Namespace).Create(ctx, pod, options)
	if !acceptable(err) {
		p.memory.verdict.refuse(pod, err, p.clock.Now())
		return
	}
	p.memory.verdict = verdict{subject: subjectOf(update), accepted: true, images: map[string]string{}}
	if err == nil {
		for _, container := range podstate.LongRunning(&admitted.Spec) {
			p.memory.verdict.images[container.Name] = container.Image
		}
	}
}

// acceptable lets a full quota pass. That is the last check, and no obstacle to updating in place or to deleting first.
func acceptable(err error) bool {
	return err == nil || apierrors.IsAlreadyExists(err) || (apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"))
}

// failsValidation tells built-in validation, which names fields, from admission, whose policies may change.
func failsValidation(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return false
	}
	return slices.ContainsFunc(status.Status().Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
}

// withoutPodName keeps a message the same from one attempt to the next, so that the status stays still.
func withoutPodName(pod *corev1.Pod, err error) string {
	return strings.ReplaceAll(err.Error(), "-"+pod.Labels[v1alpha1.InstanceIDLabel]+`"`, `-*"`)
}

// plan has the API server judge the template before any old pod depends on it.
func (p *pass) plan(ctx context.Context, snapshot clonesetplan.Snapshot) clonesetplan.Plan {
	if snapshot.Refusal != "" || snapshot.Update == nil {
		return clonesetplan.Make(snapshot, p.clock.Now())
	}
	v := &p.memory.verdict
	if subject := subjectOf(snapshot.Update); v.subject != subject {
		*v = verdict{subject: subject}
		p.memory.invalidRevisions.Delete(snapshot.Update.Name) // its claim templates may change now
	}
	if !v.accepted && v.refusal == "" {
		if plan := clonesetplan.Make(snapshot, p.clock.Now()); !plan.TouchesOldPods() {
			return plan
		}
	}
	if v.due(p.clock.Now()) {
		p.dryRun(ctx, snapshot.Update)
	}
	p.wake.At(v.retryAt)
	snapshot.Refusal, snapshot.AdmittedImages = v.refusal, v.images
	return clonesetplan.Make(snapshot, p.clock.Now())
}

// rememberInvalid keeps a pod that validation refuses from being tried again.
func (p *pass) rememberInvalid(refused *refusedCreation) {
	p.memory.invalidRevisions.Insert(refused.revision.Name)
	if v := &p.memory.verdict; subjectOf(refused.revision) == v.subject {
		v.refuse(refused.pod, refused.err, p.clock.Now())
	}
}
