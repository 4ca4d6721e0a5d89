package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
	"github.com/berth-project/berth/test/simnode"
)

func (s *scene) hasPod(name string) bool {
	return slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Name == name })
}

func TestScaleInDoesNotWaitForMinReadySeconds(t *testing.T) {
	s := simulated(t)
	web := s.newSet(5, minReady(99999))
	web.awaitCounts(5, 5, 5)
	get(s.kubectl("", "scale", "clone/web", "--replicas=3"))(s)
	web.awaitCounts(3, 3, 3)
	web.awaitCondition(v1alpha1.CloneSetConditionAvailable, v1alpha1.ReasonMinimumReplicasUnavailable)
}

func TestPodsBecomeAvailableWithNoFurtherEvent(t *testing.T) {
	simulated(t).runningSet(2, minReady(3))
}

func TestScaleInRemovesNonServingPodsAndKeepsTheCanary(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(6, partition("5"))
	web.edit(image("web:v2"))
	web.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
	canary := s.awaitPod("of the new revision", hasImage("web:v2"))
	broken := s.awaitPod("of the old one", hasImage("web:v1"))
	s.behave(simnode.Behaviour{Unready: func(pod *corev1.Pod) bool { return pod.Name == broken.Name }})
	web.awaitCounts(6, 5, 1)

	web.edit(replicas(5))
	web.awaitCounts(5, 5, 1)
	web.edit(replicas(2))
	web.awaitCounts(2, 2, 1)
	if !s.hasPod(canary.Name) {
		s.Error("the canary is gone")
	}
}

func TestSpecifiedPodsGo(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(4, budgets("0", "1"))
	pods := s.pods()
	verify := s.holdBudgets(4, 5)
	s.markPod(pods[0].Name, "labels", map[string]*string{v1alpha1.SpecifiedDeleteLabel: new("")})
	s.eventually(func() error { return expect(!s.hasPod(pods[0].Name), "the labelled pod is still there") })
	web.awaitDone()
	verify()

	remaining := slices.DeleteFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Name == pods[1].Name })
	web.edit(replicas(3), func(c *v1alpha1.CloneSet) {
		c.Spec.ScaleStrategy.PodsToDelete = []string{pods[1].Name, "no-such-pod"}
	})
	s.eventually(func() error {
		names := web.object().Spec.ScaleStrategy.PodsToDelete
		return expect(len(names) == 0, "podsToDelete is still %v", names)
	})
	web.awaitDone()
	s.expectSamePods(remaining)
}

func TestPodThatLeavesTheSelectorIsReleased(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(2)
	name := s.pods()[0].Name
	s.markPod(name, "labels", map[string]*string{"app": new("quarantine")})
	s.eventually(func() error {
		released := len(s.pod(name).OwnerReferences) == 0
		return expect(released && len(s.pods()) == 3, "the pod is not released and replaced")
	})
	web.awaitDone()
}

func TestScaleUpWaitsForUnavailablePods(t *testing.T) {
	s := simulated(t)
	s.behave(simnode.Behaviour{Unready: func(*corev1.Pod) bool { return true }})
	web := s.newSet(7, func(c *v1alpha1.CloneSet) { c.Spec.ScaleStrategy.MaxUnavailable = countOrPercent("2") })
	s.awaitEvent("ScaleUpLimited")
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "waiting for pod web-", "ContainersNotReady")
	web.awaitCounts(2, 0, 2)
	s.behave(simnode.Behaviour{})
	web.awaitDone()
}

func TestQuotaBlocksOnlyCreation(t *testing.T) {
	s := simulated(t)
	s.setQuota(corev1.ResourcePods, "3")
	web := s.newSet(4, budgets("2", "0"))
	web.awaitCondition(v1alpha1.CloneSetConditionFailedScale, v1alpha1.ReasonFailedCreate, "exceeded quota")
	web.awaitCounts(3, 3, 3)
	s.awaitEvent(v1alpha1.ReasonFailedCreate, "exceeded quota")

	web.edit(image("web:v2"))
	web.awaitCounts(3, 3, 3)
	doomed := s.pods()[0].Name
	s.markPod(doomed, "labels", map[string]*string{v1alpha1.SpecifiedDeleteLabel: new("true")})
	s.eventually(func() error { return expect(!s.hasPod(doomed), "the labelled pod is still there") })

	s.must(s.Kube.CoreV1().ResourceQuotas(s.namespace).Delete(s.ctx, "quota", metav1.DeleteOptions{}))
	web.edit(minReady(1))
	web.awaitDone()
}

func TestEvictedPodsAreReplacedWithBackoff(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(3)
	evicted := uids(s.pods())
	s.behave(simnode.Behaviour{Reject: func(pod *corev1.Pod) bool { return slices.Contains(evicted, pod.UID) }})
	s.eventually(func() error {
		pods := s.pods()
		return expect(len(pods) == 3 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return slices.Contains(evicted, pod.UID) || !observe.Serving(&pod)
		}), "the evicted pods are not replaced and removed")
	})

	// Now every pod fails. By the fourth failure in a row, 2 + 4 seconds have been waited.
	web.edit(replicas(1))
	web.awaitDone()
	first := s.pods()[0]
	s.behave(simnode.Behaviour{Reject: func(*corev1.Pod) bool { return true }})
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "Evicted", "4 failures in a row")
	if pods := s.pods(); len(pods) > 2 || pods[0].CreationTimestamp.Sub(first.CreationTimestamp.Time).Seconds() < 6 {
		s.Errorf("%d pods exist, made at %v after one at %v",
			len(pods), pods[0].CreationTimestamp, first.CreationTimestamp)
	}
	s.behave(simnode.Behaviour{})
	web.awaitDone()
	s.eventually(func() error { return expect(len(s.pods()) == 1, "failed pods remain") })
}

func TestKubeletEvictionIsReplaced(t *testing.T) {
	s := onRealNode(t)
	// A pod that skips the scheduler and does not fit is failed by the kubelet.
	web := s.newSet(1, func(c *v1alpha1.CloneSet) { c.Spec.Template.Spec.NodeName = cluster.RealNodeName },
		container(func(c *corev1.Container) {
			c.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100000")}
		}))
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "OutOfcpu", "failures in a row")
	web.edit(container(func(c *corev1.Container) { c.Resources.Requests = nil }))
	web.awaitDone()
	s.eventually(func() error { return expect(len(s.pods()) == 1, "failed pods remain") })
}

func TestUnschedulablePodIsNamed(t *testing.T) {
	s := simulated(t)
	web := s.newSet(1, func(c *v1alpha1.CloneSet) { c.Spec.Template.Spec.NodeSelector["no"] = "where" })
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "pod web-", "Unschedulable")
}
