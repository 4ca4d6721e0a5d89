package plan

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

const hashLabel = appsv1.ControllerRevisionHashLabelKey

// Policy has an update give a pod Berth's own revision label. The built-in controllers would
// take theirs to mean that the update is over, or that the pod has left its ReplicaSet.
func Policy() inplace.Policy { return inplace.Policy{RevisionLabels: revisionLabels} }

func revisionLabels(name string) map[string]string {
	return map[string]string{berthv1alpha1.RevisionLabel: inplace.DefaultRevisionLabels(name)[hashLabel]}
}

// FollowUpdate passes the revision on to the label that a StatefulSet or DaemonSet reads, in one write of an update.
// That happens with the change itself if the pod is drained. Any other would count as updated and ready too soon.
func FollowUpdate(pod *corev1.Pod, phase inplace.Phase) {
	name, updating := pod.Labels[berthv1alpha1.RevisionLabel]
	old, hasHash := pod.Labels[hashLabel]
	if !updating || !hasHash || apiobject.ReplicaSet.ControllerOf(pod) != nil {
		return
	}
	// A StatefulSet's pod has the revision's whole name, and a DaemonSet's only its hash.
	if revision.Hash(old) == old {
		name = revision.Hash(name)
	}
	drained := podstate.Is(pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionFalse)
	if phase == inplace.PhaseIdle || (phase == inplace.PhaseRestarting && drained) {
		pod.Labels[hashLabel] = name
	}
	if phase == inplace.PhaseIdle {
		delete(pod.Labels, berthv1alpha1.RevisionLabel)
	}
}

// HasInPlaceLabel reports whether an object is one of those that the controller's caches must hold.
func HasInPlaceLabel(object metav1.Object) bool {
	_, found := object.GetLabels()[berthv1alpha1.InPlaceLabel]
	return found
}

func isPending(pod *corev1.Pod) bool {
	return pod.Labels[berthv1alpha1.InPlaceLabel] == berthv1alpha1.InPlacePending
}
