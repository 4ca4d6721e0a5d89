package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// fateAnnotation is put on a pod's claims before the pod is deleted, if they are not to
// meet the fate of a lost pod's. It takes effect only once the pod is gone.
const (
	fateAnnotation = "berth.dev/claim-fate"
	fateKeep       = "Keep"
	fateDelete     = "Delete"
)

// claimGroup is the claims of one instance ID.
type claimGroup []*corev1.PersistentVolumeClaim

// mark returns an annotation that any of the claims has, or "".
func (g claimGroup) mark(key string) string {
	for _, claim := range g {
		if value := claim.Annotations[key]; value != "" {
			return value
		}
	}
	return ""
}

func isTerminating(claim *corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp != nil }

// claims is what a set's claims are good for. It does not change once surveyClaims has returned it.
type claims struct {
	set  *set
	byID map[string]claimGroup
	// free IDs can go to new pods now. A reserved one can once its pod, or a claim of it, is gone.
	free []string
	// reserved names what each of those waits for.
	reserved []string
	// unwanted are the claims that no pod of the set uses or will use, by instance ID.
	unwanted map[string][]*corev1.PersistentVolumeClaim
	// lost has the pods that are replaced for a claim that was deleted, and that claim's name.
	lost     map[*corev1.Pod]string
	lostPods rollout.Pods
}

func surveyClaims(set *set, pods pods) *claims {
	c := &claims{
		set:      set,
		byID:     map[string]claimGroup{},
		unwanted: map[string][]*corev1.PersistentVolumeClaim{},
		lost:     map[*corev1.Pod]string{},
	}
	for _, claim := range set.snapshot.Claims {
		if id := claim.Labels[v1alpha1.InstanceIDLabel]; id != "" {
			c.byID[id] = append(c.byID[id], claim)
		}
	}
	for _, pod := range pods.active {
		if name := c.lostBy(pod.Pod); name != "" && !pods.specified.Has(pod) {
			c.lost[pod.Pod] = name
			c.lostPods = append(c.lostPods, pod)
		}
	}
	if len(c.byID) == 0 {
		return c
	}

	users := map[string]*corev1.Pod{}
	for _, pod := range set.snapshot.Pods {
		users[instanceID(pod)] = pod
	}
	for _, id := range slices.Sorted(maps.Keys(c.byID)) {
		c.surveyGroup(id, users[id])
	}
	return c
}

// surveyGroup files the claims of one ID as free, reserved or unwanted, unless they are in use. The user may be nil.
func (c *claims) surveyGroup(id string, user *corev1.Pod) {
	group := c.byID[id]
	staying := slices.DeleteFunc(slices.Clone(group), isTerminating)
	inUse := user != nil && podstate.Active(user) && c.lost[user] == ""
	if len(staying) == 0 || inUse {
		return
	}
	if c.lost[user] == "" && !c.areKept(id) {
		if user == nil {
			c.unwanted[id] = staying
		}
		return
	}
	switch {
	case user != nil:
		c.reserved = append(c.reserved, "pod "+user.Name)
	case len(staying) < len(group):
		c.reserved = append(c.reserved, "a terminating claim")
	default:
		c.free = append(c.free, id)
	}
}

// areKept reports whether an ID's claims outlast their pod.
func (c *claims) areKept(id string) bool {
	fate := c.defaultFate()
	if c.set.snapshot.UnusedIDs.Has(id) {
		fate = fateKeep
	}
	return cmp.Or(c.byID[id].mark(fateAnnotation), fate) == fateKeep
}

// defaultFate is that of a lost or finished pod's claims.
func (c *claims) defaultFate() string {
	if c.set.Spec.ScaleStrategy.DisablePVCReuse {
		return fateDelete
	}
	return fateKeep
}

// kept counts the IDs that wait for a new pod.
func (c *claims) kept() int { return len(c.free) + len(c.reserved) }

// vacancies counts the missing pods whose claims are kept for their replacements.
func (c *claims) vacancies(core int) int {
	return min(c.kept(), max(c.set.limits.Replicas-core, 0))
}

// areHandedOnBy reports whether the pod that replaces this one in an update takes over its claims.
func (c *claims) areHandedOnBy(pod *corev1.Pod) bool {
	return c.set.options.retainClaims && len(c.byID[instanceID(pod)]) > 0
}

// reuseFor gives the ith new pod a free ID, if there is one and the pod is no extra.
func (c *claims) reuseFor(creation Creation, i int) Creation {
	if creation.Surge || i >= len(c.free) {
		return creation
	}
	group := c.byID[c.free[i]]
	creation.ID = c.free[i]
	creation.Existing = group
	if failures, err := strconv.Atoi(group.mark(v1alpha1.FailedPredecessorsAnnotation)); err == nil {
		creation.FailedPredecessors = failures
	}
	return creation
}

// awaitReserved returns how many of the missing pods wait for claims that are not free yet.
func (c *claims) awaitReserved(b *rollout.Builder, missing int) int {
	waiting := min(len(c.reserved), max(missing-len(c.free), 0))
	if waiting > 0 {
		message := c.reserved[0] + " to go, so that a new pod can take over its name and claims"
		b.Record(rollout.Wait{Reason: waitForClaims, Message: message})
	}
	return waiting
}
