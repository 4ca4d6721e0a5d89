// Package lifecycle keeps a CloneSet pod's lifecycle state, and the readiness holds that go with it. It does no I/O.
//
// A hook is a set of labels and finalizers, its marks. It holds a pod for as long as the pod has one of them.
package lifecycle

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Hooks are a set's lifecycle hooks; any may be nil.
type Hooks v1alpha1.Lifecycle

// Holds reports whether the pod has any of the hook's marks.
func Holds(hook *v1alpha1.LifecycleHook, pod *corev1.Pod) bool {
	present, _ := countMarks(hook, pod)
	return present > 0
}

// Armed reports whether the pod has all of the hook's marks, as it does if there is no hook.
func Armed(hook *v1alpha1.LifecycleHook, pod *corev1.Pod) bool {
	present, all := countMarks(hook, pod)
	return present == all
}

// MarksNotReady reports whether the hook takes the pods that wait for it out of service.
func MarksNotReady(hook *v1alpha1.LifecycleHook) bool { return hook != nil && hook.MarkPodNotReady }

func countMarks(hook *v1alpha1.LifecycleHook, pod *corev1.Pod) (present, all int) {
	if hook == nil {
		return 0, 0
	}
	for key, wanted := range hook.LabelsHandler {
		if value, found := pod.Labels[key]; found && value == wanted {
			present++
		}
	}
	for _, finalizer := range hook.FinalizersHandler {
		if slices.Contains(pod.Finalizers, finalizer) {
			present++
		}
	}
	return present, len(hook.LabelsHandler) + len(hook.FinalizersHandler)
}

// Arm gives a copy of a pod all of the hook's marks.
func Arm(hook *v1alpha1.LifecycleHook, pod *corev1.Pod) {
	maps.Copy(pod.Labels, hook.LabelsHandler)
	for _, finalizer := range hook.FinalizersHandler {
		if !slices.Contains(pod.Finalizers, finalizer) {
			pod.Finalizers = append(pod.Finalizers, finalizer)
		}
	}
}
