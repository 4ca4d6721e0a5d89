package cloneset

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

type claim = corev1.PersistentVolumeClaim

func (p *pass) changeClaims(ctx context.Context, changes clonesetplan.ClaimChanges, result *outcome) {
	var writes []func()
	for _, id := range slices.Sorted(maps.Keys(changes.Delete)) {
		claims := changes.Delete[id]
		writes = append(writes, func() { result.changedClaim(claims[0], "deleting", p.deleteClaims(ctx, id, claims)) })
	}
	for _, c := range changes.Unmark.Claims {
		writes = append(writes, func() {
			_, err := p.annotateClaim(ctx, c, changes.Unmark.Annotations)
			result.changedClaim(c, "updating", err)
		})
	}
	p.executor.Parallel(ctx, parallelWrites, min(len(writes), mostActions), func(i int) { writes[i]() })

	// A storage class that cannot grow one claim cannot grow the next, so this stops at a refusal.
	executor.SlowStart{Executor: p.executor, Workers: parallelWrites}.Run(ctx, min(len(changes.Grow), mostActions), func(i int) bool {
		growth := changes.Grow[i]
		patch := jsonpatch.For(growth.Claim).Add("/spec/resources/requests/storage", growth.Size)
		_, err := p.patchClaim(ctx, growth.Claim, patch)
		result.changedClaim(growth.Claim, "growing", err)
		return err == nil
	})
}

func (p *pass) deleteClaims(ctx context.Context, id string, claims []*claim) error {
	user, err := p.userOf(ctx, id)
	if err != nil {
		return err
	}
	if user != nil {
		return p.leaveClaimsTo(ctx, user, id, claims)
	}
	for _, c := range claims {
		err := p.claimClient().Delete(ctx, c, apiobject.IfUnchanged(c))
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// userOf asks the API server for the pod of an instance ID, which no cache may show
// once it has left the set. It returns nil if there is none.
func (p *pass) userOf(ctx context.Context, id string) (*corev1.Pod, error) {
	pod, err := p.kube.CoreV1().Pods(p.set.Namespace).Get(ctx, apiobject.JoinName(p.set.Name, id), metav1.GetOptions{})
	if err != nil {
		if apierrors.IsNotFound(err) {
			err = nil
		}
		return nil, err
	}
	return pod, nil
}

// leaveClaimsTo makes the claims a pod's own, so that they go when it does, if it has left the set.
func (p *pass) leaveClaimsTo(ctx context.Context, pod *corev1.Pod, id string, claims []*claim) error {
	orphan := metav1.GetControllerOfNoCopy(pod) == nil
	member := metav1.IsControlledBy(pod, p.set) || (orphan && clonesetplan.AdoptsPod(p.set, pod))
	if member && pod.Labels[v1alpha1.InstanceIDLabel] == id {
		return nil
	}
	for _, c := range claims {
		owners := slices.DeleteFunc(slices.Clone(c.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == p.set.UID })
		owners = append(owners, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID})
		patch := jsonpatch.For(c).AtVersion(c.ResourceVersion).Add("/metadata/ownerReferences", owners)
		if _, err := p.patchClaim(ctx, c, patch); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) annotateClaim(ctx context.Context, c *claim, changes map[string]string) (*claim, error) {
	annotations := withAnnotations(c.Annotations, changes)
	if maps.Equal(annotations, c.Annotations) {
		return c, nil
	}
	return p.patchClaim(ctx, c, jsonpatch.For(c).AtVersion(c.ResourceVersion).Add("/metadata/annotations", annotations))
}

func (p *pass) patchClaim(ctx context.Context, c *claim, patch *jsonpatch.Patch) (*claim, error) {
	patched, err := jsonpatch.Send(ctx, p.claimClient(), patch)
	return patched, err
}

// withAnnotations returns a changed copy. An empty value removes its key.
func withAnnotations(annotations, changes map[string]string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, annotations)
	for key, value := range changes {
		if changed[key] = value; value == "" {
			delete(changed, key)
		}
	}
	return changed
}
