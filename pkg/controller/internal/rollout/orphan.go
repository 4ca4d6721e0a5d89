package rollout

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/inplace"
)

// StepOfOrphan returns the AdvanceUpdate or AbandonUpdate that is due for a pod which no workload serves, or nil.
// Own is the revision that the pod's labels name.
func StepOfOrphan(pod *corev1.Pod, own inplace.Target, progress inplace.Progress) Action {
	if progress.Obstacle != "" && !progress.Abandoned {
		return AbandonUpdate{Pod: pod, Target: Abandonment(own, progress)}
	}
	if progress.Phase != inplace.PhaseIdle && progress.Due {
		return AdvanceUpdate{Pod: pod, Target: own}
	}
	return nil
}

// Abandonment ends an orphan's update as it is. The pod gets its previous revision's labels
// back, so that a workload which adopts it does not take it for updated.
func Abandonment(own inplace.Target, progress inplace.Progress) inplace.Target {
	own.Revision = cmp.Or(progress.From, own.Revision)
	own.Abandon = true
	return own
}

// PollDelay is when to look again at an orphan that no cache shows. It grows while the pod stands still.
func PollDelay(pod *corev1.Pod, now time.Time) time.Duration {
	still := now.Sub(pod.CreationTimestamp.Time)
	for _, condition := range pod.Status.Conditions {
		still = min(still, now.Sub(condition.LastTransitionTime.Time))
	}
	return min(max(still/4, time.Second), time.Minute)
}
