package plan

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// Workload is a Deployment, a StatefulSet or a DaemonSet.
type Workload struct {
	apiobject.Object
	Kind     apiobject.Kind
	Template *corev1.PodTemplateSpec
	Selector *metav1.LabelSelector
	// Observed says that the workload's own controller has seen this generation.
	Observed bool
	// ReportedPods is how many pods that controller last counted.
	ReportedPods int

	replicas, minReadySeconds int32
	// wrongStrategy is the type of an update strategy under which that controller updates the pods itself.
	wrongStrategy string
	kind          kind
}

// kind is what else differs between the three.
type kind interface {
	// updateRevision returns the revision of the template, or nil.
	updateRevision(history revision.History) *revision.Revision
	// completeTrialPod adds what the kind's controller adds to a template.
	completeTrialPod(pod *corev1.Pod, replicaSets []*appsv1.ReplicaSet)
}

// Describe takes a *Deployment, a *StatefulSet or a *DaemonSet.
func Describe(object apiobject.Object) Workload {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return describeDeployment(object)
	case *appsv1.StatefulSet:
		return describeStatefulSet(object)
	case *appsv1.DaemonSet:
		return describeDaemonSet(object)
	default:
		panic(fmt.Sprintf("%T is no built-in workload", object))
	}
}

// Served reports whether the workload has opted in, and is not being deleted.
func (w Workload) Served() bool {
	return berthv1alpha1.OptsIn(w.Template) && w.GetDeletionTimestamp() == nil
}
