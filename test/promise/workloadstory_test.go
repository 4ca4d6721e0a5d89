package promise

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

const deploymentKind = "Deployment"

// workloadStory is a story about "web" as a built-in kind. It begins at rest, opted in and with a budget of 1.
// The pods web-0 to web-2 run app:v1 and have the gate.
type workloadStory struct {
	*story
	kind string

	// These make up the workload.
	meta            metav1.ObjectMeta
	template        corev1.PodTemplateSpec
	replicas        int32
	minReady        int32
	paused          bool
	ownStrategy     bool
	ownBudget       intstr.IntOrString
	currentRevision string

	replicaSet *appsv1.ReplicaSet
	// revision is the name of the template's.
	revision string
}

// newWorkloadStory lets its caller change the beginning.
func newWorkloadStory(kind string, begin ...func(*workloadStory)) *workloadStory {
	s := &workloadStory{story: newCluster(), kind: kind, meta: named("web"), replicas: 3, ownBudget: *number(1)}
	s.meta.Annotations = map[string]string{v1alpha1.PullFirstAnnotation: "false"}
	s.template.Labels = map[string]string{"app": "web", berthv1alpha1.InPlaceLabel: "true"}
	s.template.Spec.Containers = []corev1.Container{{Name: "app", Image: "app:v1"}}
	s.template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
	for _, change := range begin {
		change(s)
	}
	s.edit(byOthers, func() {})
	s.storeRevision(byOthers)
	s.currentRevision = s.revision
	s.save(byOthers)
	if kind == deploymentKind {
		s.replicaSet = s.newReplicaSet("web-first", 3)
		s.store(s.replicaSet, byOthers)
	}
	for range 3 {
		s.addPod()
	}
	if berthv1alpha1.OptsIn(&s.template) {
		s.report(berthv1alpha1.ReasonComplete)
	}
	return s
}

func withoutGate(s *workloadStory) { s.template.Spec.ReadinessGates = nil }

func notOptedIn(s *workloadStory) {
	withoutGate(s)
	delete(s.template.Labels, berthv1alpha1.InPlaceLabel)
}

func controlledBy(kind, owner, name string) metav1.ObjectMeta {
	meta := named(name)
	meta.OwnerReferences = []metav1.OwnerReference{
		{Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)},
	}
	return meta
}

// save stores the workload as the story has it.
func (s *workloadStory) save(berth bool) {
	meta, template, selector := *s.meta.DeepCopy(), *s.template.DeepCopy(), &metav1.LabelSelector{}
	switch s.kind {
	case deploymentKind:
		rolling := &appsv1.RollingUpdateDeployment{MaxUnavailable: new(s.ownBudget), MaxSurge: number(1)}
		s.store(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Replicas: new(s.replicas), Selector: selector, Template: template, MinReadySeconds: s.minReady,
			Paused: s.paused, Strategy: appsv1.DeploymentStrategy{RollingUpdate: either(s.ownStrategy, nil, rolling)},
		}}, berth)
	case statefulSetKind:
		object := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Replicas: new(s.replicas), Selector: selector, Template: template, MinReadySeconds: s.minReady,
		}}
		object.Spec.UpdateStrategy.Type = either(s.ownStrategy, "", appsv1.OnDeleteStatefulSetStrategyType)
		object.Status.CurrentRevision = s.currentRevision
		s.store(object, berth)
	case daemonSetKind:
		object := &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{
			Selector: selector, Template: template, MinReadySeconds: s.minReady,
		}}
		object.Spec.UpdateStrategy.Type = either(s.ownStrategy, "", appsv1.OnDeleteDaemonSetStrategyType)
		object.Status.DesiredNumberScheduled = s.replicas
		s.store(object, berth)
	}
}

func (s *workloadStory) edit(berth bool, change func()) {
	change()
	s.meta.Generation++
	s.save(berth)
}

func (s *workloadStory) annotate(key, value string) {
	s.meta.Annotations[key] = value
	s.save(byOthers)
}

// editTemplate holds a Deployment, as the policy does.
func (s *workloadStory) editTemplate(change func(*corev1.PodTemplateSpec)) {
	s.edit(byOthers, func() {
		change(&s.template)
		if s.kind == deploymentKind {
			s.paused = true
			s.meta.Annotations[berthv1alpha1.HeldAnnotation] = "true"
		}
	})
	s.storeRevision(byOthers)
}

func (s *workloadStory) release(tag string) {
	s.editTemplate(func(template *corev1.PodTemplateSpec) { template.Spec.Containers[0].Image = "app:" + tag })
}

func (s *workloadStory) optOut() {
	s.edit(byOthers, func() { delete(s.template.Labels, berthv1alpha1.InPlaceLabel) })
}

func (s *workloadStory) endHold(berth bool) {
	s.edit(berth, func() {
		s.paused = false
		delete(s.meta.Annotations, berthv1alpha1.HeldAnnotation)
	})
}

func (s *workloadStory) storeRevision(berth bool) {
	data, err := json.Marshal(map[string]map[string]corev1.PodTemplateSpec{"spec": {"template": s.template}})
	s.judge(err)
	s.revision = fmt.Sprint("web-r", s.version())
	s.store(&appsv1.ControllerRevision{
		ObjectMeta: controlledBy(s.kind, "web", s.revision),
		Data:       runtime.RawExtension{Raw: data},
	}, berth)
}

func (s *workloadStory) newReplicaSet(name string, replicas int32) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		ObjectMeta: controlledBy(deploymentKind, "web", name),
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Template: *s.template.DeepCopy()},
	}
}

// finish ends a rollout whose pods are all updated.
func (s *workloadStory) finish() {
	switch s.kind {
	case deploymentKind:
		s.store(s.newReplicaSet(s.replicaSet.Name, 3), byBerth)
		s.endHold(byBerth)
	case statefulSetKind:
		s.currentRevision = s.revision
		s.save(byBerth)
	}
}

// addPod has the workload's controller create a pod, which then gets ready.
func (s *workloadStory) addPod() {
	i := len(s.pods)
	name := fmt.Sprint("web-", i)
	pod := &corev1.Pod{ObjectMeta: controlledBy(s.kind, "web", name), Spec: *s.template.Spec.DeepCopy()}
	pod.Labels = maps.Clone(s.template.Labels)
	if s.kind == deploymentKind {
		pod.OwnerReferences = controlledBy(replicaSetKind, s.replicaSet.Name, name).OwnerReferences
	} else {
		s.onRevision(pod)
	}
	pod.Spec.NodeName = fmt.Sprint("node", i%3)
	s.pods = append(s.pods, pod)
	s.store(pod, byOthers)
	if listsGate(&pod.Spec) {
		s.editPod(i, byOthers, gate(true))
	}
	s.editPod(i, byOthers, restarted, ready(true))
}

// onRevision is the podEdit that gives a pod the revision's label.
func (s *workloadStory) onRevision(pod *corev1.Pod) {
	switch s.kind {
	case deploymentKind:
		pod.Labels[berthv1alpha1.RevisionLabel] = s.revision
	case statefulSetKind:
		pod.Labels[appsv1.ControllerRevisionHashLabelKey] = s.revision
	case daemonSetKind:
		pod.Labels[appsv1.ControllerRevisionHashLabelKey] = strings.TrimPrefix(s.revision, "web-")
	}
}

// withTemplate is the podEdit that gives a pod the template's container and metadata.
func (s *workloadStory) withTemplate(pod *corev1.Pod) {
	template := s.template.DeepCopy()
	maps.Copy(pod.Labels, template.Labels)
	pod.Annotations = template.Annotations
	pod.Spec.Containers = template.Spec.Containers
}

func (s *workloadStory) apply(i int) { s.editPod(i, byBerth, s.onRevision, s.withTemplate) }

func (s *workloadStory) update(i int) {
	s.drain(i)
	s.apply(i)
	s.editPod(i, byOthers, restarted)
	s.reopen(i)
}

func (s *workloadStory) updateAll() {
	for i := range s.pods {
		s.update(i)
	}
}

// report stores a RolloutState that gives this reason, and counts the pods.
func (s *workloadStory) report(reason string, changes ...func(*berthv1alpha1.RolloutStateStatus)) {
	state := &berthv1alpha1.RolloutState{ObjectMeta: controlledBy(s.kind, "web", "state")}
	state.Status = berthv1alpha1.RolloutStateStatus{
		WorkloadGeneration: s.meta.Generation,
		DesiredReplicas:    s.replicas,
		Replicas:           int32(count(s.pods, alive)),
		UpdateRevision:     s.revision,
		Conditions: []metav1.Condition{
			{Type: berthv1alpha1.ConditionProgressing, Status: metav1.ConditionTrue, Reason: reason},
		},
	}
	for _, change := range changes {
		change(&state.Status)
	}
	s.store(state, byBerth)
}

func (s *workloadStory) reportFailure() {
	s.report("Failed", func(status *berthv1alpha1.RolloutStateStatus) {
		status.Conditions[0].Status = metav1.ConditionFalse
	})
}

func (s *workloadStory) deleteState() {
	state := &berthv1alpha1.RolloutState{ObjectMeta: controlledBy(s.kind, "web", "state")}
	s.observe(Change{Object: state, Gone: true, ByBerth: true})
}
