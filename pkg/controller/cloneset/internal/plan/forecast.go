package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// Wave is what happens between one moment at which all pods are available and the next.
type Wave struct {
	Create   int      `json:"create,omitempty"`
	Update   []string `json:"update,omitempty"`
	Recreate []string `json:"recreate,omitempty"`
	Delete   []string `json:"delete,omitempty"`
}

// Forecast plans a whole rollout on copies, supposing that every pull, hook and start
// succeeds and that a wave's pods get ready together. It stops after most waves.
func Forecast(s Snapshot, now time.Time, most int) (waves []Wave) {
	s.Set = s.Set.DeepCopy()
	s.Set.Spec.MinReadySeconds, s.Set.Spec.Lifecycle = 0, nil
	metav1.SetMetaDataAnnotation(&s.Set.ObjectMeta, v1alpha1.PullFirstAnnotation, "false")
	pods := map[string]*corev1.Pod{}
	for _, pod := range s.Pods {
		if podstate.Active(pod) {
			pods[pod.Name] = pod.DeepCopy()
		}
	}
	for created := 0; len(waves) < most; {
		var wave Wave
		for moved := true; moved && wave.Create < 100*mostCreations; {
			s.Pods = slices.Collect(maps.Values(pods))
			plan := Make(s, now)
			moved = wave.suppose(&plan, pods, now)
			for _, creation := range plan.Creations {
				created++
				pod := creation.Pod(s.Set, fmt.Sprint("(new ", created, ")"), now)
				pod.CreationTimestamp = metav1.NewTime(now)
				pods[pod.Name] = pod
			}
		}
		waited := false
		for _, pod := range pods {
			waited = supposeReady(pod, now) || waited
		}
		if wave.Create+len(wave.Update)+len(wave.Recreate)+len(wave.Delete) > 0 {
			waves = append(waves, wave)
		} else if !waited {
			break
		}
	}
	return waves
}

func (w *Wave) suppose(plan *Plan, pods map[string]*corev1.Pod, now time.Time) (moved bool) {
	w.Create += len(plan.Creations)
	for _, action := range plan.Actions {
		switch pod := action.Pod; action.Verb {
		case UpdateInPlace:
			w.Update = append(w.Update, pod.Name)
			if action.Target.EffectOn(pod).Disturbs() {
				podstate.SetCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}, now)
			}
			action.Target.Change.ApplyTo(pod)
			maps.Copy(pod.Labels, inplace.DefaultRevisionLabels(action.Target.Revision))
		case Recreate:
			w.Recreate = append(w.Recreate, pod.Name)
			delete(pods, pod.Name)
		case Delete:
			w.Delete = append(w.Delete, pod.Name)
			delete(pods, pod.Name)
		default:
			continue
		}
		moved = true
	}
	return moved || len(plan.Creations) > 0
}

func supposeReady(pod *corev1.Pod, now time.Time) (changed bool) {
	changed = !podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue) || stateOf(pod) != v1alpha1.LifecycleStateNormal
	pod.Spec.NodeName, pod.Status.Phase = cmp.Or(pod.Spec.NodeName, "(new)"), corev1.PodRunning
	pod.Labels[v1alpha1.LifecycleStateLabel] = string(v1alpha1.LifecycleStateNormal)
	delete(pod.Annotations, v1alpha1.InPlaceUpdateGraceAnnotation)
	for _, condition := range append([]corev1.PodConditionType{corev1.PodReady}, readinessGates...) {
		podstate.ReplaceCondition(pod, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue}, now)
	}
	return changed
}
