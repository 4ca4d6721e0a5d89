package preview_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/workload/preview"
)

var gate = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}

// world is a workload at rest, and an API server. The pods, web-0 to web-2, are ready and run web:v1. The highest is
// the oldest, so that the default order is the reverse of a StatefulSet's.
type world struct {
	preview.Snapshot
	t *testing.T
	// template is the workload's own.
	template *corev1.PodTemplateSpec
	// noPolicies keeps the gate from new pods, and refusal is the answer to their creation.
	noPolicies bool
	refusal    error
}

// standing says whether a workload had opted in when its pods were made.
type standing bool

const (
	optedIn    standing = true
	notOptedIn standing = false
)

func newWorld(t *testing.T, kind apiobject.Kind, opted standing) *world {
	w := &world{t: t}
	template := podtemplate.Defaulted(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:v1"}}},
	})
	if opted {
		template.Labels[berthv1alpha1.InPlaceLabel] = "true"
	}
	switch kind {
	case apiobject.Deployment:
		w.makeDeployment(template)
	case apiobject.StatefulSet:
		w.makeStatefulSet(template, opted)
	default:
		w.makeDaemonSet(template)
	}
	if opted || kind != apiobject.Deployment {
		w.storeRevision("web-v1")
	}
	return w
}

func objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       "default",
		Name:            name,
		UID:             types.UID(name),
		ResourceVersion: "1",
		Annotations:     map[string]string{},
	}
}

// makeDeployment gives it a budget of two pods.
func (w *world) makeDeployment(template *corev1.PodTemplateSpec) {
	d := &appsv1.Deployment{
		ObjectMeta: objectMeta("web"),
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(3)), Template: *template.DeepCopy()},
		Status:     appsv1.DeploymentStatus{Replicas: 3, UpdatedReplicas: 3},
	}
	d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
		MaxUnavailable: new(intstr.FromInt32(2)),
		MaxSurge:       new(intstr.FromString("25%")),
	}
	w.Workload = d
	w.template = &d.Spec.Template

	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "first"
	rs := &appsv1.ReplicaSet{
		ObjectMeta: objectMeta("web-first"),
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(3)), Template: *template},
	}
	rs.Labels = template.Labels
	rs.Spec.Selector = metav1.SetAsLabelSelector(template.Labels)
	w.ReplicaSets = append(w.ReplicaSets, rs)
	w.addPods(apiobject.ReplicaSet.ControllerRef(rs), template)
}

func (w *world) makeStatefulSet(template *corev1.PodTemplateSpec, opted standing) {
	set := &appsv1.StatefulSet{
		ObjectMeta: objectMeta("web"),
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(3)), Template: *template.DeepCopy()},
	}
	set.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
	if opted {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	}
	w.Workload = set
	w.template = &set.Spec.Template
	template.Labels[appsv1.ControllerRevisionHashLabelKey] = "web-v1"
	w.addPods(apiobject.StatefulSet.ControllerRef(set), template)
}

// makeDaemonSet is always OnDelete.
func (w *world) makeDaemonSet(template *corev1.PodTemplateSpec) {
	set := &appsv1.DaemonSet{
		ObjectMeta: objectMeta("web"),
		Spec:       appsv1.DaemonSetSpec{Template: *template.DeepCopy()},
		Status:     appsv1.DaemonSetStatus{DesiredNumberScheduled: 3},
	}
	set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	w.Workload = set
	w.template = &set.Spec.Template
	template.Labels[appsv1.ControllerRevisionHashLabelKey] = "v1"
	w.addPods(apiobject.DaemonSet.ControllerRef(set), template)
}

func (w *world) addPods(owner metav1.OwnerReference, template *corev1.PodTemplateSpec) {
	for i := range 3 {
		copied := template.DeepCopy()
		pod := &corev1.Pod{ObjectMeta: objectMeta(fmt.Sprint("web-", i)), Spec: copied.Spec}
		pod.Labels = copied.Labels
		pod.CreationTimestamp = metav1.Date(2020-i, time.January, 1, 0, 0, 0, 0, time.UTC)
		pod.OwnerReferences = []metav1.OwnerReference{owner}
		pod.Spec.NodeName = "node"
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		if berthv1alpha1.OptsIn(template) {
			pod.Spec.ReadinessGates = gate
			open := corev1.PodCondition{Type: v1alpha1.InPlaceUpdateReady, Status: corev1.ConditionTrue}
			pod.Status.Conditions = append(pod.Status.Conditions, open)
		}
		w.Pods = append(w.Pods, pod)
	}
}

// storeRevision stores the template as it is now.
func (w *world) storeRevision(name string) {
	data, err := revision.Encode(w.template)
	if err != nil {
		w.t.Fatal(err)
	}
	w.Revisions = append(w.Revisions, &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: w.template.DeepCopy().Labels},
		Revision:   int64(len(w.Revisions) + 1),
		Data:       runtime.RawExtension{Raw: data},
	})
}

func (w *world) deployment() *appsv1.Deployment   { return w.Workload.(*appsv1.Deployment) }
func (w *world) statefulSet() *appsv1.StatefulSet { return w.Workload.(*appsv1.StatefulSet) }

// edit changes a world.
type edit func(*world)

func newImage(w *world) { w.template.Spec.Containers[0].Image = "web:v2" }

func newArgument(w *world) { w.template.Spec.Containers[0].Args = []string{"--fast"} }

func addLabel(w *world) { w.template.Labels[berthv1alpha1.InPlaceLabel] = "true" }

func annotation(key, value string) edit {
	return func(w *world) { w.Workload.GetAnnotations()[key] = value }
}

func pausedSpec(w *world) { w.deployment().Spec.Paused = true }

func held(w *world) {
	pausedSpec(w)
	annotation(berthv1alpha1.HeldAnnotation, "true")(w)
}

func defaultBudget(w *world) {
	w.deployment().Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromString("25%"))
}

func replicas(count int32) edit {
	return func(w *world) {
		if d, isDeployment := w.Workload.(*appsv1.Deployment); isDeployment {
			d.Spec.Replicas = &count
		} else {
			w.statefulSet().Spec.Replicas = &count
		}
	}
}

func strategy(name appsv1.StatefulSetUpdateStrategyType) edit {
	return func(w *world) { w.statefulSet().Spec.UpdateStrategy.Type = name }
}

func noPolicies(w *world) { w.noPolicies = true }

func notCreatedYet(w *world) {
	w.Snapshot = preview.Snapshot{Workload: w.Workload}
	w.deployment().Status = appsv1.DeploymentStatus{}
}

func (w *world) apply(edits []edit) *world {
	for _, edit := range edits {
		edit(w)
	}
	return w
}

// client fails the test for any request that is not a dry run.
func (w *world) client() corev1client.CoreV1Interface {
	var pods []runtime.Object
	for _, pod := range w.Pods {
		pods = append(pods, pod)
	}
	client := fake.NewSimpleClientset(pods...)
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		pod := action.(clienttesting.CreateAction).GetObject().(*corev1.Pod).DeepCopy()
		if !w.noPolicies && pod.Labels[berthv1alpha1.InPlaceLabel] == "true" {
			pod.Spec.ReadinessGates = gate
		}
		return true, pod, w.refusal
	})
	w.t.Cleanup(func() {
		for _, action := range client.Actions() {
			if !isDryRun(action) {
				w.t.Errorf("%s %s is not a dry run", action.GetVerb(), action.GetResource().Resource)
			}
		}
	})
	return client.CoreV1()
}

func isDryRun(action clienttesting.Action) bool {
	switch action := action.(type) {
	case clienttesting.CreateActionImpl:
		return len(action.CreateOptions.DryRun) > 0
	case clienttesting.PatchActionImpl:
		return len(action.PatchOptions.DryRun) > 0
	default:
		return false
	}
}

// objects returns copies of all that the snapshot points to.
func (w *world) objects() (copies []runtime.Object) {
	for _, pod := range w.Pods {
		copies = append(copies, pod.DeepCopy())
	}
	for _, rs := range w.ReplicaSets {
		copies = append(copies, rs.DeepCopy())
	}
	return append(copies, w.Workload.DeepCopyObject())
}

// forecast also checks that it leaves the snapshot alone.
func (w *world) forecast() (*preview.Rollout, *preview.OptIn) {
	w.t.Helper()
	before := w.objects()
	rollout, optIn, err := preview.Forecast(w.t.Context(), w.client(), w.Snapshot, 10)
	if err != nil {
		w.t.Fatal(err)
	}
	expectEqual(w.t, w.objects(), before)
	return rollout, optIn
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
