package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// The CPU requests with a story. A new pod finds a node with room for either, but a running pod cannot grow to them.
const deferredCPU, infeasibleCPU = "700m", "900m"

// allocate returns the pod with the resources that its kubelet gives it, and why those are not its spec's, if so.
func (load *workload) allocate(pod *corev1.Pod) (allocated *corev1.Pod, reason string) {
	wanted := pod.Spec.Containers[0].Resources
	cpu := wanted.Requests.Cpu()
	if load.resources != nil && !load.resources.Requests.Cpu().Equal(*cpu) {
		if cpu.Equal(apiresource.MustParse(deferredCPU)) {
			reason = corev1.PodReasonDeferred
		} else if cpu.Equal(apiresource.MustParse(infeasibleCPU)) {
			reason = corev1.PodReasonInfeasible
		}
	}
	if reason == "" {
		load.resources = &wanted
		return pod, ""
	}
	allocated = pod.DeepCopy()
	allocated.Spec.Containers[0].Resources = *load.resources
	return allocated, reason
}

// reportResize keeps the pod's PodResizePending condition true to the reason, which is "" for none.
func (w *world) reportResize(pod *corev1.Pod, reason string) {
	if reason != "" {
		pending := corev1.PodCondition{
			Type:    corev1.PodResizePending,
			Status:  corev1.ConditionTrue,
			Reason:  reason,
			Message: "no room",
		}
		podstate.ReplaceCondition(pod, pending, w.now.Truncate(time.Second))
		return
	}
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodResizePending
	})
}
