package plan

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// AdoptedAtAnnotation is when a set last adopted the pod, in RFC 3339.
const AdoptedAtAnnotation = "berth.dev/adopted-at"

// A restore from backup creates objects in any order, so one that is missing may be on its way.
const (
	// dataRestoreTime is how long a set expects claims, and the pods that mount them.
	dataRestoreTime = 10 * time.Minute
	// revisionRestoreTime is shorter, since to go on without a revision only costs a pod its update in place.
	revisionRestoreTime = time.Minute
)

// namesFor returns the names that a set gives a pod or a revision: Berth's, and OpenKruise's, which is not cut.
func namesFor(set *v1alpha1.CloneSet, suffix string) [2]string {
	return [2]string{apiobject.JoinName(set.Name, suffix), set.Name + "-" + suffix}
}

// NamedAfter reports whether a set of this name could have made the pod, claim or revision.
// Sets whose selectors overlap are told apart by this.
func NamedAfter(set *v1alpha1.CloneSet, object metav1.Object) bool {
	suffix := object.GetLabels()[v1alpha1.InstanceIDLabel]
	switch object.(type) {
	case *corev1.PersistentVolumeClaim:
		return isClaimNameOf(set, suffix, object.GetName())
	case *appsv1.ControllerRevision:
		suffix = revision.Hash(object.GetName())
	}
	names := namesFor(set, suffix)
	return slices.Contains(names[:], object.GetName())
}

func isClaimNameOf(set *v1alpha1.CloneSet, id, name string) bool {
	pods := namesFor(set, id)
	return strings.HasSuffix(name, "-"+pods[0]) || strings.HasSuffix(name, "-"+pods[1])
}

// Selects reports whether the set's selector matches. One that is unreadable or empty matches nothing.
func Selects(set *v1alpha1.CloneSet, objectLabels map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	return err == nil && !selector.Empty() && selector.Matches(labels.Set(objectLabels))
}

// AdoptsPod reports whether a pod that has no controller should be the set's.
func AdoptsPod(set *v1alpha1.CloneSet, pod *corev1.Pod) bool {
	if set.DeletionTimestamp != nil || !NamedAfter(set, pod) || !Selects(set, pod.Labels) {
		return false
	}
	// The replacement of a terminating pod has to wait for its claims.
	return pod.DeletionTimestamp == nil || len(instanceClaims(set, pod)) > 0
}

// AdoptsRevision reports whether a revision that has no controller and is named after the set should be the set's.
// The name is not enough, since a StatefulSet's revisions have the same form.
func (s *Snapshot) AdoptsRevision(r *appsv1.ControllerRevision) bool {
	if s.Set.DeletionTimestamp != nil || r.DeletionTimestamp != nil {
		return false
	}
	runsIt := func(pod *corev1.Pod) bool {
		return revision.Hash(pod.Labels[appsv1.ControllerRevisionHashLabelKey]) == revision.Hash(r.Name)
	}
	return Selects(s.Set, r.Labels) || slices.ContainsFunc(s.Pods, runsIt)
}

// AdoptsClaim reports whether a claim that has no controller and is named after the set should be the set's.
// The function podExists also knows the pods of others.
func (s *Snapshot) AdoptsClaim(claim *corev1.PersistentVolumeClaim, podExists func(name string) bool) bool {
	if s.Set.DeletionTimestamp != nil || s.Set.Spec.Selector == nil {
		return false
	}
	id := claim.Labels[v1alpha1.InstanceIDLabel]
	mountsIt := func(pod *corev1.Pod) bool {
		return pod.Labels[v1alpha1.InstanceIDLabel] == id && slices.Contains(instanceClaims(s.Set, pod), claim.Name)
	}
	if slices.ContainsFunc(s.Pods, mountsIt) {
		return true
	}

	// A pod that has left the set keeps its claims.
	podNames := namesFor(s.Set, id)
	if slices.ContainsFunc(claim.OwnerReferences, IsPodReference) || slices.ContainsFunc(podNames[:], podExists) {
		return false
	}
	// The set would delete this claim at once, though a restore may be about to bring its pod.
	if s.Set.Spec.ScaleStrategy.DisablePVCReuse && claim.Annotations[fateAnnotation] == "" {
		return false
	}
	// The claim data-other-web-bcdfg is named after both "web" and "other-web". The template's name decides.
	madeIt := func(template corev1.PersistentVolumeClaim) bool {
		return claim.Name == claimName(&template, s.Set, id)
	}
	rememberedIt := func(r *revision.Revision) bool { return slices.ContainsFunc(remembered(r.Annotations), madeIt) }
	if !slices.ContainsFunc(s.Set.Spec.VolumeClaimTemplates, madeIt) && !slices.ContainsFunc(s.History, rememberedIt) {
		return false
	}
	return labels.SelectorFromSet(s.Set.Spec.Selector.MatchLabels).Matches(labels.Set(claim.Labels))
}

// IsPodReference reports whether an owner is a pod.
func IsPodReference(ref metav1.OwnerReference) bool {
	return ref.APIVersion == "v1" && ref.Kind == "Pod"
}

// Superseded returns the pods that should make way for the orphans in the snapshot.
//
// If a restore creates the set first, the set makes pods with empty claims. When the restored pods arrive
// there are too many, and scale-in would take those, as they are not ready yet, and delete the restored data.
func (s *Snapshot) Superseded(now time.Time) []*corev1.Pod {
	if now.Sub(s.Set.CreationTimestamp.Time) > dataRestoreTime {
		return nil
	}
	var created []*corev1.Pod
	staying, restored := 0, 0
	for _, pod := range s.Pods {
		if !stays(s.Set, pod) {
			continue
		}
		staying++
		orphan := metav1.GetControllerOfNoCopy(pod) == nil
		if orphan && len(instanceClaims(s.Set, pod)) > 0 {
			restored++
		}
		if !orphan && pod.Annotations[AdoptedAtAnnotation] == "" {
			created = append(created, pod)
		}
	}
	slices.SortFunc(created, rollout.YoungerFirst)
	excess := max(staying-resolveLimits(&s.Set.Spec).Replicas, 0)
	return created[:min(excess, restored, len(created))]
}

// stays reports whether a pod is the set's, runs, and is not about to be deleted.
func stays(set *v1alpha1.CloneSet, pod *corev1.Pod) bool {
	specified := hasSpecifiedDeleteLabel(pod) || slices.Contains(set.Spec.ScaleStrategy.PodsToDelete, pod.Name)
	leaving := lifecycle.StateOf(pod) == v1alpha1.LifecycleStatePreparingDelete
	if specified || leaving {
		return false
	}
	return podstate.Active(pod) && Selects(set, pod.Labels)
}

// adoptedAt is zero for a pod that was never adopted.
func adoptedAt(pod *corev1.Pod) time.Time {
	at, _ := time.Parse(time.RFC3339, pod.Annotations[AdoptedAtAnnotation])
	return at
}

// restoreGate holds back the update of a pod that was just adopted without its revision.
func (s *set) restoreGate(pod *rollout.Pod, _ *rollout.Route) *rollout.Wait {
	if pod.Revision != nil {
		return nil
	}
	adopted := adoptedAt(pod.Pod)
	until := adopted.Add(revisionRestoreTime)
	if adopted.After(s.now) || !s.now.Before(until) {
		return nil
	}
	message := "the revision of the adopted pod " + pod.Name + " to be restored"
	return &rollout.Wait{Reason: waitForRestore, Message: message, Until: until}
}
