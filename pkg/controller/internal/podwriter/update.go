package podwriter

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

func (w *Writer) updater() inplace.Updater {
	return inplace.Updater{Pods: w.Pods, Policy: w.Policy, Clock: w.Clock}
}

func (w *Writer) startUpdate(ctx context.Context, action rollout.StartUpdate) error {
	target := w.decorated(action.Target, rider{begins: true, track: action.Track})
	result, err := w.updater().Start(ctx, action.Pod, target)
	w.Kind.AfterUpdate(action.Pod, action.Target.Revision, err)
	if err == nil {
		w.Metrics.count(methodInPlace, outcomeStarted, nil)
	}
	w.Metrics.countStep(action.Pod, result, err, w.Clock.Now())
	return err
}

func (w *Writer) advanceUpdate(ctx context.Context, action rollout.AdvanceUpdate) error {
	result, err := w.updater().Advance(ctx, action.Pod, w.decorated(action.Target, rider{track: action.Track}))
	w.Kind.AfterUpdate(action.Pod, action.Target.Revision, err)
	// A pod on its way back has failed its update, and will not complete one.
	if !action.Target.Abandon {
		w.Metrics.countStep(action.Pod, result, err, w.Clock.Now())
	}
	return err
}

func (w *Writer) abandonUpdate(ctx context.Context, action rollout.AbandonUpdate) error {
	target := w.decorated(action.Target, rider{begins: true, abandonedNote: action.Note})
	_, err := w.updater().Start(ctx, action.Pod, target)
	w.Kind.AfterUpdate(action.Pod, action.Target.Revision, err)
	if err == nil {
		w.Metrics.count(methodInPlace, outcomeFailed, nil)
	}
	return err
}

// refreshFiles starts the time that the kubelet gets to renew the pod's files. A slow write would use that time up,
// so a second one starts it anew.
func refreshFiles(ctx context.Context, pods podedit.Patcher, pod *corev1.Pod, clock clock.PassiveClock) error {
	sentAt := clock.Now()
	pod, err := markRefreshed(ctx, pods, pod, sentAt)
	if err != nil || clock.Since(sentAt) < time.Second {
		return err
	}
	_, err = markRefreshed(ctx, pods, pod, clock.Now())
	return err
}

// markRefreshed writes through the status, as a drain does, which the webhooks on pods do not see.
func markRefreshed(ctx context.Context, pods podedit.Patcher, pod *corev1.Pod, at time.Time) (*corev1.Pod, error) {
	edit := podedit.New(pod)
	stamp := at.UTC().Format(time.RFC3339)
	metav1.SetMetaDataAnnotation(&edit.Pod.ObjectMeta, berthv1alpha1.ConfigRefreshedAnnotation, stamp)
	return edit.Send(ctx, pods, "status")
}

// mark writes through the status too.
func (w *Writer) mark(ctx context.Context, action rollout.Mark) error {
	edit := podedit.New(action.Pod)
	meta := &edit.Pod.ObjectMeta
	delete(meta.Labels, berthv1alpha1.TrackLabel)
	delete(meta.Annotations, berthv1alpha1.CanaryAnnotation)
	if action.Track != "" {
		metav1.SetMetaDataLabel(meta, berthv1alpha1.TrackLabel, action.Track)
	}
	if action.Canary != "" {
		metav1.SetMetaDataAnnotation(meta, berthv1alpha1.CanaryAnnotation, action.Canary)
	}
	_, err := edit.Send(ctx, w.Pods, "status")
	return err
}

// rider is what an action adds to the writes of an update. Empty values add nothing.
type rider struct {
	begins               bool
	track, abandonedNote string
}

// decorated returns the target with all that rides along in the update's writes, and so costs none of its own.
func (w *Writer) decorated(target inplace.Target, rider rider) inplace.Target {
	to := target.Revision
	target.Decorate = func(pod *corev1.Pod, phase inplace.Phase) {
		w.Kind.FollowUpdate(pod, to, phase)
		if w.ClearManagedFields && phase == inplace.PhaseRestarting {
			clearRoutineManagers(pod)
		}
		if rider.abandonedNote != "" {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AbandonedUpdateAnnotation, rider.abandonedNote)
		}
		// A pod that is draining may still get requests, and so stays in its Service.
		if rider.track != "" && phase != inplace.PhaseDraining {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, berthv1alpha1.TrackLabel, rider.track)
		}
		// The restart that follows is no failure of a canary.
		if rider.begins {
			delete(pod.Annotations, berthv1alpha1.CanaryAnnotation)
		}
	}
	return target
}

// clearRoutineManagers clears managedFields that name only the pod's creator and writers of its status, and no
// applier. Nothing depends on those, and keeping them up is nearly half of the API server's work for each write.
func clearRoutineManagers(pod *corev1.Pod) {
	writers := 0
	for _, entry := range pod.ManagedFields {
		if entry.Operation != metav1.ManagedFieldsOperationUpdate {
			return
		}
		if entry.Subresource == "" {
			writers++
		}
	}
	if writers == 1 {
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	}
}
