package inplace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/clock"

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
	result := Result{Pod: pod}
	if err := Check(pod, target); err != nil {
		return result, err
	}
	latest, err := u.latest(ctx, pod)
	if err != nil {
		return result, err
	}
	if latest.ResourceVersion != pod.ResourceVersion {
		return result, errChanged(pod)
	}

	now := u.now()
	anyRevision := target
	anyRevision.Revision = ""
	state, first := redirect(pod, u.Policy.readUpdate(pod, anyRevision), target, now)
	if first == stepLeave {
		if pod, err = u.take(ctx, pod, target, state, decision{step: first}, now); err != nil {
			return result, err
		}
		if !drained(pod) {
			return Result{Pod: pod}, errNotKept
		}
		result.Phase, state.phase, first = PhaseDraining, PhaseDraining, stepApply
	}
	if result.Pod, err = u.take(ctx, pod, target, state, decision{step: first}, now); err != nil {
		return result, err
	}
	return u.advance(ctx, result.Pod, target)
}

// redirect adds the target's change to the update under way, if any, and picks the first step.
func redirect(pod *corev1.Pod, u update, target Target, now time.Time) (update, step) {
	fresh := u.phase == PhaseIdle || u.untouched
	if fresh {
		u.state.PreviousRevision = target.From
	}
	u.pending = u.pending.then(target.Change)
	u.gracePeriod = target.GracePeriod
	u.state.ResizeRefusal = ""
	u.state.PlannedRestarts = PlannedRestarts(pod)
	u.state.AdmittedImages = target.AdmittedImages
	u.state.Abandoned = target.Abandon
	if target.Abandon {
		u.abandon()
	} else if fresh {
		u.owedStops = u.hiddenStops(pod)
	}
	switch effect := u.effect(pod); {
	case u.phase == PhaseIdle && u.gracePeriod == 0 && target.drains(effect) && !effect.Resizes:
		return u, stepLeave
	// A drain takes back the announcement of another revision.
	case decidePending(pod, u, now).step == stepApply && cmp.Or(u.announced, target.Revision) == target.Revision:
		return u, stepApply
	default:
		return u, stepDrain
	}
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

func (u Updater) advance(ctx context.Context, pod *corev1.Pod, target Target) (Result, error) {
	// No update has more steps than this without waiting, unless admission undoes them.
	for steps := 0; ; steps++ {
		now := u.now()
		state := u.Policy.readUpdate(pod, target)
		d := u.Policy.decide(pod, state, now)
		if !d.Due {
			return Result{pod, d.Progress}, nil
		}
		if steps > 4*(1+len(pod.Spec.Containers)) {
			return Result{pod, d.Progress}, errNotKept
		}
		var err error
		if pod, err = u.take(ctx, pod, target, state, d, now); err != nil {
			return Result{pod, d.Progress}, err
		}
	}
}

// take writes one step. Beside an error it returns the pod that it was given.
func (u Updater) take(ctx context.Context, pod *corev1.Pod, target Target, state update, d decision, now time.Time) (*corev1.Pod, error) {
	w, err := u.Policy.prepare(pod, target, state, d, now)
	if err != nil {
		return pod, err
	}
	patchType, data, err := w.encode(pod)
	if err != nil {
		return pod, err
	}
	patched, err := u.Pods.Patch(ctx, pod, patchType, data, w.subresources...)
	// A pod on its way back has nowhere else to go, so its resize is tried again like any refused write.
	if d.step == stepResize && refusesResize(err) && !state.state.Abandoned {
		state.state.ResizeRefusal = apiobject.ClipMessage(err.Error())
		return u.take(ctx, pod, target, state, decision{Progress: d.Progress, step: stepNote}, now)
	}
	if err != nil {
		return pod, err
	}
	// A slow write would eat into the grace period, so that starts again.
	if landed := u.now(); state.gracePeriod > 0 && !drained(pod) && drained(patched) && landed.Sub(now) > drainLatency {
		state = u.Policy.readUpdate(patched, target)
		state.drainedAt = landed
		return u.take(ctx, patched, target, state, decision{step: stepDrain}, landed)
	}
	return patched, nil
}

func (w write) encode(before *corev1.Pod) (types.PatchType, []byte, error) {
	if !w.freeForm {
		data, err := w.JSONPatch()
		return types.JSONPatchType, data, err
	}
	// Left out of the original, the UID and the version enter the patch as preconditions.
	original := *before
	original.UID, original.ResourceVersion = "", ""
	from, err := json.Marshal(&original)
	if err != nil {
		return "", nil, err
	}
	to, err := json.Marshal(w.Pod)
	if err != nil {
		return "", nil, err
	}
	data, err := strategicpatch.CreateTwoWayMergePatch(from, to, corev1.Pod{})
	return types.StrategicMergePatchType, data, err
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
