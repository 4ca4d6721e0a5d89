package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// instanceClaims names the claims that were made for this pod from claim templates.
func instanceClaims(set *v1alpha1.CloneSet, pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		source := pod.Spec.Volumes[i].PersistentVolumeClaim
		if source != nil && isClaimNameOf(set, pod.Labels[v1alpha1.InstanceIDLabel], source.ClaimName) {
			names = append(names, source.ClaimName)
		}
	}
	return names
}

// neverStarted reports whether no container has run, not even an init container.
func neverStarted(pod *corev1.Pod) bool {
	ran := func(status corev1.ContainerStatus) bool {
		return status.ContainerID != "" || status.LastTerminationState.Terminated != nil
	}
	return pod.Status.Phase == corev1.PodPending &&
		!slices.ContainsFunc(pod.Status.InitContainerStatuses, ran) &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, ran)
}

// MissingClaims names the claims that a pod needs to start and that the snapshot lacks. It leaves
// out those that a restore may yet bring, and returns when to ask again; zero for never.
func (s *Snapshot) MissingClaims(now time.Time) (names []string, askAgainAt time.Time) {
	var known map[string]bool
	for _, pod := range s.Pods {
		if !podstate.Active(pod) || !neverStarted(pod) {
			continue
		}
		if known == nil {
			known = make(map[string]bool, len(s.Claims))
			for _, claim := range s.Claims {
				known[claim.Name] = true
			}
		}
		missing := slices.DeleteFunc(instanceClaims(s.Set, pod), func(name string) bool { return known[name] })
		expectedUntil := adoptedAt(pod).Add(dataRestoreTime)
		if !now.Before(expectedUntil) {
			names = append(names, missing...)
		} else if len(missing) > 0 && (askAgainAt.IsZero() || expectedUntil.Before(askAgainAt)) {
			askAgainAt = expectedUntil
		}
	}
	return names, askAgainAt
}

// lostClaim names a claim whose deletion keeps the pod from ever starting, or returns "".
func (p *planner) lostClaim(pod *corev1.Pod) string {
	if !neverStarted(pod) {
		return ""
	}
	claims := p.claims.byID[pod.Labels[v1alpha1.InstanceIDLabel]]
	for _, name := range instanceClaims(p.Set, pod) {
		terminating := func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Name == name && claim.DeletionTimestamp != nil
		}
		if p.GoneClaims.Has(name) || slices.ContainsFunc(claims, terminating) {
			return name
		}
	}
	return ""
}

// specifyPodsWithLostClaims has such pods replaced. To make the claim again would not do: a scheduled pod
// keeps it terminating, and a claim that waits for its first consumer is bound only while a pod is scheduled.
func (p *planner) specifyPodsWithLostClaims() {
	p.claims.lost = map[*corev1.Pod]string{}
	for _, m := range p.active {
		if name := p.lostClaim(m.Pod); name != "" && !m.specified {
			m.specified = true
			p.claims.lost[m.Pod] = name
		}
	}
}

// explainLostClaims gives the deletions of those pods their true cause.
func (p *planner) explainLostClaims() {
	for i, action := range p.plan.Actions {
		if name := p.claims.lost[action.Pod]; name != "" && action.Verb == Delete {
			p.plan.Actions[i].Cause = "its claim " + name + " was deleted before it started"
		}
	}
}
