package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/retry"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthclient "github.com/berth-project/berth/pkg/client/clientset/versioned/typed/apps/v1alpha1"
	"github.com/berth-project/berth/test/observe"
	"github.com/berth-project/berth/test/simnode"
)

// set is a CloneSet under test.
type set struct {
	*scene
	name string
}

type edit func(*v1alpha1.CloneSet)

func (s *scene) sets() berthclient.CloneSetInterface {
	return s.Berth.AppsV1alpha1().CloneSets(s.namespace)
}

// webSet is "web": pods of web:v1 that update in place, one at a time, without pulling first.
func (s *scene) webSet(count int32) *v1alpha1.CloneSet {
	labels := func() map[string]string { return map[string]string{"app": "web"} }
	object := &v1alpha1.CloneSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "web",
			Annotations: map[string]string{v1alpha1.PullFirstAnnotation: "false"},
		},
		Spec: v1alpha1.CloneSetSpec{
			Replicas: &count,
			Selector: &metav1.LabelSelector{MatchLabels: labels()},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels()},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:v1"}}},
			},
			UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{
				Type:           "InPlaceIfPossible",
				MaxUnavailable: new(intstr.FromInt32(1)),
			},
		},
	}
	if s.real {
		object.Spec.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
			ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}},
			PeriodSeconds:  1,
			TimeoutSeconds: 10,
		}
	} else {
		simnode.Place(&object.Spec.Template.Spec)
	}
	return object
}

// newSet creates webSet with some edits.
func (s *scene) newSet(count int32, edits ...edit) set {
	s.Helper()
	object := s.webSet(count)
	for _, edit := range edits {
		edit(object)
	}
	get(s.sets().Create(s.ctx, object, metav1.CreateOptions{}))(s)
	return set{s, object.Name}
}

// runningSet is newSet, waited for.
func (s *scene) runningSet(count int32, edits ...edit) set {
	s.Helper()
	web := s.newSet(count, edits...)
	web.awaitDone()
	return web
}

func (w set) object() *v1alpha1.CloneSet {
	w.Helper()
	return get(w.sets().Get(w.ctx, w.name, metav1.GetOptions{}))(w.scene)
}

func (w set) edit(edits ...edit) {
	w.Helper()
	w.must(retry.OnError(retry.DefaultBackoff, func(error) bool { return true }, func() error {
		object := w.object()
		for _, edit := range edits {
			edit(object)
		}
		_, err := w.sets().Update(w.ctx, object, metav1.UpdateOptions{})
		return err
	}))
}

// await waits for a status of the latest generation that passes check.
func (w set) await(check func(*v1alpha1.CloneSetStatus) error) (status *v1alpha1.CloneSetStatus) {
	w.Helper()
	w.eventually(func() error {
		object := w.object()
		status = &object.Status
		if status.ObservedGeneration != object.Generation {
			return fmt.Errorf("generation %d is not observed", object.Generation)
		}
		if err := check(status); err != nil {
			return fmt.Errorf("%w in %+v", err, *status)
		}
		return nil
	})
	return status
}

func (w set) awaitCondition(
	conditionType v1alpha1.CloneSetConditionType, reason string, parts ...string,
) *v1alpha1.CloneSetStatus {
	w.Helper()
	return w.await(func(status *v1alpha1.CloneSetStatus) error {
		condition := status.Condition(conditionType)
		if condition == nil || condition.Reason != reason {
			return fmt.Errorf("no %s with reason %s", conditionType, reason)
		}
		return containsAll(condition.Message, parts...)
	})
}

func (w set) awaitProgress(reason string, parts ...string) *v1alpha1.CloneSetStatus {
	w.Helper()
	return w.awaitCondition(v1alpha1.CloneSetConditionProgressing, reason, parts...)
}

// awaitDone waits for the end of the rollout, after which no failure may remain.
func (w set) awaitDone() *v1alpha1.CloneSetStatus {
	w.Helper()
	status := w.awaitProgress(v1alpha1.ReasonCloneSetAvailable)
	healthy := len(status.Conditions) == 2 && status.Conditions[0].Status == corev1.ConditionTrue
	if status.CurrentRevision != status.UpdateRevision || !healthy {
		w.Fatalf("done, but the status is %+v", status)
	}
	return status
}

func (w set) awaitCounts(replicas, ready, updated int32) {
	w.Helper()
	w.await(func(s *v1alpha1.CloneSetStatus) error {
		return expect(s.Replicas == replicas && s.ReadyReplicas == ready && s.UpdatedReplicas == updated,
			"want %d replicas, %d ready, %d updated", replicas, ready, updated)
	})
}

// resync proves that the controller has planned again since the call, without changing what it should do.
func (w set) resync() {
	w.Helper()
	w.edit(func(c *v1alpha1.CloneSet) { *c.Spec.RevisionHistoryLimit++ })
	w.await(func(*v1alpha1.CloneSetStatus) error { return nil })
}

func countOrPercent(text string) *intstr.IntOrString {
	if count, err := strconv.ParseInt(text, 10, 32); err == nil {
		return new(intstr.FromInt32(int32(count)))
	}
	return new(intstr.FromString(text))
}

func named(name string) edit {
	return func(c *v1alpha1.CloneSet) {
		c.Name = name
		app := strings.Trim(name[:min(len(name), 60)], "-.")
		c.Spec.Selector.MatchLabels["app"] = app
		c.Spec.Template.Labels["app"] = app
	}
}

func image(name string) edit {
	return func(c *v1alpha1.CloneSet) { c.Spec.Template.Spec.Containers[0].Image = name }
}

func replicas(count int32) edit { return func(c *v1alpha1.CloneSet) { c.Spec.Replicas = &count } }

func strategy(name v1alpha1.CloneSetUpdateStrategyType) edit {
	return func(c *v1alpha1.CloneSet) { c.Spec.UpdateStrategy.Type = name }
}

func budgets(maxUnavailable, maxSurge string) edit {
	return func(c *v1alpha1.CloneSet) {
		c.Spec.UpdateStrategy.MaxUnavailable = countOrPercent(maxUnavailable)
		c.Spec.UpdateStrategy.MaxSurge = countOrPercent(maxSurge)
	}
}

func partition(value string) edit {
	return func(c *v1alpha1.CloneSet) { c.Spec.UpdateStrategy.Partition = countOrPercent(value) }
}

func paused(value bool) edit {
	return func(c *v1alpha1.CloneSet) { c.Spec.UpdateStrategy.Paused = value }
}

func grace(seconds int32) edit {
	return func(c *v1alpha1.CloneSet) {
		c.Spec.UpdateStrategy.InPlaceUpdateStrategy = &v1alpha1.InPlaceUpdateStrategy{GracePeriodSeconds: seconds}
	}
}

func minReady(seconds int32) edit {
	return func(c *v1alpha1.CloneSet) { c.Spec.MinReadySeconds = seconds }
}

func annotation(key, value string) edit {
	return func(c *v1alpha1.CloneSet) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, key, value) }
}

func pullFirst(c *v1alpha1.CloneSet) { delete(c.Annotations, v1alpha1.PullFirstAnnotation) }

func podLabel(key, value string) edit {
	return func(c *v1alpha1.CloneSet) { metav1.SetMetaDataLabel(&c.Spec.Template.ObjectMeta, key, value) }
}

func podAnnotation(key, value string) edit {
	return func(c *v1alpha1.CloneSet) { metav1.SetMetaDataAnnotation(&c.Spec.Template.ObjectMeta, key, value) }
}

func container(change func(*corev1.Container)) edit {
	return func(c *v1alpha1.CloneSet) { change(&c.Spec.Template.Spec.Containers[0]) }
}

func env(name, value string) edit {
	return container(func(c *corev1.Container) { c.Env = []corev1.EnvVar{{Name: name, Value: value}} })
}

func hasImage(name string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == name }
}

// inService is for a test that waits for a drain to end. Ready alone does not show that: a status write which the
// kubelet had in flight can make a pod Ready for a moment after its gate has closed.
func inService(pod *corev1.Pod) bool {
	isClosed := func(gate corev1.PodReadinessGate) bool {
		return !podstate.Is(pod, gate.ConditionType, corev1.ConditionTrue)
	}
	return observe.Serving(pod) && !slices.ContainsFunc(pod.Spec.ReadinessGates, isClosed)
}

func serves(image string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return hasImage(image)(pod) && inService(pod) }
}

func inGracePeriod(pod *corev1.Pod) bool {
	return pod.Annotations[v1alpha1.InPlaceUpdateGraceAnnotation] != ""
}
