package pulltask

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// JobKind owns entries.
const JobKind = apiobject.Kind("ImagePullJob")

// Entries yields every entry of the spec, by name. The NodeImage may be nil.
func Entries(nodeImage *v1alpha1.NodeImage) iter.Seq2[imageref.Key, *v1alpha1.ImageTagSpec] {
	return func(yield func(imageref.Key, *v1alpha1.ImageTagSpec) bool) {
		if nodeImage == nil {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(nodeImage.Spec.Images)) {
			tags := nodeImage.Spec.Images[name].Tags
			for i := range tags {
				if !yield(imageref.Key{Name: name, Tag: tags[i].Tag}, &tags[i]) {
					return
				}
			}
		}
	}
}

// Jobs returns the entry's owners that are ImagePullJobs, with only their identity filled in.
func Jobs(tag *v1alpha1.ImageTagSpec) (jobs []*v1alpha1.ImagePullJob) {
	for _, ref := range tag.OwnerReferences {
		if JobKind.Is(ref.APIVersion, ref.Kind) {
			jobs = append(jobs, &v1alpha1.ImagePullJob{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}})
		}
	}
	return jobs
}

// NamespaceOf returns the namespace of the job on whose terms the entry pulls; "" if no job owns it.
func NamespaceOf(tag *v1alpha1.ImageTagSpec) string {
	if len(tag.OwnerReferences) == 0 {
		return ""
	}
	isPulling := func(claim v1alpha1.PullClaim) bool { return !claim.Waiting && claim.Result == nil }
	if i := slices.IndexFunc(tag.Claims, isPulling); i >= 0 {
		for _, ref := range tag.OwnerReferences {
			if ref.UID == tag.Claims[i].UID {
				return ref.Namespace
			}
		}
	}
	return tag.OwnerReferences[0].Namespace
}

// ChangedOwners returns the jobs whose own part of an entry differs. Either side may be nil.
func ChangedOwners(before, after *v1alpha1.NodeImage) (owners []corev1.ObjectReference) {
	for key, tag := range Entries(after) {
		switch old := SpecOf(before, key); {
		case old == nil:
			owners = append(owners, tag.OwnerReferences...)
		case old.Version != tag.Version || !old.CreatedAt.Equal(tag.CreatedAt) || !reflect.DeepEqual(StatusOf(before, key), StatusOf(after, key)):
			owners = append(append(owners, tag.OwnerReferences...), old.OwnerReferences...)
		default:
			owners = append(append(owners, ownersNotAsIn(old, tag)...), ownersNotAsIn(tag, old)...)
		}
	}
	for key, tag := range Entries(before) {
		if SpecOf(after, key) == nil {
			owners = append(owners, tag.OwnerReferences...)
		}
	}
	return slices.DeleteFunc(owners, func(ref corev1.ObjectReference) bool { return !JobKind.Is(ref.APIVersion, ref.Kind) })
}

// ownersNotAsIn returns the owners of tag that other lacks, or has with another claim.
func ownersNotAsIn(other, tag *v1alpha1.ImageTagSpec) []corev1.ObjectReference {
	claimsOf := func(t *v1alpha1.ImageTagSpec) map[types.UID]*v1alpha1.PullClaim {
		claims := make(map[types.UID]*v1alpha1.PullClaim, len(t.OwnerReferences))
		for _, ref := range t.OwnerReferences {
			claims[ref.UID] = &v1alpha1.PullClaim{}
		}
		for i := range t.Claims {
			claims[t.Claims[i].UID] = &t.Claims[i]
		}
		return claims
	}
	theirs, ours := claimsOf(other), claimsOf(tag)
	return slices.DeleteFunc(slices.Clone(tag.OwnerReferences), func(ref corev1.ObjectReference) bool { return reflect.DeepEqual(theirs[ref.UID], ours[ref.UID]) })
}

// BuildStatus collects an answer, or nil for none, for each entry of the spec.
func BuildStatus(nodeImage *v1alpha1.NodeImage, answer func(imageref.Key, *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus) v1alpha1.NodeImageStatus {
	status := v1alpha1.NodeImageStatus{ImageStatuses: map[string]v1alpha1.ImageStatus{}, Daemon: nodeImage.Status.Daemon}
	counts := map[v1alpha1.ImagePullPhase]*int32{
		v1alpha1.ImagePhaseWaiting: &status.Waiting, v1alpha1.ImagePhasePulling: &status.Pulling,
		v1alpha1.ImagePhaseSucceeded: &status.Succeeded, v1alpha1.ImagePhaseFailed: &status.Failed,
	}
	for key, tag := range Entries(nodeImage) {
		status.Desired++
		if entry := answer(key, tag); entry != nil {
			status.ImageStatuses[key.Name] = v1alpha1.ImageStatus{Tags: append(status.ImageStatuses[key.Name].Tags, *entry)}
			*cmp.Or(counts[entry.Phase], &status.Waiting)++
		}
	}
	var results []*v1alpha1.PullResult
	for _, image := range status.ImageStatuses {
		slices.SortFunc(image.Tags, func(a, b v1alpha1.ImageTagStatus) int { return cmp.Compare(a.Tag, b.Tag) })
		for i := range image.Tags {
			results = append(results, &image.Tags[i].PullResult)
		}
	}
	ShortenMessages(results)
	return status
}

// Credentials returns the Secrets and the sandbox config that an entry's pull may use.
// An entry that no job of Berth's wrote takes those of its name, less the Secrets that belong to single tags.
func Credentials(image v1alpha1.ImageSpec, tag *v1alpha1.ImageTagSpec) ([]v1alpha1.ReferenceObject, *v1alpha1.SandboxConfig) {
	if len(tag.Claims) > 0 {
		return tag.PullSecrets, tag.SandboxConfig
	}
	return append(SharedSecrets(image), tag.PullSecrets...), cmp.Or(tag.SandboxConfig, image.SandboxConfig)
}

// SharedSecrets returns the name's Secrets that no tag lists as its own.
func SharedSecrets(image v1alpha1.ImageSpec) []v1alpha1.ReferenceObject {
	return slices.DeleteFunc(slices.Clone(image.PullSecrets), func(ref v1alpha1.ReferenceObject) bool {
		return slices.ContainsFunc(image.Tags, func(tag v1alpha1.ImageTagSpec) bool { return slices.Contains(tag.PullSecrets, ref) })
	})
}

// ReportFailure records an event on the NodeImage and on each job that the failure is final for.
func ReportFailure(recorder events.Recorder, nodeImage *v1alpha1.NodeImage, key imageref.Key, cause string) {
	message := fmt.Sprintf("Failed to pull %s on node %s: %s", key, nodeImage.Name, cause)
	recorder.Warning(nodeImage, "PullImageFailed", message)
	if tag := SpecOf(nodeImage, key); tag != nil {
		for _, job := range Jobs(tag) {
			if claim := Find(nodeImage, key, job.UID).Claim; !claim.Waiting && claim.Result == nil {
				recorder.Warning(job, "PullImageFailed", message)
			}
		}
	}
}
