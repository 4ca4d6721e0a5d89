package cloneset

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/clonesetplan"
	"github.com/berth-project/berth/internal/jsonpatch"
	"github.com/berth-project/berth/internal/lockstep"
	"github.com/berth-project/berth/internal/objectname"
	"github.com/berth-project/berth/internal/owner"
	"github.com/berth-project/berth/internal/slowstart"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

type claim = corev1.PersistentVolumeClaim

func (p *pass) changeClaims(ctx context.Context, changes clonesetplan.ClaimChanges, result *outcome) {
	var writes []func()
	for _, id := range slices.Sorted(maps.Keys(changes.Delete)) {
		claims := changes.Delete[id]
		writes = append(writes, func() { result.changedClaim(claims[0], "deleting", p.deleteClaims(ctx, id, claims)) })
	}
	for _, c := range changes.Unmark.Claims {
		writes = append(writes, func() { result.changedClaim(c, "updating", p.annotateClaim(ctx, c, changes.Unmark.Annotations)) })
	}
	lockstep.Parallel(ctx, parallelWrites, min(len(writes), mostActions), func(i int) { writes[i]() })

	// A storage class that cannot grow one claim cannot grow the next, so this stops at a refusal.
	slowstart.Run(ctx, min(len(changes.Grow), mostActions), parallelWrites, func() bool { return true }, func(i int) bool {
		growth := changes.Grow[i]
		err := p.patchClaim(ctx, jsonpatch.For(growth.Claim).Add("/spec/resources/requests/storage", growth.Size))
		result.changedClaim(growth.Claim, "growing", err)
		return err == nil
	})
}

func (p *pass) deleteClaims(ctx context.Context, id string, claims []*claim) error {
	if used, err := p.leaveClaimsToUser(ctx, id, claims); used || err != nil {
		return err
	}
	for _, c := range claims {
		err := p.kube.CoreV1().PersistentVolumeClaims(c.Namespace).Delete(ctx, c.Name, owner.IfUnchanged(c))
		if p.memory.claims.Deleted(c, err); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// leaveClaimsToUser asks the API server for the claims' pod, which no cache shows once it
// has left the set. If it has, the claims become its own and go when it does.
func (p *pass) leaveClaimsToUser(ctx context.Context, id string, claims []*claim) (used bool, err error) {
	if len(claims) == 0 {
		return false, nil
	}
	pod, err := p.kube.CoreV1().Pods(p.set.Namespace).Get(ctx, objectname.Join(p.set.Name, id), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil || (metav1.IsControlledBy(pod, p.set) && pod.Labels[v1alpha1.InstanceIDLabel] == id) {
		return true, err
	}
	for _, c := range claims {
		owners := slices.DeleteFunc(slices.Clone(c.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == p.set.UID })
		owners = append(owners, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID})
		if err := p.patchClaim(ctx, jsonpatch.For(c).AtVersion(c.ResourceVersion).Add("/metadata/ownerReferences", owners)); err != nil {
			return true, err
		}
	}
	return true, nil
}

func (p *pass) annotateClaim(ctx context.Context, c *claim, changes map[string]string) error {
	annotations := withAnnotations(c.Annotations, changes)
	if maps.Equal(annotations, c.Annotations) {
		return nil
	}
	return p.patchClaim(ctx, jsonpatch.For(c).AtVersion(c.ResourceVersion).Add("/metadata/annotations", annotations))
}

func (p *pass) patchClaim(ctx context.Context, patch *jsonpatch.Patch) error {
	patched, err := jsonpatch.Send(ctx, p.kube.CoreV1().PersistentVolumeClaims(p.set.Namespace), patch)
	p.memory.claims.Changed(patched, err)
	return err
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
