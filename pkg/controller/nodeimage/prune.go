package nodeimage

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// jobState is what a job still wants of its entries.
type jobState int

const (
	// jobGone is a job that is deleted, or replaced by another of its name.
	jobGone jobState = iota
	// jobNeedsResults is a job that has yet to end, and would pull again on a node whose entry expired.
	jobNeedsResults
	// jobAllowsExpiry is a job that has ended, or that means to repeat its pulls whenever they expire.
	jobAllowsExpiry
)

// jobStateOf returns the state of the job with this UID, given the job that has its name, or nil.
func jobStateOf(job *v1alpha1.ImagePullJob, uid types.UID) jobState {
	switch {
	case job == nil || job.UID != uid || job.DeletionTimestamp != nil:
		return jobGone
	case job.Status.CompletionTime != nil:
		return jobAllowsExpiry
	case job.Spec.CompletionPolicy.Type != v1alpha1.Never, pulljob.KeepsEntries(job):
		return jobNeedsResults
	default:
		return jobAllowsExpiry
	}
}

// prune removes deleted jobs from their entries, the entries that are left without an owner or have expired, and the
// image names that are left without an entry.
func prune(
	nodeImage *v1alpha1.NodeImage, stateOf func(corev1.ObjectReference) jobState, now time.Time, alarm *timing.Alarm,
) {
	p := pruner{
		nodeImage: nodeImage,
		stateOf:   stateOf,
		now:       now,
		alarm:     alarm,
	}
	for name, image := range nodeImage.Spec.Images {
		pruned := p.pruneImage(name, image)
		if len(pruned.Tags) == 0 {
			delete(nodeImage.Spec.Images, name)
			continue
		}
		nodeImage.Spec.Images[name] = pruned
	}
}

type pruner struct {
	nodeImage *v1alpha1.NodeImage
	stateOf   func(corev1.ObjectReference) jobState
	now       time.Time
	alarm     *timing.Alarm
}

func (p pruner) pruneImage(name string, image v1alpha1.ImageSpec) v1alpha1.ImageSpec {
	pruned := image
	pruned.PullSecrets = pulltask.SharedSecrets(image) // normalize adds those of the tags that stay
	pruned.Tags = nil
	for _, tag := range image.Tags {
		if kept, stays := p.pruneEntry(name, tag); stays {
			pruned.Tags = append(pruned.Tags, kept)
			continue
		}
		if tag.SandboxConfig != nil && equality.Semantic.DeepEqual(tag.SandboxConfig, pruned.SandboxConfig) {
			pruned.SandboxConfig = nil // the name's copy would take up room that no job answers for
		}
	}
	return pruned
}

// pruneEntry returns the entry without its deleted jobs, and whether it stays.
func (p pruner) pruneEntry(name string, tag v1alpha1.ImageTagSpec) (pruned v1alpha1.ImageTagSpec, stays bool) {
	tag.CreatedAt = cmp.Or(tag.CreatedAt, new(apiobject.Timestamp(p.now))) // a user's own entry may lack it
	hadOwners := len(tag.OwnerReferences) > 0

	gone, resultNeeded := p.checkJobs(&tag)
	for _, job := range gone {
		removeOwner(&tag, job)
	}
	if hadOwners && len(tag.OwnerReferences) == 0 {
		return tag, false
	}
	if resultNeeded {
		return tag, true
	}
	expiresAt, expires := p.expiresAt(name, &tag)
	return tag, !expires || p.alarm.WaitUntil(expiresAt, p.now)
}

// checkJobs returns the entry's jobs that are gone, and whether another still needs its result.
func (p pruner) checkJobs(tag *v1alpha1.ImageTagSpec) (gone []corev1.ObjectReference, resultNeeded bool) {
	for _, owner := range tag.OwnerReferences {
		if !pulltask.IsJob(owner) {
			continue
		}
		state := p.stateOf(owner)
		if state == jobGone {
			gone = append(gone, owner)
		}
		if state == jobNeedsResults {
			resultNeeded = true
		}
	}
	return gone, resultNeeded
}

func removeOwner(tag *v1alpha1.ImageTagSpec, job corev1.ObjectReference) {
	isJob := func(owner corev1.ObjectReference) bool { return owner == job }
	tag.OwnerReferences = slices.DeleteFunc(tag.OwnerReferences, isJob)
	tag.Claims = slices.DeleteFunc(tag.Claims, func(claim v1alpha1.PullClaim) bool { return claim.UID == job.UID })
}

// expiresAt returns the end of an entry's TTL, which begins when its pull ends.
func (p pruner) expiresAt(name string, tag *v1alpha1.ImageTagSpec) (at time.Time, expires bool) {
	answer := pulltask.Answer(p.nodeImage, name, tag)
	ttl := pulltask.PolicyOf(tag).TTLSecondsAfterFinished
	if ttl == nil || !pulltask.Finished(answer) {
		return time.Time{}, false
	}
	return cmp.Or(answer.CompletionTime, tag.CreatedAt).Add(pulltask.Seconds(*ttl)), true
}
