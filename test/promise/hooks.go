package promise

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// marksOn counts the labels and finalizers of a hook, which may be nil, that a pod has and lacks.
func marksOn(pod *corev1.Pod, hook *v1alpha1.LifecycleHook) (present, absent int) {
	if hook == nil {
		return 0, 0
	}
	for key, value := range hook.LabelsHandler {
		if pod.Labels[key] == value {
			present++
		}
	}
	hasFinalizer := func(finalizer string) bool { return slices.Contains(pod.Finalizers, finalizer) }
	present += count(hook.FinalizersHandler, hasFinalizer)
	return present, len(hook.LabelsHandler) + len(hook.FinalizersHandler) - present
}

func held(pod *corev1.Pod, hook *v1alpha1.LifecycleHook) bool {
	present, _ := marksOn(pod, hook)
	return present > 0
}

func armed(pod *corev1.Pod, hook *v1alpha1.LifecycleHook) bool {
	_, absent := marksOn(pod, hook)
	return absent == 0
}

// checkHooks holds a write to the order in which hooks answer.
func checkHooks(w write) error {
	if !alive(w.before) {
		return nil
	}
	answered := func(test func(*corev1.Pod, *v1alpha1.Lifecycle) bool) bool {
		return w.allowed(func(t terms) bool {
			return w.mayHaveSeen(func(pod *corev1.Pod) bool { return test(pod, &t.hooks) })
		})
	}
	switch {
	case w.deletes() && !answered(mayBeDeleted):
		return Broken(Hooks, "%s is deleted while its preDelete hook holds it", w.after.Name)
	case w.closesGate() && !answered(mayBeUpdated):
		return Broken(Hooks, "%s is updated before its inPlaceUpdate hook has let it go", w.after.Name)
	case alive(w.after) && w.enters(v1alpha1.LifecycleStateNormal) && !answered(mayBeNormal):
		return Broken(Hooks, "%s goes from %s to Normal before its hook is armed", w.after.Name, state(w.before))
	default:
		return nil
	}
}

func mayBeDeleted(pod *corev1.Pod, hooks *v1alpha1.Lifecycle) bool {
	return !held(pod, hooks.PreDelete)
}

// mayBeUpdated also refuses a pod that lacks the marks only because its hook is not done with the update before.
func mayBeUpdated(pod *corev1.Pod, hooks *v1alpha1.Lifecycle) bool {
	stillAnswering := state(pod) == v1alpha1.LifecycleStateUpdated && !armed(pod, hooks.InPlaceUpdate)
	return !held(pod, hooks.InPlaceUpdate) && !stillAnswering
}

func mayBeNormal(pod *corev1.Pod, hooks *v1alpha1.Lifecycle) bool {
	switch state(pod) {
	case v1alpha1.LifecycleStatePreparingNormal, v1alpha1.LifecycleStatePreparingDelete:
		return armed(pod, hooks.PreNormal)
	case v1alpha1.LifecycleStatePreparingUpdate, v1alpha1.LifecycleStateUpdating, v1alpha1.LifecycleStateUpdated:
		return armed(pod, hooks.InPlaceUpdate)
	default:
		// A pod from before states were recorded has no hook to wait for.
		return state(pod) == ""
	}
}
