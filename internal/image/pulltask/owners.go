package pulltask

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// IsJob reports whether an entry's owner is an ImagePullJob. Users and other controllers may own entries too.
func IsJob(owner corev1.ObjectReference) bool {
	return apiobject.ImagePullJob.Is(owner.APIVersion, owner.Kind)
}

// OwnedBy reports whether the entry lists an owner.
func OwnedBy(tag *v1alpha1.ImageTagSpec, uid types.UID) bool {
	return slices.ContainsFunc(tag.OwnerReferences, func(owner corev1.ObjectReference) bool { return owner.UID == uid })
}

// Jobs returns the entry's owners that are ImagePullJobs, with only their identity filled in.
func Jobs(tag *v1alpha1.ImageTagSpec) []*v1alpha1.ImagePullJob {
	var jobs []*v1alpha1.ImagePullJob
	for _, owner := range tag.OwnerReferences {
		if !IsJob(owner) {
			continue
		}
		identity := metav1.ObjectMeta{
			Namespace: owner.Namespace,
			Name:      owner.Name,
			UID:       owner.UID,
		}
		jobs = append(jobs, &v1alpha1.ImagePullJob{ObjectMeta: identity})
	}
	return jobs
}

// NamespaceOf returns the namespace of the job on whose terms the entry pulls; "" if no job owns it.
func NamespaceOf(tag *v1alpha1.ImageTagSpec) string {
	if len(tag.OwnerReferences) == 0 {
		return ""
	}
	if i := slices.IndexFunc(tag.Claims, isOnCurrentPull); i >= 0 {
		for _, owner := range tag.OwnerReferences {
			if owner.UID == tag.Claims[i].UID {
				return owner.Namespace
			}
		}
	}
	return tag.OwnerReferences[0].Namespace
}

// isOnCurrentPull reports whether the entry's current version pulls for the claim's job.
func isOnCurrentPull(claim v1alpha1.PullClaim) bool {
	return !claim.Waiting && claim.Result == nil
}

// ChangedOwners returns the jobs whose own part of an entry differs. Either side may be nil.
func ChangedOwners(before, after *v1alpha1.NodeImage) []corev1.ObjectReference {
	var owners []corev1.ObjectReference
	for key, tag := range Entries(after) {
		old := SpecOf(before, key)
		switch {
		case old == nil:
			owners = append(owners, tag.OwnerReferences...)
		case !samePull(old, tag) || !reflect.DeepEqual(StatusOf(before, key), StatusOf(after, key)):
			owners = append(owners, tag.OwnerReferences...)
			owners = append(owners, old.OwnerReferences...)
		default:
			owners = append(owners, ownersNotAsIn(old, tag)...)
			owners = append(owners, ownersNotAsIn(tag, old)...)
		}
	}
	for key, tag := range Entries(before) {
		if SpecOf(after, key) == nil {
			owners = append(owners, tag.OwnerReferences...)
		}
	}
	return slices.DeleteFunc(owners, func(owner corev1.ObjectReference) bool { return !IsJob(owner) })
}

func samePull(a, b *v1alpha1.ImageTagSpec) bool {
	return a.Version == b.Version && a.CreatedAt.Equal(b.CreatedAt)
}

// ownersNotAsIn returns the owners of tag that other lacks, or has with another claim.
func ownersNotAsIn(other, tag *v1alpha1.ImageTagSpec) []corev1.ObjectReference {
	theirs := claimsByOwner(other)
	ours := claimsByOwner(tag)
	return slices.DeleteFunc(slices.Clone(tag.OwnerReferences), func(owner corev1.ObjectReference) bool {
		return reflect.DeepEqual(theirs[owner.UID], ours[owner.UID])
	})
}

// claimsByOwner gives an empty claim to each owner that has none, which tells it from a job that is no owner.
func claimsByOwner(tag *v1alpha1.ImageTagSpec) map[types.UID]*v1alpha1.PullClaim {
	claims := make(map[types.UID]*v1alpha1.PullClaim, len(tag.OwnerReferences))
	for _, owner := range tag.OwnerReferences {
		claims[owner.UID] = &v1alpha1.PullClaim{}
	}
	for i := range tag.Claims {
		claims[tag.Claims[i].UID] = &tag.Claims[i]
	}
	return claims
}
