package plan

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
)

type daemonSet struct{ *appsv1.DaemonSet }

func describeDaemonSet(set *appsv1.DaemonSet) Workload {
	w := Workload{
		Object:          set,
		Kind:            apiobject.DaemonSet,
		Template:        &set.Spec.Template,
		Selector:        set.Spec.Selector,
		Observed:        set.Status.ObservedGeneration >= set.Generation,
		ReportedPods:    int(set.Status.CurrentNumberScheduled + set.Status.NumberMisscheduled),
		replicas:        set.Status.DesiredNumberScheduled,
		minReadySeconds: set.Spec.MinReadySeconds,
		kind:            daemonSet{set},
	}
	if strategy := set.Spec.UpdateStrategy.Type; strategy != appsv1.OnDeleteDaemonSetStrategyType {
		w.wrongStrategy = string(strategy)
	}
	return w
}

func (d daemonSet) updateRevision(history revision.History) *revision.Revision {
	return history.Holding(podtemplate.Defaulted(&d.Spec.Template), "")
}

func (d daemonSet) completeTrialPod(pod *corev1.Pod, _ []*appsv1.ReplicaSet) {
	pod.GenerateName = d.Name + "-"
}
