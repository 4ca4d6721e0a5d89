package inplace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// heldApply passes on status writes. Any other times out, and stays in flight until deliver is called.
type heldApply struct {
	*rig
	deliver func() error
}

func (h *heldApply) Patch(
	ctx context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string,
) (*corev1.Pod, error) {
	if slices.Contains(subresources, "status") {
		return h.rig.Patch(ctx, pod, patchType, data, subresources...)
	}
	h.deliver = func() error {
		_, err := h.rig.Patch(ctx, pod, patchType, data)
		return err
	}
	return nil, context.DeadlineExceeded
}

// startInterrupted starts an update with no grace period, of which only stepCloseGate is stored.
// The rig keeps its old target.
func (r *rig) startInterrupted(image string) (deliverApply func() error) {
	r.Helper()
	oldTarget := r.target
	held := &heldApply{rig: r}
	r.aim(image, noGrace)
	result, err := r.updaterWith(held).Start(r.Context(), r.pod, r.target)
	if !errors.Is(err, context.DeadlineExceeded) || result.Phase != PhaseDraining {
		r.Fatalf("got %v in phase %q", err, result.Phase)
	}
	r.target = oldTarget
	return held.deliver
}

// expectConclusiveBaseline completes the update with a status that names another image, which no other baseline does.
func (r *rig) expectConclusiveBaseline(image string) {
	r.Helper()
	r.advanceTo(PhaseRestarting, image)
	r.report("third", "other")
	r.advanceTo(PhaseIdle, image)
}

func TestDrainWithoutGraceGivesTheKubeletNothingToSync(t *testing.T) {
	r := newRig(t)
	labels := r.pod.Labels
	r.startInterrupted("b")
	if !drained(r.pod) {
		t.Errorf("the conditions are %v", r.pod.Status.Conditions)
	}
	if !maps.Equal(r.pod.Labels, labels) || len(r.pod.Annotations) > 0 {
		t.Errorf("the drain wrote metadata: %v, %v", r.pod.Labels, r.pod.Annotations)
	}
	if message := podstate.Condition(r.pod, corev1.PodReady).Message; message != kubeletsReadyMessage {
		t.Errorf("Ready has the message %q", message)
	}
}

func TestInterruptedDrain(t *testing.T) {
	for name, goOn := range map[string]func(*rig){
		"abandoned": func(r *rig) {
			generation := r.pod.Generation
			r.advanceTo(PhaseIdle, r.image())
			if r.pod.Generation != generation {
				r.Error("the spec changed")
			}
		},
		"started again": func(r *rig) {
			r.start("c", noGrace)
			r.expectConclusiveBaseline("c")
		},
		"redirected": func(r *rig) {
			r.start("d", noGrace)
			r.expectConclusiveBaseline("d")
		},
		"redirected and wiped": func(r *rig) {
			r.start("d", noGrace)
			r.change(func(pod *corev1.Pod) { clear(pod.Annotations) })
			r.advanceTo(PhaseRestarting, "d")
		},
		"advanced toward the announced revision": func(r *rig) {
			r.aim("c", noGrace)
			r.advanceTo(PhaseRestarting, "c")
		},
	} {
		t.Run(name+"/new pod", func(t *testing.T) {
			r := newRig(t)
			r.startInterrupted("c")
			goOn(r)
		})
		t.Run(name+"/updated pod", func(t *testing.T) {
			r := newRig(t)
			r.start("b", noGrace)
			r.report("second", "b")
			r.advanceTo(PhaseIdle, "b")
			r.startInterrupted("c")
			goOn(r)
		})
	}
}

func TestLateApplyMissesADrainForAnotherRevision(t *testing.T) {
	r := newRig(t)
	deliverApply := r.startInterrupted("b")
	r.advanceTo(PhaseIdle, "a")
	r.startInterrupted("c")
	if err := deliverApply(); !apierrors.IsConflict(err) {
		t.Errorf("got %v and image %s", err, r.image())
	}
}
