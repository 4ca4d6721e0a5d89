package inplace

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
)

var errNotKept = errors.New("the API server did not keep the update's labels, annotations or conditions")

// Updater carries out in-place updates. It keeps no state and is safe for concurrent use.
//
// Its methods return a Conflict error if the pod is no longer as the caller saw it.
// The caller then decides again on a newer pod.
type Updater struct {
	Pods   PodAdapter
	Policy Policy
	// Clock is the real one if nil.
	Clock clock.PassiveClock
}

// Result is where a call left the pod. It is valid even beside an error.
type Result struct {
	// Pod is the newest version seen.
	Pod *corev1.Pod
	Progress
}

// Start puts the pod on the target revision and goes as far as it can without waiting.
// A change that restarts nothing leaves the pod in service. An update
// that is still under way is redirected, and its time out of service counts toward the
// grace period. After an error the pod may be drained and still on its old revision: Start
// again, or Advance toward the old one to put it back in service.
func (u Updater) Start(ctx context.Context, pod *corev1.Pod, target Target) (Result, error) {
	if err := Check(pod, target); err != nil {
		return Result{Pod: pod}, err
	}
	latest, err := u.latest(ctx, pod)
	if err != nil {
		return Result{Pod: pod}, err
	}
	if latest.ResourceVersion != pod.ResourceVersion {
		return Result{Pod: pod}, errChanged(pod)
	}

	result, err := u.begin(ctx, pod, target)
	if err != nil {
		return result, err
	}
	return u.advance(ctx, result.Pod, target)
}

// Advance moves on the update toward target, the revision that the pod's labels name.
// It also opens the gate of a new pod. With nothing to do it writes nothing.
func (u Updater) Advance(ctx context.Context, pod *corev1.Pod, target Target) (Result, error) {
	latest, err := u.latest(ctx, pod)
	if err != nil {
		return Result{Pod: pod}, err
	}
	if !maps.Equal(latest.Labels, pod.Labels) {
		return Result{Pod: pod}, errChanged(pod)
	}
	return u.advance(ctx, latest, target)
}

// begin takes the steps that put a new update on record. From then on the pod alone says what comes next.
func (u Updater) begin(ctx context.Context, pod *corev1.Pod, target Target) (Result, error) {
	now := u.now()
	started := u.Policy.newUpdate(pod, target)
	first := started.firstStep(pod, now)
	pod, err := u.take(ctx, pod, started, due(first), now)
	result := Result{Pod: pod}
	if err != nil || first != stepCloseGate {
		return result, err
	}

	// stepCloseGate has parked nothing, so the change must be applied while it is still in memory.
	if !drained(pod) {
		return result, errNotKept
	}
	started.phase = PhaseDraining
	result.Phase = PhaseDraining
	result.Pod, err = u.take(ctx, pod, started, due(stepApply), now)
	return result, err
}

// advance reads the update from the pod, decides on a step and takes it, until the update has to wait or is over.
func (u Updater) advance(ctx context.Context, pod *corev1.Pod, target Target) (Result, error) {
	result := Result{Pod: pod}
	for taken := 0; ; taken++ {
		now := u.now()
		current := u.Policy.readUpdate(result.Pod, target)
		next := u.Policy.decide(result.Pod, current, now)
		result.Progress = next.Progress
		if !next.Due {
			return result, nil
		}
		if taken > mostSteps(result.Pod) {
			return result, errNotKept
		}
		var err error
		result.Pod, err = u.take(ctx, result.Pod, current, next, now)
		if err != nil {
			return result, err
		}
	}
}

// mostSteps bounds the steps that an update can take without waiting. It takes more only if admission undoes them.
func mostSteps(pod *corev1.Pod) int {
	return 4 * (1 + len(pod.Spec.Containers))
}

// take writes one step. Beside an error it returns the last pod that it saw stored.
func (u Updater) take(
	ctx context.Context, pod *corev1.Pod, current update, next decision, now time.Time,
) (*corev1.Pod, error) {
	w, err := u.Policy.prepare(pod, current, next, now)
	if err != nil {
		return pod, err
	}
	patched, err := w.send(ctx, u.Pods, pod)

	// A refused resize goes on record and becomes an obstacle. But a pod on its way back from an abandoned
	// update has nowhere else to go, so its resize is tried again like any refused write.
	if next.step == stepResize && refusesResize(err) && !current.state.Abandoned {
		current.state.ResizeRefusal = apiobject.ClipMessage(err.Error())
		return u.take(ctx, pod, current, due(stepRecord), now)
	}
	if err != nil {
		return pod, err
	}

	// The grace period was recorded as starting drainLatency after now. If the write that drained the pod
	// took longer, the pod would get less than its grace period, so a second drain records the true start.
	storedAt := u.now()
	startsGracePeriod := current.gracePeriod > 0 && !drained(pod) && drained(patched)
	if startsGracePeriod && storedAt.Sub(now) > drainLatency {
		current = u.Policy.readUpdate(patched, current.target)
		current.drainedAt = storedAt
		return u.take(ctx, patched, current, due(stepDrain), storedAt)
	}
	return patched, nil
}

// refusesResize tells a cluster that cannot make this resize from a passing failure.
func refusesResize(err error) bool {
	if apierrors.IsForbidden(err) {
		// A full quota would refuse a new pod too.
		return !apierror.ExceedsQuota(err)
	}
	return apierror.NotServed(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsInvalid(err)
}

// latest returns the newer of the caller's pod and the adapter's.
func (u Updater) latest(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	read, err := u.Pods.Get(ctx, pod.Namespace, pod.Name)
	switch {
	case err != nil:
		return nil, err
	case apiobject.VersionAtLeast(pod.ResourceVersion, read.ResourceVersion):
		return pod, nil
	case read.UID != pod.UID:
		return nil, errChanged(pod)
	default:
		return read, nil
	}
}

func (u Updater) now() time.Time {
	if u.Clock == nil {
		return time.Now()
	}
	return u.Clock.Now()
}

func errChanged(pod *corev1.Pod) error {
	return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("it changed since it was read"))
}
