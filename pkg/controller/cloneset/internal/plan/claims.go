package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// fateAnnotation is put on a pod's claims before the pod is deleted, if they are not to
// meet the fate of a lost pod's. It takes effect only once the pod is gone.
const (
	fateAnnotation = "berth.dev/claim-fate"
	fateKeep       = "Keep"
	fateDelete     = "Delete"
)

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

// ClaimChanges are the changes to existing claims that go with no pod's action.
type ClaimChanges struct {
	// Delete has the claims that no pod of the set uses or will use, by instance ID.
	Delete map[string][]*corev1.PersistentVolumeClaim
	// Unmark clears the marks of a deletion that did not happen, or whose replacement runs.
	Unmark ClaimMark
	Grow   []Growth
}

// claims is the set's claims, by instance ID.
type claims struct {
	byID map[string][]*corev1.PersistentVolumeClaim
	// free IDs can go to new pods now. A reserved one can once its pod, or a claim of it, is gone.
	free     []string
	reserved []reservation
	// lost has the pods that are replaced for a claim that was deleted, and that claim's name.
	lost map[*corev1.Pod]string
}

type reservation struct {
	id, waitsFor string
}

func (c *claims) kept() int { return len(c.free) + len(c.reserved) }

func (p *planner) defaultFate() string {
	if p.Set.Spec.ScaleStrategy.DisablePVCReuse {
		return fateDelete
	}
	return fateKeep
}

func (p *planner) surveyClaims() {
	p.claims.byID = map[string][]*corev1.PersistentVolumeClaim{}
	for _, claim := range p.Claims {
		if id := claim.Labels[v1alpha1.InstanceIDLabel]; id != "" {
			p.claims.byID[id] = append(p.claims.byID[id], claim)
		}
	}
	p.specifyPodsWithLostClaims()
	if len(p.claims.byID) == 0 {
		return
	}
	users := map[string]*corev1.Pod{}
	for _, pod := range p.Pods {
		users[pod.Labels[v1alpha1.InstanceIDLabel]] = pod
	}
	p.plan.Claims.Delete = map[string][]*corev1.PersistentVolumeClaim{}
	for _, id := range slices.Sorted(maps.Keys(p.claims.byID)) {
		group, user := p.claims.byID[id], users[id]
		staying := slices.DeleteFunc(slices.Clone(group), func(claim *corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp != nil })
		fate := p.defaultFate()
		if p.UnusedIDs.Has(id) {
			fate = fateKeep
		}
		switch keep := cmp.Or(markOf(group, fateAnnotation), fate) == fateKeep; {
		case len(staying) > 0 && p.claims.lost[user] != "":
			p.claims.reserved = append(p.claims.reserved, reservation{id, "pod " + user.Name})
		case len(staying) == 0, user != nil && (podstate.Active(user) || !keep):
		case !keep:
			p.plan.Claims.Delete[id] = staying
		case user != nil:
			p.claims.reserved = append(p.claims.reserved, reservation{id, "pod " + user.Name})
		case len(staying) < len(group):
			p.claims.reserved = append(p.claims.reserved, reservation{id, "a terminating claim"})
		default:
			p.claims.free = append(p.claims.free, id)
		}
	}
}

func markOf(group []*corev1.PersistentVolumeClaim, key string) string {
	for _, claim := range group {
		if value := claim.Annotations[key]; value != "" {
			return value
		}
	}
	return ""
}

// markClaims returns what to record on a pod's claims before it is deleted.
func (p *planner) markClaims(pod *corev1.Pod, fate string, failures int) ClaimMark {
	// Its other claims may hold an earlier pod's data.
	if p.claims.lost[pod] != "" {
		fate = fateKeep
	}
	annotations := map[string]string{fateAnnotation: fate}
	if failures > 0 {
		annotations[v1alpha1.FailedPredecessorsAnnotation] = strconv.Itoa(failures)
	}
	return ClaimMark{p.claims.byID[pod.Labels[v1alpha1.InstanceIDLabel]], annotations}
}

// tendClaims serves the claims of the pods that stay.
func (p *planner) tendClaims() {
	p.explainLostClaims()
	if len(p.claims.byID) == 0 {
		return
	}
	going := sets.New[*corev1.Pod]()
	for _, action := range p.plan.Actions {
		if action.Verb == Delete || action.Verb == Recreate {
			going.Insert(action.Pod)
		}
	}
	unmark := &p.plan.Claims.Unmark
	unmark.Annotations = map[string]string{fateAnnotation: "", v1alpha1.FailedPredecessorsAnnotation: ""}
	for _, m := range p.active {
		id := m.Labels[v1alpha1.InstanceIDLabel]
		for _, claim := range p.claims.byID[id] {
			if going.Has(m.Pod) || claim.DeletionTimestamp != nil {
				continue
			}
			if claim.Annotations[fateAnnotation] != "" {
				unmark.Claims = append(unmark.Claims, claim)
			}
			// Only a bound claim can be changed.
			if growth, due := growthOf(p.Set, claim); due && claim.Status.Phase == corev1.ClaimBound {
				p.plan.Claims.Grow = append(p.plan.Claims.Grow, growth)
			}
		}
	}
}

// growthOf reports whether a claim should grow to the size of its template.
func growthOf(set *v1alpha1.CloneSet, claim *corev1.PersistentVolumeClaim) (growth Growth, due bool) {
	for i := range set.Spec.VolumeClaimTemplates {
		template := &set.Spec.VolumeClaimTemplates[i]
		size := *template.Spec.Resources.Requests.Storage()
		larger := size.Cmp(*claim.Spec.Resources.Requests.Storage()) > 0
		if larger && claim.Name == claimName(template, set, claim.Labels[v1alpha1.InstanceIDLabel]) {
			return Growth{claim, size}, claim.Annotations[IgnoredSizeAnnotation] != size.String()
		}
	}
	return Growth{}, false
}

// reuseClaims gives the ith new pod that is no extra a free ID, if there is one.
func (p *planner) reuseClaims(creation *Creation, i int) {
	if creation.Surge || i >= len(p.claims.free) {
		return
	}
	creation.ID = p.claims.free[i]
	creation.Existing = p.claims.byID[creation.ID]
	if failures, err := strconv.Atoi(markOf(creation.Existing, v1alpha1.FailedPredecessorsAnnotation)); err == nil {
		creation.FailedPredecessors = failures
	}
}

// awaitReservations returns how many of the missing pods wait for claims that are not free yet.
func (p *planner) awaitReservations(missing int) int {
	waiting := min(len(p.claims.reserved), max(missing-len(p.claims.free), 0))
	if waiting > 0 {
		p.plan.conditions.pending = fmt.Sprintf("%s to go, so that a new pod can take over its name and claims", p.claims.reserved[0].waitsFor)
	}
	return waiting
}
