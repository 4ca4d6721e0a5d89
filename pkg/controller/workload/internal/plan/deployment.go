package plan

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

type deployment struct{ *appsv1.Deployment }

func describeDeployment(d *appsv1.Deployment) Workload {
	return Workload{
		Object:          d,
		Kind:            apiobject.Deployment,
		Template:        &d.Spec.Template,
		Selector:        d.Spec.Selector,
		Observed:        d.Status.ObservedGeneration >= d.Generation,
		ReportedPods:    int(d.Status.Replicas),
		replicas:        ptr.Deref(d.Spec.Replicas, 1),
		minReadySeconds: d.Spec.MinReadySeconds,
		kind:            deployment{d},
	}
}

// Marked reports whether the workload is a Deployment that has Berth's mark, whether or not it is paused.
func (w Workload) Marked() bool {
	return w.mark() == "true" || w.AwaitsPause()
}

// AwaitsPause reports whether the workload is a Deployment whose hold is pending. An admission policy keeps it from
// rolling until Berth pauses it.
func (w Workload) AwaitsPause() bool {
	return strings.HasPrefix(w.mark(), "pending-") && !w.HasPausedSpec()
}

// Held reports whether the workload is a Deployment that is kept from rolling for Berth.
func (w Workload) Held() bool { return w.Marked() && w.stopped() }

// HasPausedSpec reports whether the workload is a Deployment with spec.paused, whoever set that.
func (w Workload) HasPausedSpec() bool {
	d, isDeployment := w.kind.(deployment)
	return isDeployment && d.Spec.Paused
}

// stopped reports whether the workload is a Deployment whose controller starts no rollout.
func (w Workload) stopped() bool { return w.HasPausedSpec() || w.AwaitsPause() }

func (w Workload) mark() string {
	if w.Kind != apiobject.Deployment {
		return ""
	}
	return w.GetAnnotations()[berthv1alpha1.HeldAnnotation]
}

func (d deployment) updateRevision(history revision.History) *revision.Revision {
	return history.Holding(comparableTemplate(&d.Spec.Template), "")
}

// completeTrialPod gives the pod the active ReplicaSet, since webhooks look up a pod's owners.
func (d deployment) completeTrialPod(pod *corev1.Pod, replicaSets []*appsv1.ReplicaSet) {
	owner := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: d.Name, UID: d.UID}}
	if active := activeOf(replicaSets); len(active) > 0 {
		owner = active[0]
	}
	pod.GenerateName = owner.Name + "-"
	pod.Labels[templateHashLabel] = owner.Labels[templateHashLabel]
	pod.OwnerReferences = []metav1.OwnerReference{apiobject.ReplicaSet.ControllerRef(owner)}
}

// ownBudget is the Deployment's maxUnavailable and maxSurge, as its controller resolves them:
// 25% of three pods is none that may be unavailable, and one that may be added.
func (d deployment) ownBudget(replicas int) (maxUnavailable, maxSurge int) {
	rolling := d.Spec.Strategy.RollingUpdate
	if rolling == nil {
		return 1, 0
	}
	maxUnavailable = rollout.Scale(ptr.Deref(rolling.MaxUnavailable, intstr.IntOrString{}), replicas, rollout.RoundDown)
	maxSurge = rollout.Scale(ptr.Deref(rolling.MaxSurge, intstr.IntOrString{}), replicas, rollout.RoundUp)
	if maxUnavailable == 0 && maxSurge == 0 {
		return 1, 0
	}
	return maxUnavailable, maxSurge
}

// reportsOldPods reports whether the Deployment's controller counts pods in ReplicaSets of other templates.
func (d deployment) reportsOldPods() bool { return d.Status.UpdatedReplicas < d.Status.Replicas }

// timeout returns the Deployment's own message if it says that its rolling update has passed the deadline, or "".
func (d deployment) timeout() string {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentProgressing && c.Reason == v1alpha1.ReasonProgressDeadlineExceeded {
			return c.Message
		}
	}
	return ""
}
