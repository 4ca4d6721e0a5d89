package plan

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// ClaimChanges are the changes to existing claims.
type ClaimChanges struct {
	// BeforeDeletion has, for each pod that the plan deletes, what must be stored first.
	BeforeDeletion map[*corev1.Pod]ClaimMark
	// Delete has the claims that no pod of the set uses or will use, by instance ID.
	Delete map[string][]*corev1.PersistentVolumeClaim
	// Unmark clears the marks of a deletion that did not happen, or whose replacement runs.
	Unmark ClaimMark
	Grow   []Growth
}

// ClaimMark sets annotations on claims. An empty value removes one.
type ClaimMark struct {
	Claims      []*corev1.PersistentVolumeClaim
	Annotations map[string]string
}

// Growth is a claim that asks for less than its template.
type Growth struct {
	Claim *corev1.PersistentVolumeClaim
	Size  resource.Quantity
}

// changes marks the claims of the pods that the actions delete, and keeps up those of the pods that stay.
func (c *claims) changes(pods pods, actions []rollout.Action) ClaimChanges {
	if len(c.byID) == 0 {
		return ClaimChanges{}
	}
	changes := ClaimChanges{BeforeDeletion: c.marksFor(actions), Delete: c.unwanted}
	changes.Unmark.Annotations = map[string]string{fateAnnotation: "", v1alpha1.FailedPredecessorsAnnotation: ""}
	for _, pod := range pods.active {
		if _, deleted := changes.BeforeDeletion[pod.Pod]; deleted {
			continue
		}
		for _, claim := range slices.DeleteFunc(slices.Clone(c.byID[instanceID(pod.Pod)]), isTerminating) {
			if claim.Annotations[fateAnnotation] != "" {
				changes.Unmark.Claims = append(changes.Unmark.Claims, claim)
			}
			// Only a bound claim can be changed.
			if growth, due := growthOf(c.set.CloneSet, claim); due && claim.Status.Phase == corev1.ClaimBound {
				changes.Grow = append(changes.Grow, growth)
			}
		}
	}
	return changes
}

func (c *claims) marksFor(actions []rollout.Action) map[*corev1.Pod]ClaimMark {
	marks := map[*corev1.Pod]ClaimMark{}
	for _, action := range actions {
		pod := action.Subject()
		switch action.(type) {
		case rollout.Delete:
			marks[pod] = c.markFor(pod, false)
		case rollout.Recreate:
			marks[pod] = c.markFor(pod, c.areHandedOnBy(pod))
		}
	}
	return marks
}

// markFor returns what to record on a pod's claims before it is deleted.
func (c *claims) markFor(pod *corev1.Pod, handedOn bool) ClaimMark {
	annotations := map[string]string{fateAnnotation: fateDelete}
	// The other claims of a pod that lost one may hold an earlier pod's data.
	if handedOn || c.lost[pod] != "" {
		annotations[fateAnnotation] = fateKeep
	}
	if podstate.Finished(pod) {
		annotations[fateAnnotation] = c.defaultFate()
		annotations[v1alpha1.FailedPredecessorsAnnotation] = strconv.Itoa(failuresInARow(pod, c.set.now))
	}
	return ClaimMark{Claims: c.byID[instanceID(pod)], Annotations: annotations}
}

// growthOf reports whether a claim should grow to the size of its template.
func growthOf(set *v1alpha1.CloneSet, claim *corev1.PersistentVolumeClaim) (growth Growth, due bool) {
	for i := range set.Spec.VolumeClaimTemplates {
		template := &set.Spec.VolumeClaimTemplates[i]
		size := *template.Spec.Resources.Requests.Storage()
		larger := size.Cmp(*claim.Spec.Resources.Requests.Storage()) > 0
		if larger && claim.Name == claimName(template, set, claim.Labels[v1alpha1.InstanceIDLabel]) {
			return Growth{Claim: claim, Size: size}, claim.Annotations[IgnoredSizeAnnotation] != size.String()
		}
	}
	return Growth{}, false
}
