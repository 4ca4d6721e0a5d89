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
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/clonesetplan"
	"github.com/berth-project/berth/internal/revision"
)

const longestDryRunDelay = time.Minute

// verdict is what the API server said of the update revision's pod.
type verdict struct {
	revision types.UID
	accepted bool
	// images are the containers' images as admission left them.
	images  map[string]string
	refusal string
	// retryAt is zero if only another template can change the answer.
	retryAt time.Time
	delay   time.Duration
}

func (v *verdict) due(now time.Time) bool {
	return !v.accepted && (v.refusal == "" || (!v.retryAt.IsZero() && !now.Before(v.retryAt)))
}

func (v *verdict) refuse(pod *corev1.Pod, err error, now time.Time) {
	v.accepted, v.retryAt = false, time.Time{}
	v.refusal = "spec.template: the API server refuses its pod: " + withoutPodName(pod, err)
	if !failsValidation(err) {
		v.delay = min(max(2*v.delay, time.Second), longestDryRunDelay)
		v.retryAt = now.Add(v.delay)
	}
}

func (p *pass) dryRun(ctx context.Context, update *revision.Revision) {
	// No real ID has a vowel, so this name is free.
	pod := clonesetplan.Creation{Revision: update}.Pod(p.set, "trial", p.clock.Now())
	admitted, err := p.kube.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	// Quota is the last check, and a full one is no obstacle to updating in place or to deleting first.
	if err == nil || apierrors.IsAlreadyExists(err) || (apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")) {
		p.memory.verdict = verdict{revision: update.UID, accepted: true, images: map[string]string{}}
		if err == nil {
			for _, container := range slices.Concat(admitted.Spec.InitContainers, admitted.Spec.Containers) {
				p.memory.verdict.images[container.Name] = container.Image
			}
		}
		return
	}
	p.memory.verdict.refuse(pod, err, p.clock.Now())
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
	return strings.ReplaceAll(err.Error(), pod.Name, pod.Name[:strings.LastIndex(pod.Name, "-")]+"-*")
}
