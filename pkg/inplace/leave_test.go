package inplace

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// heldApply passes on status writes and keeps back the other, which land sends later.
type heldApply struct {
	*rig
	land func() error
}

func (h *heldApply) Patch(ctx context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string) (*corev1.Pod, error) {
	if slices.Contains(subresources, "status") {
		return h.rig.Patch(ctx, pod, patchType, data, subresources...)
	}
	h.land = func() error {
		_, err := h.rig.Patch(ctx, pod, patchType, data)
		return err
	}
	return nil, context.DeadlineExceeded
}

// interrupt starts an update with no grace period, of which only the drain is stored. The rig keeps its old target.
func (r *rig) interrupt(image string) (land func() error) {
	r.Helper()
	old, held := r.target, &heldApply{rig: r}
	r.aim(image, 0)
	if result, err := (Updater{Pods: held, Clock: r.clock}).Start(r.Context(), r.pod, r.target); !errors.Is(err, context.DeadlineExceeded) || result.Phase != PhaseDraining {
		r.Fatalf("got %v in phase %q", err, result.Phase)
	}
	r.target = old
	return held.land
}

func TestDrainWithoutGraceGivesTheKubeletNothingToSync(t *testing.T) {
	r := newRig(t)
	before := r.pod
	r.interrupt("b")
	if !drained(r.pod) || !reflect.DeepEqual(r.pod.Labels, before.Labels) || len(r.pod.Annotations) > 0 ||
		podstate.Condition(r.pod, corev1.PodReady).Message != kubeletsReadyMessage {
		t.Errorf("the drained pod is %+v", r.pod)
	}
}

func TestInterruptedDrain(t *testing.T) {
	// The status names another image throughout, so only a conclusive baseline completes these.
	completes := func(r *rig, image string) {
		r.expect(PhaseRestarting, image)
		r.report("z", "other")
		r.expect(PhaseIdle, image)
	}
	for name, goOn := range map[string]func(*rig){
		"abandoned": func(r *rig) {
			generation := r.pod.Generation
			if r.expect(PhaseIdle, r.image()); r.pod.Generation != generation {
				r.Error("the spec changed")
			}
		},
		"started again": func(r *rig) {
			r.start("c", 0)
			completes(r, "c")
		},
		"redirected": func(r *rig) {
			r.start("d", 0)
			completes(r, "d")
		},
		"redirected and wiped": func(r *rig) {
			r.start("d", 0)
			r.change(func(pod *corev1.Pod) { clear(pod.Annotations) })
			r.expect(PhaseRestarting, "d")
		},
		"advanced toward the announced revision": func(r *rig) {
			r.aim("c", 0)
			r.expect(PhaseRestarting, "c")
		},
	} {
		for _, history := range []string{"new pod", "updated pod"} {
			t.Run(name+"/"+history, func(t *testing.T) {
				r := newRig(t)
				if history == "updated pod" {
					r.start("b", 0)
					r.report("y", "b")
					r.expect(PhaseIdle, "b")
				}
				r.interrupt("c")
				goOn(r)
			})
		}
	}
}

func TestLateApplyMissesADrainForAnotherRevision(t *testing.T) {
	r := newRig(t)
	land := r.interrupt("b")
	r.expect(PhaseIdle, "a")
	r.interrupt("c")
	if err := land(); !apierrors.IsConflict(err) {
		t.Errorf("got %v and image %s", err, r.image())
	}
}
