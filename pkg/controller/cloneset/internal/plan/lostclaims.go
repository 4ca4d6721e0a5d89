package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// instanceClaims names the claims that were made for this pod from claim templates.
func instanceClaims(set *v1alpha1.CloneSet, pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		source := pod.Spec.Volumes[i].PersistentVolumeClaim
		if source != nil && isClaimNameOf(set, instanceID(pod), source.ClaimName) {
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
	known := sets.New[string]()
	for _, claim := range s.Claims {
		known.Insert(claim.Name)
	}
	var alarm timing.Alarm
	for _, pod := range s.Pods {
		if !podstate.Active(pod) || !neverStarted(pod) {
			continue
		}
		missing := slices.DeleteFunc(instanceClaims(s.Set, pod), known.Has)
		if len(missing) == 0 || alarm.WaitUntil(adoptedAt(pod).Add(dataRestoreTime), now) {
			continue
		}
		names = append(names, missing...)
	}
	return names, alarm.Earliest()
}

// lostBy names a claim whose deletion keeps the pod from ever starting, or returns "".
func (c *claims) lostBy(pod *corev1.Pod) string {
	if !neverStarted(pod) {
		return ""
	}
	group := c.byID[instanceID(pod)]
	for _, name := range instanceClaims(c.set.CloneSet, pod) {
		terminating := func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Name == name && isTerminating(claim)
		}
		if c.set.snapshot.GoneClaims.Has(name) || slices.ContainsFunc(group, terminating) {
			return name
		}
	}
	return ""
}

// podsThatLostOne are to be replaced. To make the claim again would not do: a scheduled pod keeps it
// terminating, and a claim that waits for its first consumer is bound only while a pod is scheduled.
func (c *claims) podsThatLostOne() rollout.Pods { return c.lostPods }
