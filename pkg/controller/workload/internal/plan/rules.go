package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const (
	waitForController = "Controller"
	waitForKubelet    = "Kubelet"

	// These say why one pod, and why all of a Deployment's, cannot be updated in place.
	fromBeforeOptIn     = "it is from before the workload opted in"
	podsFromBeforeOptIn = "its pods are from before it opted in"

	// firstReportWithin is how long the kubelet may take to report a new pod.
	firstReportWithin = time.Minute
)

// rules are what the built-in kinds add to a rollout.
type rules struct{ *facts }

// Gates implements rollout.Kind.
func (r rules) Gates() rollout.Gates { return rollout.Gates{r.controllerGate, r.kubeletGate} }

// controllerGate waits for the workload's own controller, which could still replace a pod by an older template.
func (f *facts) controllerGate(*rollout.Pod, *rollout.Route) *rollout.Wait {
	if f.Workload.Observed {
		return nil
	}
	return &rollout.Wait{Reason: waitForController}
}

// kubeletGate waits for the first report of a new pod, which tells what its kubelet can change in place.
func (f *facts) kubeletGate(pod *rollout.Pod, _ *rollout.Route) *rollout.Wait {
	reported := podstate.Condition(pod.Pod, corev1.PodReady) != nil
	until := pod.CreationTimestamp.Add(firstReportWithin)
	if pod.Spec.NodeName == "" || reported || !f.now.Before(until) {
		return nil
	}
	return &rollout.Wait{Reason: waitForKubelet, Until: until}
}

// Reorder keeps a StatefulSet's order.
func (r rules) Reorder(old, _ rollout.Pods) (ordered rollout.Pods, strict bool) {
	if r.Workload.Kind != apiobject.StatefulSet {
		return old, false
	}
	return slices.SortedFunc(slices.Values(old), byOrdinal), true
}

// BeforeRestart has nothing to do: these kinds have no hooks.
func (rules) BeforeRestart(*rollout.Pod) (rollout.Action, *rollout.Wait) { return nil, nil }

// HookDrains implements rollout.Kind.
func (rules) HookDrains() bool { return false }

// Replace deletes the pod, and leaves it to its own controller to make another.
func (rules) Replace(pod *rollout.Pod, cause string) rollout.Action {
	if isPending(pod.Pod) {
		cause = fromBeforeOptIn
	}
	return rollout.Recreate{Pod: pod.Pod, Cause: cause, OnlyIfUnchanged: pod.Health == rollout.Down}
}

// OpenGate sets the condition of a readiness gate that the user's template lists, where no admission policy does.
type OpenGate struct {
	Pod *corev1.Pod
}

// Subject implements rollout.Action.
func (a OpenGate) Subject() *corev1.Pod { return a.Pod }

func openUnsetGate(pod *rollout.Pod) rollout.Action {
	if !hasUnsetGate(pod.Pod) {
		return nil
	}
	return OpenGate{Pod: pod.Pod}
}

// hasUnsetGate waits for the kubelet's first report, since the admission policy sets the condition in that write.
func hasUnsetGate(pod *corev1.Pod) bool {
	return lacksGateCondition(pod) && podstate.Condition(pod, corev1.PodReady) != nil
}

func lacksGateCondition(pod *corev1.Pod) bool {
	const gate = v1alpha1.InPlaceUpdateReady
	return podstate.HasGate(pod, gate) && podstate.Condition(pod, gate) == nil
}
