package plan

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/forecast"
)

// edited returns a changed copy of the workload, which its own controller is supposed to have seen.
func (w Workload) edited(edit func(Workload)) Workload {
	copied := Describe(w.DeepCopyObject().(apiobject.Object))
	if copied.GetAnnotations() == nil {
		copied.SetAnnotations(map[string]string{})
	}
	edit(copied)
	described := Describe(copied.Object)
	described.Observed = true
	return described
}

// Resumed supposes that a user ends any pause. The admission policy then holds a Deployment that has opted in.
func (s Snapshot) Resumed() Snapshot {
	s.Workload = s.Workload.edited(func(w Workload) {
		delete(w.GetAnnotations(), berthv1alpha1.PausedAnnotation)
		if w.stopped() {
			w.kind.(deployment).setHeld(w.optsIn())
		}
	})
	return s
}

// WithoutSteps supposes that the workload names no RolloutPolicy.
func (s Snapshot) WithoutSteps() Snapshot {
	s.Workload = s.Workload.edited(func(w Workload) {
		delete(w.GetAnnotations(), berthv1alpha1.RolloutPolicyAnnotation)
	})
	return s
}

func (d deployment) setHeld(held bool) {
	d.Spec.Paused = held
	delete(d.Annotations, berthv1alpha1.HeldAnnotation)
	if held {
		d.Annotations[berthv1alpha1.HeldAnnotation] = "true"
	}
}

// OptedIn supposes that the workload had opted in before any of its pods was made, and is not paused.
func (s Snapshot) OptedIn() Snapshot {
	supposed := Snapshot{Pulls: s.Pulls, Steps: s.Steps}
	supposed.Workload = s.Resumed().Workload.edited(optIn)
	for _, r := range s.History {
		if r.Template != nil {
			labelled := &revision.Revision{ControllerRevision: r.ControllerRevision, Template: r.Template.DeepCopy()}
			addInPlaceLabel(&labelled.Template.ObjectMeta)
			supposed.History = supposed.History.With(labelled)
		}
	}
	for _, rs := range s.ReplicaSets {
		rs = rs.DeepCopy()
		addInPlaceLabel(&rs.ObjectMeta)
		addInPlaceLabel(&rs.Spec.Template.ObjectMeta)
		supposed.ReplicaSets = append(supposed.ReplicaSets, rs)
	}
	for _, pod := range s.Pods {
		supposed.Pods = append(supposed.Pods, optedInPod(pod))
	}
	return supposed
}

func optIn(w Workload) {
	addInPlaceLabel(&w.Template.ObjectMeta)
	switch kind := w.kind.(type) {
	case deployment:
		kind.setHeld(true)
	case statefulSet:
		kind.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	case daemonSet:
		kind.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	}
}

func addInPlaceLabel(meta *metav1.ObjectMeta) {
	metav1.SetMetaDataLabel(meta, berthv1alpha1.InPlaceLabel, "true")
}

// optedInPod returns a copy that has what the label and the admission policies would have given the pod.
func optedInPod(pod *corev1.Pod) *corev1.Pod {
	const gate = v1alpha1.InPlaceUpdateReady
	pod = pod.DeepCopy()
	addInPlaceLabel(&pod.ObjectMeta)
	if !podstate.HasGate(pod, gate) {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
		open := corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue}
		pod.Status.Conditions = append(pod.Status.Conditions, open)
	}
	return pod
}

// WithAnotherImage supposes that the first container gets an image that it has never had, and that admission treats
// that as it does the template's. No dry run could tell: a policy may refuse an image that does not exist.
func (s Snapshot) WithAnotherImage() Snapshot {
	const suffix = "-next"
	admitted := s.Admission.NewPods[s.Update().Name].DeepCopy()
	s.Workload = s.Workload.edited(func(w Workload) { w.Template.Spec.Containers[0].Image += suffix })
	template := s.Workload.storedTemplate()
	s.History = s.History.With(forecast.NextRevision(s.History, s.Workload.GetName()+"-supposed", template))
	if admitted == nil {
		return s
	}
	if container := podstate.Container(&admitted.Spec, template.Spec.Containers[0].Name); container != nil {
		container.Image += suffix
	}
	s.Admission.NewPods = maps.Clone(s.Admission.NewPods)
	s.Admission.NewPods[s.Update().Name] = admitted
	return s
}
