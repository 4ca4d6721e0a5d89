package e2e

import (
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/observe"
	"github.com/berth-project/berth/test/simnode"
)

func (s *scene) awaitState(state string, serving bool) *corev1.Pod {
	s.Helper()
	return s.awaitPod("in state "+state, func(pod *corev1.Pod) bool {
		return pod.Labels[v1alpha1.LifecycleStateLabel] == state && observe.Serving(pod) == serving
	})
}

func TestHooksThroughAPodsLife(t *testing.T) {
	s := onRealNode(t)
	hook := func(label string) *v1alpha1.LifecycleHook {
		return &v1alpha1.LifecycleHook{LabelsHandler: map[string]string{label: "true"}, MarkPodNotReady: true}
	}
	web := s.newSet(1, podLabel("update", "true"), podLabel("delete", "true"), func(c *v1alpha1.CloneSet) {
		c.Spec.Lifecycle = &v1alpha1.Lifecycle{
			PreNormal:     hook("normal"),
			InPlaceUpdate: hook("update"),
			PreDelete:     hook("delete"),
		}
	})
	name := s.awaitState("PreparingNormal", true).Name
	answer := func(label, value string) { s.markPod(name, "labels", map[string]*string{label: &value}) }
	answer("normal", "true")
	web.awaitDone()

	web.edit(image("web:v2"))
	s.awaitState("PreparingUpdate", false)
	web.edit(image("web:v1"))
	web.awaitDone()
	s.expectRestarts(0)

	web.edit(image("web:v2"))
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, name, "inPlaceUpdate hook")
	answer("update", "false")
	s.awaitState("Updated", true)
	answer("update", "true")
	web.awaitDone()
	s.expectRunning("web:v2", "v2")

	web.edit(replicas(0))
	s.awaitState("PreparingDelete", false)
	answer("delete", "false")
	web.awaitDone()
}

func progressDeadline(seconds int32) edit {
	return func(c *v1alpha1.CloneSet) { c.Spec.ProgressDeadlineSeconds = &seconds }
}

func TestAutoRollbackAndPartitionRollback(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(4, annotation(v1alpha1.PartitionRollbackAnnotation, "true"))
	before := s.pods()
	verify := s.holdBudgets(3, 4)
	web.edit(image("web:v2"), partition("1"))
	web.awaitCounts(4, 4, 3)
	web.edit(partition("3"))
	web.awaitCounts(4, 4, 1)

	s.behave(simnode.Behaviour{Unready: hasImage("web:v3")})
	web.edit(image("web:v3"), partition("0"), progressDeadline(2))
	web.awaitProgress(v1alpha1.ReasonProgressDeadlineExceeded, "has timed out progressing")
	web.edit(annotation(v1alpha1.AutoRollbackAnnotation, "true"))
	status := web.awaitProgress(v1alpha1.ReasonRolledBack)
	s.eventually(func() error {
		return expect(s.everyPod(serves("web:v1")), "not rolled back")
	})
	s.awaitEvent(v1alpha1.ReasonRolledBack, status.LastAvailableRevision)
	if got := web.object().Spec.Template.Spec.Containers[0].Image; got != "web:v3" {
		s.Errorf("the spec was changed to %s", got)
	}

	web.edit(image("web:v2"), progressDeadline(600))
	web.awaitDone()
	verify()
	s.expectSamePods(before)
}

// autoscale has the real autoscaler scale "web" out. With no metrics server, it still enforces its minimum.
func (s *scene) autoscale(apiVersion, kind string, least int32) {
	s.Helper()
	autoscalers := s.Kube.AutoscalingV1().HorizontalPodAutoscalers(s.namespace)
	get(autoscalers.Create(s.ctx, &autoscalingv1.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference{APIVersion: apiVersion, Kind: kind, Name: "web"},
			MinReplicas:    &least,
			MaxReplicas:    least + 1,
		},
	}, metav1.CreateOptions{}))(s)
}

func TestAutoscalerAndDisruptionBudget(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1)
	s.autoscale("apps.kruise.io/v1alpha1", "CloneSet", 4)
	web.awaitCounts(4, 4, 4)

	budgets := s.Kube.PolicyV1().PodDisruptionBudgets(s.namespace)
	get(budgets.Create(s.ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       web.object().Spec.Selector,
			MaxUnavailable: countOrPercent("25%"),
		},
	}, metav1.CreateOptions{}))(s)
	s.eventually(func() error {
		status := get(budgets.Get(s.ctx, "web", metav1.GetOptions{}))(s).Status
		return expect(status.ExpectedPods == 4 && status.DisruptionsAllowed == 1, "the budget's status is %+v", status)
	})
	pods := s.pods()
	s.behave(simnode.Behaviour{Frozen: true})
	evict := func(pod corev1.Pod) error {
		return s.Kube.PolicyV1().Evictions(s.namespace).Evict(s.ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace,
			Name:      pod.Name,
		}})
	}
	first := evict(pods[0])
	second := evict(pods[1])
	if first != nil || !apierrors.IsTooManyRequests(second) {
		s.Errorf("the evictions gave %v and %v", first, second)
	}
}
