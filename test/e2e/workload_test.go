package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	rolloutsclient "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

type workloadKind string

const (
	deploymentKind  workloadKind = "Deployment"
	statefulSetKind workloadKind = "StatefulSet"
	daemonSetKind   workloadKind = "DaemonSet"
)

var workloadKinds = []workloadKind{deploymentKind, statefulSetKind, daemonSetKind}

// workload is a Deployment, StatefulSet or DaemonSet under test.
//
// These kinds name their fields as a CloneSet does, so they are built and changed by a CloneSet's edits. The API
// server refuses an edit of a field that the kind lacks.
type workload struct {
	*scene
	kind workloadKind
	name string
}

func (s *scene) workloads(kind workloadKind) dynamic.ResourceInterface {
	resource := appsv1.SchemeGroupVersion.WithResource(strings.ToLower(string(kind)) + "s")
	return get(dynamic.NewForConfig(s.Config))(s).Resource(resource).Namespace(s.namespace)
}

// workloadManifest is webSet as another kind that has opted in. A DaemonSet ignores the count.
func (s *scene) workloadManifest(kind workloadKind, count int32, edits ...edit) string {
	s.Helper()
	object := s.webSet(count)
	object.TypeMeta = metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: string(kind)}
	object.Spec.UpdateStrategy = v1alpha1.CloneSetUpdateStrategy{Type: "OnDelete"}
	optIn(object)
	if s.real {
		object.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: cluster.RealNodeName}
	}
	if kind == deploymentKind {
		object.Spec.UpdateStrategy.Type = ""
		// Its own budget, 25%, is none of a few pods.
		annotation(berthv1alpha1.MaxUnavailableAnnotation, "1")(object)
	}
	if kind == daemonSetKind {
		object.Spec.Replicas = nil
	}
	for _, edit := range edits {
		edit(object)
	}
	return string(get(json.Marshal(object))(s))
}

// newWorkload creates a workloadManifest.
func (s *scene) newWorkload(kind workloadKind, count int32, edits ...edit) workload {
	s.Helper()
	object := &unstructured.Unstructured{}
	s.must(object.UnmarshalJSON([]byte(s.workloadManifest(kind, count, edits...))))
	strict := metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict}
	get(s.workloads(kind).Create(s.ctx, object, strict))(s)
	return workload{s, kind, object.GetName()}
}

// runningWorkload is newWorkload, waited for.
func (s *scene) runningWorkload(kind workloadKind, count int32, edits ...edit) workload {
	s.Helper()
	web := s.newWorkload(kind, count, edits...)
	web.awaitDone()
	return web
}

func optIn(c *v1alpha1.CloneSet) { podLabel(berthv1alpha1.InPlaceLabel, "true")(c) }

func optOut(c *v1alpha1.CloneSet) { delete(c.Spec.Template.Labels, berthv1alpha1.InPlaceLabel) }

func withoutAnnotation(key string) edit {
	return func(c *v1alpha1.CloneSet) { delete(c.Annotations, key) }
}

func gracePeriod(seconds string) edit {
	return annotation(berthv1alpha1.GracePeriodAnnotation, seconds)
}

func budget(value string) edit { return annotation(berthv1alpha1.MaxUnavailableAnnotation, value) }

// String names the workload for kubectl.
func (w workload) String() string { return strings.ToLower(string(w.kind)) + "/" + w.name }

func (w workload) object() *unstructured.Unstructured {
	w.Helper()
	return get(w.workloads(w.kind).Get(w.ctx, w.name, metav1.GetOptions{}))(w.scene)
}

func (w workload) deployment() *appsv1.Deployment {
	w.Helper()
	return get(w.Kube.AppsV1().Deployments(w.namespace).Get(w.ctx, w.name, metav1.GetOptions{}))(w.scene)
}

func (w workload) statefulSet() *appsv1.StatefulSet {
	w.Helper()
	return get(w.Kube.AppsV1().StatefulSets(w.namespace).Get(w.ctx, w.name, metav1.GetOptions{}))(w.scene)
}

func (w workload) daemonSet() *appsv1.DaemonSet {
	w.Helper()
	return get(w.Kube.AppsV1().DaemonSets(w.namespace).Get(w.ctx, w.name, metav1.GetOptions{}))(w.scene)
}

func (w workload) edit(edits ...edit) {
	w.Helper()
	object := &v1alpha1.CloneSet{}
	w.must(json.Unmarshal(get(w.object().MarshalJSON())(w.scene), object))
	before := get(json.Marshal(object))(w.scene)
	for _, edit := range edits {
		edit(object)
	}
	after := get(json.Marshal(object))(w.scene)
	w.patch(string(get(jsonpatch.CreateMergePatch(before, after))(w.scene)))
}

// patch sends a merge patch.
func (w workload) patch(patch string, subresources ...string) {
	w.Helper()
	strict := metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}
	get(w.workloads(w.kind).Patch(w.ctx, w.name, types.MergePatchType, []byte(patch), strict, subresources...))(w.scene)
}

// scale goes through the subresource, as an autoscaler does.
func (w workload) scale(count int) {
	w.Helper()
	w.patch(fmt.Sprintf(`{"spec":{"replicas":%d}}`, count), "scale")
}

// apply sends a workloadManifest by server-side apply.
func (w workload) apply(count int32, edits ...edit) {
	w.Helper()
	get(w.kubectl(w.workloadManifest(w.kind, count, edits...), "apply", "--server-side", "-f", "-"))(w.scene)
}

// expectNoDrift fails the test if a server-side diff with such a workloadManifest shows anything.
func (w workload) expectNoDrift(count int32, edits ...edit) {
	w.Helper()
	// kubectl reads the object and then makes its dry run, so a write between the two shows as a difference too.
	w.eventually(func() error {
		_, err := w.kubectl(w.workloadManifest(w.kind, count, edits...), "diff", "--server-side", "-f", "-")
		return err
	})
}

// rollout runs kubectl rollout, which must succeed.
func (w workload) rollout(verb string, flags ...string) string {
	w.Helper()
	return get(w.kubectl("", append([]string{"rollout", verb, w.String()}, flags...)...))(w.scene)
}

func (w workload) awaitRolloutStatus() {
	w.Helper()
	w.rollout("status", "--timeout="+patience.String())
}

func (w workload) state() (*berthv1alpha1.RolloutState, error) {
	name := berthv1alpha1.WorkloadReference{Kind: string(w.kind), Name: w.name}.StateName()
	states := get(rolloutsclient.NewForConfig(w.Config))(w.scene).BerthV1alpha1().RolloutStates(w.namespace)
	return states.Get(w.ctx, name, metav1.GetOptions{})
}

// reports returns the RolloutState's status, and an error unless it has such a condition for the latest generation.
func (w workload) reports(conditionType, reason string, parts ...string) (berthv1alpha1.RolloutStateStatus, error) {
	w.Helper()
	state, err := w.state()
	if err != nil {
		return berthv1alpha1.RolloutStateStatus{}, err
	}
	status := state.Status
	if generation := w.object().GetGeneration(); status.WorkloadGeneration != generation {
		return status, fmt.Errorf("generation %d is not observed in %+v", generation, status)
	}
	condition := meta.FindStatusCondition(status.Conditions, conditionType)
	if condition == nil || (reason != anyReason && condition.Reason != reason) {
		return status, fmt.Errorf("no %s with reason %q in %+v", conditionType, reason, status)
	}
	return status, containsAll(condition.Message, parts...)
}

const anyReason = ""

func (w workload) awaitCondition(
	conditionType, reason string, parts ...string,
) (status berthv1alpha1.RolloutStateStatus) {
	w.Helper()
	w.eventually(func() (err error) {
		status, err = w.reports(conditionType, reason, parts...)
		return err
	})
	return status
}

func (w workload) awaitProgress(reason string, parts ...string) berthv1alpha1.RolloutStateStatus {
	w.Helper()
	return w.awaitCondition(berthv1alpha1.ConditionProgressing, reason, parts...)
}

// awaitDone waits until both Berth and the kind's own controller say that the rollout is over.
func (w workload) awaitDone() berthv1alpha1.RolloutStateStatus {
	w.Helper()
	status := w.awaitProgress(berthv1alpha1.ReasonComplete)
	pods := w.ownPods()
	counted := status.UpdatedAvailableReplicas == status.DesiredReplicas && int(status.DesiredReplicas) == len(pods)
	stalled := meta.FindStatusCondition(status.Conditions, berthv1alpha1.ConditionStalled) != nil
	outOfService := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !observe.Serving(&pod) })
	if !counted || stalled || outOfService {
		w.Fatalf("complete, but there are %d pods and the status is %+v", len(pods), status)
	}
	w.awaitRolledOut()
	return status
}

// ownPods leaves out those of the namespace's other workloads.
func (w workload) ownPods() []corev1.Pod {
	w.Helper()
	selector, _, err := unstructured.NestedStringMap(w.object().Object, "spec", "selector", "matchLabels")
	w.must(err)
	return slices.DeleteFunc(w.pods(), func(pod corev1.Pod) bool {
		return !labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels))
	})
}

// awaitRolledOut waits until the workload's own status says that all pods are updated and available.
func (w workload) awaitRolledOut() {
	w.Helper()
	checks := map[workloadKind]func() error{
		deploymentKind:  w.deploymentRolledOut,
		statefulSetKind: w.statefulSetRolledOut,
		daemonSetKind:   w.daemonSetRolledOut,
	}
	w.eventually(checks[w.kind])
}

func allEqual(counts ...int32) bool { return slices.Min(counts) == slices.Max(counts) }

func (w workload) deploymentRolledOut() error {
	d := w.deployment()
	if _, marked := d.Annotations[berthv1alpha1.HeldAnnotation]; marked || d.Spec.Paused {
		return fmt.Errorf("paused is %t, and the annotations are %v", d.Spec.Paused, d.Annotations)
	}
	s := d.Status
	counted := allEqual(*d.Spec.Replicas, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas)
	if s.ObservedGeneration != d.Generation || !counted {
		return fmt.Errorf("generation %d has the status %+v", d.Generation, s)
	}
	withTemplate := slices.DeleteFunc(w.replicaSets(), func(set appsv1.ReplicaSet) bool {
		delete(set.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		return !equality.Semantic.DeepEqual(set.Spec.Template, d.Spec.Template)
	})
	return expect(len(withTemplate) == 1, "%d ReplicaSets have the Deployment's template", len(withTemplate))
}

func (w workload) statefulSetRolledOut() error {
	set := w.statefulSet()
	s := set.Status
	counted := allEqual(*set.Spec.Replicas, s.Replicas, s.UpdatedReplicas, s.CurrentReplicas, s.AvailableReplicas)
	current := s.ObservedGeneration == set.Generation && s.CurrentRevision == s.UpdateRevision
	return expect(counted && current, "generation %d has the status %+v", set.Generation, s)
}

func (w workload) daemonSetRolledOut() error {
	set := w.daemonSet()
	s := set.Status
	counted := allEqual(s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable)
	return expect(counted && s.ObservedGeneration == set.Generation, "generation %d has the status %+v",
		set.Generation, s)
}

// awaitOptedOut waits until the kind's own controller is done and the RolloutState is gone.
func (w workload) awaitOptedOut() {
	w.Helper()
	w.awaitRolledOut()
	w.eventually(func() error {
		_, err := w.state()
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, errors.New("the RolloutState is still there"))
	})
}

func (s *scene) replicaSets() []appsv1.ReplicaSet {
	s.Helper()
	return get(s.Kube.AppsV1().ReplicaSets(s.namespace).List(s.ctx, metav1.ListOptions{}))(s).Items
}

func (w workload) expectHeld() {
	w.Helper()
	if d := w.deployment(); !d.Spec.Paused || d.Annotations[berthv1alpha1.HeldAnnotation] != "true" {
		w.Fatalf("not held: paused is %t, and the annotations are %v", d.Spec.Paused, d.Annotations)
	}
}

// writes returns the controller's stored writes in this namespace.
func (s *scene) writes() []cluster.Request {
	s.Helper()
	return slices.DeleteFunc(get(s.Requests(s.namespace))(s), func(r cluster.Request) bool {
		stored := r.Writes() && !r.DryRun && r.Code < 300
		return r.User != cluster.Controller || !stored
	})
}

func (s *scene) expectNoPodWritten() {
	s.Helper()
	for _, r := range s.writes() {
		if strings.HasPrefix(r.Resource, "pods") {
			s.Errorf("the controller sent %s %s", r.Verb, r.URI)
		}
	}
}

// keptPods returns the names of the pods that were there before.
func (s *scene) keptPods(before []corev1.Pod) (names []string) {
	s.Helper()
	for _, pod := range s.pods() {
		if slices.Contains(uids(before), pod.UID) {
			names = append(names, pod.Name)
		}
	}
	return names
}
