package plan

import (
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

func (f *facts) followSteps() *steps.Canary {
	w := steps.Workload{
		Workload:    &f.workload,
		Namespace:   f.Workload.GetNamespace(),
		Name:        f.Workload.GetName(),
		Template:    f.Workload.Template,
		Pods:        f.staying,
		Replicas:    f.replicas(),
		Patience:    f.options.progressDeadline,
		MayLackPods: f.MayLackPods(),
		Bypass:      f.whyNoSteps(),
	}
	if set, isStatefulSet := f.Workload.kind.(statefulSet); isStatefulSet {
		awaited := set.awaitedPod(f.staying)
		w.AwaitsOldPod = awaited != nil && f.isOld(awaited)
	}
	if f.Workload.Kind == apiobject.Deployment {
		w.MakesStablePods = len(f.replicaSets) == 1
		w.MayLackPods = !f.seesLabelledPods() && f.Workload.Held()
	}
	if len(f.replicaSets) > 1 {
		w.CannotReturn = "an earlier rolling update has not finished"
	}
	return steps.Follow(f.Steps, w)
}

// whyNoSteps says why the workload's own controller replaces the pods, or "".
func (f *facts) whyNoSteps() string {
	switch {
	case f.Workload.wrongStrategy != "":
		return "updateStrategy.type is " + f.Workload.wrongStrategy + ", not OnDelete"
	case f.rolling():
		return "the Deployment is not held, so its own controller replaces the pods"
	case len(f.replicaSets) == 1 && !f.hasOldReplicaSet:
		return "the Deployment's own controller has replaced the pods"
	default:
		return ""
	}
}

// podsWithTracks includes a StatefulSet's pods beyond its replicas, which serve while one within them is broken.
func (f *facts) podsWithTracks() rollout.Pods {
	if f.Workload.Kind == apiobject.StatefulSet {
		return f.active
	}
	return f.staying
}
