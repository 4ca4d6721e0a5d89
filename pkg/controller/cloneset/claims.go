package cloneset

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

type claim = corev1.PersistentVolumeClaim

// changeClaims deletes, unmarks and grows claims.
func (s *setSync) changeClaims(ctx context.Context, changes plan.ClaimChanges, result *outcome) {
	var writes []func()
	for _, id := range slices.Sorted(maps.Keys(changes.Delete)) {
		claims := changes.Delete[id]
		writes = append(writes, func() {
			err := s.deleteClaims(ctx, id, claims)
			result.changedClaim(claims[0], "deleting", err)
		})
	}
	for _, c := range changes.Unmark.Claims {
		writes = append(writes, func() {
			_, err := s.annotateClaim(ctx, c, changes.Unmark.Annotations)
			result.changedClaim(c, "updating", err)
		})
	}
	writes = atMost(mostActions, writes)
	s.executor.Parallel(ctx, parallelWrites, len(writes), func(i int) { writes[i]() })
	s.growClaims(ctx, atMost(mostActions, changes.Grow), result)
}

// growClaims stops at a refusal, since a storage class that cannot grow one claim cannot grow the next.
func (s *setSync) growClaims(ctx context.Context, growths []plan.Growth, result *outcome) {
	executor.SlowStart{Executor: s.executor, Workers: parallelWrites}.Run(ctx, len(growths), func(i int) bool {
		growth := growths[i]
		patch := jsonpatch.For(growth.Claim).Add("/spec/resources/requests/storage", growth.Size)
		_, err := jsonpatch.Send(ctx, s.claimClient(), patch)
		result.changedClaim(growth.Claim, "growing", err)
		return err == nil
	})
}

// deleteClaims deletes the claims of an instance ID, unless it turns out to have a pod.
func (s *setSync) deleteClaims(ctx context.Context, id string, claims []*claim) error {
	pod, err := s.livePodOf(ctx, id)
	if err != nil {
		return err
	}
	if pod != nil {
		return s.leaveClaimsTo(ctx, pod, id, claims)
	}
	for _, c := range claims {
		err := s.claimClient().Delete(ctx, c, apiobject.IfUnchanged(c))
		if apierror.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// livePodOf asks the API server for the pod of an instance ID, which no cache may show
// once it has left the set. It returns nil if there is none.
func (s *setSync) livePodOf(ctx context.Context, id string) (*corev1.Pod, error) {
	name := apiobject.JoinName(s.set.Name, id)
	pod, err := s.kube.CoreV1().Pods(s.set.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, apierror.IgnoreNotFound(err)
	}
	return pod, nil
}

// leaveClaimsTo makes the claims a pod's own, so that they go when it does, if it has left the set.
func (s *setSync) leaveClaimsTo(ctx context.Context, pod *corev1.Pod, id string, claims []*claim) error {
	orphan := metav1.GetControllerOfNoCopy(pod) == nil
	member := metav1.IsControlledBy(pod, s.set) || (orphan && plan.AdoptsPod(s.set, pod))
	if member && pod.Labels[v1alpha1.InstanceIDLabel] == id {
		return nil
	}
	podRef := metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	for _, c := range claims {
		owners := append(s.otherOwners(c), podRef)
		patch := jsonpatch.For(c).AtVersion(c.ResourceVersion).Add("/metadata/ownerReferences", owners)
		if _, err := jsonpatch.Send(ctx, s.claimClient(), patch); err != nil {
			return err
		}
	}
	return nil
}

func (s *setSync) annotateClaim(ctx context.Context, c *claim, changes map[string]string) (*claim, error) {
	annotations := withAnnotations(c.Annotations, changes)
	if maps.Equal(annotations, c.Annotations) {
		return c, nil
	}
	patch := jsonpatch.For(c).AtVersion(c.ResourceVersion).Add("/metadata/annotations", annotations)
	return jsonpatch.Send(ctx, s.claimClient(), patch)
}

// withAnnotations returns a changed copy. An empty value removes its key.
func withAnnotations(annotations, changes map[string]string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, annotations)
	for key, value := range changes {
		if value == "" {
			delete(changed, key)
		} else {
			changed[key] = value
		}
	}
	return changed
}
