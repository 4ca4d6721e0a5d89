package promise

import (
	"net/http"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

// withAuthors returns the changes with ByBerth filled in.
//
// A watch does not say who wrote. Every change to Berth's own kinds, and to a CloneSet's objects, counts as Berth's.
// But Kubernetes' controllers write the built-in kinds and their objects too. A change to one of those is Berth's if
// it bears Berth's marks, or if the audit log has a request that fits it.
func withAuthors(recorded []watched, requests []cluster.Request) []Change {
	unmatched := slices.DeleteFunc(slices.Clone(requests), func(r cluster.Request) bool {
		// A request that timed out, or whose sender was killed, may have been stored.
		refused := r.Code >= http.StatusBadRequest && r.Code < http.StatusInternalServerError
		return !r.Writes() || r.DryRun || refused
	})
	changes := make([]Change, len(recorded))
	// A watch that lags can show a user's edit after Berth has sent its answer to it, so that the request fits both.
	for _, i := range usualOnesFirst(recorded) {
		change := recorded[i]
		request := slices.IndexFunc(unmatched, change.fits)
		if request >= 0 {
			unmatched = slices.Delete(unmatched, request, request+1)
		}
		changes[i] = change.Change
		changes[i].ByBerth = request >= 0 || sharedResource(change.Object) == "" || change.bearsMarks()
	}
	return changes
}

// usualOnesFirst returns the indexes of all changes, beginning with those of a sort that Berth is expected to make.
func usualOnesFirst(recorded []watched) []int {
	var usual, others []int
	for i, change := range recorded {
		endsHold := change.before != nil && markedAsHeld(change.before) && !markedAsHeld(change.Object)
		if endsHold || change.bearsMarks() {
			usual = append(usual, i)
		} else {
			others = append(others, i)
		}
	}
	return append(usual, others...)
}

// sharedResource returns the resource of an object that Kubernetes' controllers write too, or "".
func sharedResource(object metav1.Object) string {
	ofCloneSet := controllerKind(object) == cloneSetKind || object.GetLabels()[v1alpha1.InstanceIDLabel] != ""
	if ofCloneSet {
		return ""
	}
	switch object.(type) {
	case *corev1.Pod:
		return "pods"
	case *corev1.Node:
		return "nodes"
	case *corev1.PersistentVolumeClaim:
		return "persistentvolumeclaims"
	case *appsv1.ControllerRevision:
		return "controllerrevisions"
	case *appsv1.ReplicaSet:
		return "replicasets"
	case *appsv1.Deployment:
		return "deployments"
	case *appsv1.StatefulSet:
		return "statefulsets"
	case *appsv1.DaemonSet:
		return "daemonsets"
	default:
		return ""
	}
}

// fits reports whether a request can have made the change. The log has no versions, so that goes by the time.
func (w watched) fits(request cluster.Request) bool {
	resource, subresource, _ := strings.Cut(request.Resource, "/")
	sameObject := resource == sharedResource(w.Object) && request.Name == w.Object.GetName()
	inTime := !w.receivedAt.Before(request.At) && w.receivedAt.Sub(request.DoneAt) < longestSync
	if !sameObject || !inTime {
		return false
	}
	switch {
	case w.before == nil:
		return request.Verb == "create"
	case w.before.GetDeletionTimestamp() == nil && (w.Gone || w.Object.GetDeletionTimestamp() != nil):
		return request.Verb == "delete"
	default:
		return (request.Verb == "patch" || request.Verb == "update") && w.mayBePatch(subresource)
	}
}

// mayBePatch leaves out the status writes of kubelets and controllers, which often come right beside Berth's requests.
func (w watched) mayBePatch(subresource string) bool {
	switch object := w.Object.(type) {
	case *corev1.Pod:
		return !w.Gone && (edited(w.before, object) || gateMoved(w.before.(*corev1.Pod), object))
	case *appsv1.StatefulSet:
		if subresource == "status" {
			return w.before.(*appsv1.StatefulSet).Status.CurrentRevision != object.Status.CurrentRevision
		}
	}
	return edited(w.before, w.Object)
}

func gateMoved(before, after *corev1.Pod) bool {
	earlier, later := condition(before, v1alpha1.InPlaceUpdateReady), condition(after, v1alpha1.InPlaceUpdateReady)
	return earlier.Status != later.Status || earlier.Reason != later.Reason || earlier.Message != later.Message
}

// bearsMarks reports whether it changes a pod or a node in a way that only Berth does.
func (w watched) bearsMarks() bool {
	if node, isNode := w.before.(*corev1.Node); isNode {
		return isStarting(node) && !isStarting(w.Object.(*corev1.Node))
	}
	before, isPod := w.before.(*corev1.Pod)
	if !isPod {
		return false
	}
	after := w.Object.(*corev1.Pod)
	// It is a policy that gives a new pod's gate its condition.
	opensNewGate := condition(before, v1alpha1.InPlaceUpdateReady).Status == "" && gateOpen(after)
	relabels := func(key string) bool { return before.Labels[key] != after.Labels[key] }
	return (gateMoved(before, after) && !opensNewGate) ||
		relabels(berthv1alpha1.RevisionLabel) || relabels(appsv1.ControllerRevisionHashLabelKey)
}
