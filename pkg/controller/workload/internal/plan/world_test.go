package plan

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const (
	oldRevision = "web-old"
	newRevision = "web-new"
)

// world is a workload whose image has just changed from "old" to "new".
// Its pods, web-0 to web-3, are old and available.
type world struct {
	Snapshot
	object apiobject.Object
	now    time.Time
}

func templateWith(image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web", berthv1alpha1.InPlaceLabel: "true"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: image}}},
	}
}

func workloadMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "web", UID: "web", Generation: 2, Annotations: map[string]string{}}
}

// heldDeployment has the default strategy, under which one of its four pods may be unavailable.
func heldDeployment() *world {
	quarter := new(intstr.FromString("25%"))
	d := &appsv1.Deployment{
		ObjectMeta: workloadMeta(),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(4)),
			Template: templateWith("new"),
			Paused:   true,
		},
		Status: appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 4, AvailableReplicas: 4},
	}
	d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: quarter, MaxSurge: quarter}
	d.Annotations[berthv1alpha1.HeldAnnotation] = "true"

	w := newWorld(d)
	active := w.addReplicaSet("first", "old", 4, "1")
	w.addPods(apiobject.ReplicaSet.ControllerRef(active), templateHashLabel, "first")
	return w
}

func onDeleteStatefulSet() *world {
	set := &appsv1.StatefulSet{
		ObjectMeta: workloadMeta(),
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(4)), Template: templateWith("new")},
		Status: appsv1.StatefulSetStatus{
			ObservedGeneration: 2, Replicas: 4, CurrentRevision: oldRevision, UpdateRevision: newRevision,
		},
	}
	set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	w := newWorld(set)
	w.addPods(apiobject.StatefulSet.ControllerRef(set), hashLabel, oldRevision)
	return w
}

func onDeleteDaemonSet() *world {
	set := &appsv1.DaemonSet{
		ObjectMeta: workloadMeta(),
		Spec:       appsv1.DaemonSetSpec{Template: templateWith("new")},
		Status:     appsv1.DaemonSetStatus{ObservedGeneration: 2, DesiredNumberScheduled: 4, CurrentNumberScheduled: 4},
	}
	set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	w := newWorld(set)
	w.addPods(apiobject.DaemonSet.ControllerRef(set), hashLabel, revision.Hash(oldRevision))
	return w
}

func newWorld(object apiobject.Object) *world {
	w := &world{object: object, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.storeRevision(oldRevision, templateWith("old"))
	w.storeRevision(newRevision, templateWith("new"))
	w.Status = berthv1alpha1.RolloutStateStatus{UpdateRevision: oldRevision, LastAvailableRevision: oldRevision}
	return w
}

func (w *world) storeRevision(name string, template corev1.PodTemplateSpec) {
	object := &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: name}, Revision: w.History.NextNumber()}
	stored := &revision.Revision{ControllerRevision: object, Template: podtemplate.Defaulted(&template)}
	w.History = w.History.With(stored)
}

func (w *world) addReplicaSet(hash, image string, replicas int32, number string) *appsv1.ReplicaSet {
	rs := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "web-" + hash,
			Labels:      templateWith(image).Labels,
			Annotations: map[string]string{revisionAnnotation: number},
		},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: &replicas,
			Selector: metav1.SetAsLabelSelector(map[string]string{"app": "web", templateHashLabel: hash}),
			Template: templateWith(image),
		},
	}
	rs.UID = w.object.GetUID() + "-rs"
	if len(w.ReplicaSets) > 0 {
		rs.UID = w.ReplicaSets[len(w.ReplicaSets)-1].UID + "+"
	}
	rs.Labels[templateHashLabel] = hash
	rs.Spec.Template.Labels[templateHashLabel] = hash
	w.ReplicaSets = append(w.ReplicaSets, rs)
	return rs
}

// addPods makes web-0 the youngest, so that the default order is the reverse of a StatefulSet's.
func (w *world) addPods(owner metav1.OwnerReference, revisionKey, revisionValue string) {
	for i := range 4 {
		template := w.History.Named(oldRevision).Template.DeepCopy()
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name = fmt.Sprint("web-", i)
		pod.CreationTimestamp = metav1.NewTime(w.now.Add(-time.Duration(2+i) * time.Hour))
		pod.OwnerReferences = []metav1.OwnerReference{owner}
		pod.Labels[revisionKey] = revisionValue
		pod.Spec.NodeName = "node"
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
		pod.Status.Phase = corev1.PodRunning
		w.setCondition(pod, corev1.PodReady, corev1.ConditionTrue)
		w.setCondition(pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionTrue)
		w.Pods = append(w.Pods, pod)
	}
}

func (w *world) setCondition(pod *corev1.Pod, condition corev1.PodConditionType, status corev1.ConditionStatus) {
	podstate.SetCondition(pod, corev1.PodCondition{Type: condition, Status: status}, w.now.Add(-time.Minute))
}

func (w *world) deployment() *appsv1.Deployment   { return w.object.(*appsv1.Deployment) }
func (w *world) statefulSet() *appsv1.StatefulSet { return w.object.(*appsv1.StatefulSet) }

func (w *world) annotate(key, value string) { w.object.GetAnnotations()[key] = value }

// editTemplate changes the workload's template, and stores that as the new revision.
func (w *world) editTemplate(edit func(*corev1.PodTemplateSpec)) {
	template := Describe(w.object).Template
	edit(template)
	w.storeRevision(newRevision, *template)
}

func (w *world) addVariable() {
	w.editTemplate(func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "MODE", Value: "fast"}}
	})
}

func (w *world) revertTemplate() { *Describe(w.object).Template = templateWith("old") }

// updatePods leaves them as a completed update would.
func (w *world) updatePods(pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod.Generation = 2
		pod.Spec.Containers[0].Image = "new"
		pod.Labels[berthv1alpha1.RevisionLabel] = newRevision
	}
}

func (w *world) crash(pod *corev1.Pod) { w.setCondition(pod, corev1.PodReady, corev1.ConditionFalse) }

func (w *world) breakHighestPod() {
	w.updatePods(w.Pods[3])
	w.crash(w.Pods[3])
}

func (w *world) dropGates() {
	for _, pod := range w.Pods {
		pod.Spec.ReadinessGates = nil
		pod.Status.Conditions = pod.Status.Conditions[:1]
	}
}

// startDaemon has the node's daemon give this answer to the pull jobs that the next plan asks for.
func (w *world) startDaemon(result v1alpha1.PullResult) {
	request := v1alpha1.ImageTagSpec{Tag: "latest", OwnerReferences: []corev1.ObjectReference{{UID: "job"}}}
	answer := v1alpha1.ImageTagStatus{Tag: "latest", StartTime: new(metav1.NewTime(w.now)), PullResult: result}
	nodeImage := &v1alpha1.NodeImage{}
	nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{"new": {Tags: []v1alpha1.ImageTagSpec{request}}}
	nodeImage.Status.ImageStatuses = map[string]v1alpha1.ImageStatus{"new": {Tags: []v1alpha1.ImageTagStatus{answer}}}
	nodeImage.Status.Daemon = &v1alpha1.DaemonStatus{CanPull: true, RestartsContainers: true}
	w.Pulls = &rollout.Pulls{Node: func(string) (*corev1.Node, *v1alpha1.NodeImage) { return nil, nodeImage }}
	for _, job := range w.plan().PullJobs.Create {
		job.UID = "job"
		job.Status.StartTime = answer.StartTime
		w.Pulls.Jobs = append(w.Pulls.Jobs, job)
	}
}

var (
	pulled   = v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseSucceeded}
	pulling  = v1alpha1.PullResult{Phase: v1alpha1.ImagePhasePulling}
	notFound = v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseFailed, Reason: v1alpha1.PullNotFound}
)

func (w *world) plan() *Plan {
	w.Workload = Describe(w.object)
	return new(Make(w.Snapshot, w.now))
}

func (w *world) storeStatus() { w.Status = w.plan().Status(rollout.Failures{}) }

// timeOut stores the status now, and again once the deadline has passed with no progress.
func (w *world) timeOut() {
	w.storeStatus()
	w.now = w.now.Add(defaultProgressDeadlineSeconds*time.Second + time.Minute)
	w.storeStatus()
}

// actions maps pods' names to the types of their actions.
type actions map[string]string

// outcome is what a plan comes to.
type outcome struct {
	Actions          actions
	Commits, Release bool
	// Reason is that of the condition Progressing.
	Reason string
}

// planCase changes a world, and says what the next plan must come to.
type planCase struct {
	given func(*world)
	want  outcome
	// wantMessage is a part of the message of the condition Progressing.
	wantMessage string
}

func runCases(t *testing.T, newWorld func() *world, cases map[string]planCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			if c.given != nil {
				c.given(w)
			}
			plan := w.plan()

			conditions := plan.Status(rollout.Failures{}).Conditions
			progressing := meta.FindStatusCondition(conditions, berthv1alpha1.ConditionProgressing)
			got := outcome{Actions: actions{}, Commits: plan.Commit != nil, Release: plan.Release}
			got.Reason = progressing.Reason
			for _, action := range plan.Actions {
				got.Actions[action.Subject().Name] = reflect.TypeOf(action).Name()
			}
			expectEqual(t, got, c.want)
			if !strings.Contains(progressing.Message, c.wantMessage) {
				t.Errorf("the message %q lacks %q", progressing.Message, c.wantMessage)
			}
		})
	}
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
