package nodeimage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// standing is what a job's entries mean to it.
type standing int

const (
	gone standing = iota
	// counting is a job that has yet to end, and would pull again on a node whose entry expired.
	counting
	// content is a job that has ended, or that repeats its pulls whenever they expire.
	content
)

func standingOf(job *v1alpha1.ImagePullJob, uid types.UID) standing {
	switch {
	case job == nil || job.UID != uid || job.DeletionTimestamp != nil:
		return gone
	case job.Status.CompletionTime == nil && job.Spec.CompletionPolicy.Type != v1alpha1.Never:
		return counting
	default:
		return content
	}
}

type snapshot struct {
	nodeImage *v1alpha1.NodeImage
	node      *corev1.Node // nil for a fake NodeImage
	requests  []pulltask.Request
	standing  func(corev1.ObjectReference) standing
}

type plan struct {
	// next has the labels and the spec to store, and the status as it was read.
	next *v1alpha1.NodeImage
	// timedOut are the answers to give in the daemon's place.
	timedOut map[imageref.Key]*v1alpha1.ImageTagStatus
	wake     timing.Alarm
}

func makePlan(s snapshot, now time.Time) plan {
	p := plan{next: s.nodeImage.DeepCopy(), timedOut: map[imageref.Key]*v1alpha1.ImageTagStatus{}}
	if p.next.Spec.DecodeError != "" {
		repair(&p.next.Spec)
	}
	if s.node != nil {
		p.next.Labels = maps.Clone(s.node.Labels)
		if value, fake := s.nodeImage.Labels[v1alpha1.FakeNodeImageLabel]; fake {
			metav1.SetMetaDataLabel(&p.next.ObjectMeta, v1alpha1.FakeNodeImageLabel, value)
		}
	}

	for name, image := range p.next.Spec.Images {
		image.PullSecrets = pulltask.SharedSecrets(image)
		var kept []v1alpha1.ImageTagSpec
		for _, tag := range image.Tags {
			if p.keep(s, name, &tag, now) {
				kept = append(kept, tag)
			} else if tag.SandboxConfig != nil && equality.Semantic.DeepEqual(tag.SandboxConfig, image.SandboxConfig) {
				image.SandboxConfig = nil // the name's copy would take up room that no job answers for
			}
		}
		if image.Tags = kept; len(kept) > 0 {
			p.next.Spec.Images[name] = image
		} else {
			delete(p.next.Spec.Images, name)
		}
	}
	isGone := func(request pulltask.Request) bool { return s.standing(request.Job) == gone }
	mergeAll(p.next, slices.DeleteFunc(slices.Clone(s.requests), isGone), now)
	for name, image := range p.next.Spec.Images {
		p.next.Spec.Images[name] = tidy(image)
	}
	pulltask.ShortenMessages(resultsInClaims(p.next))
	p.findTimeouts(now)
	return p
}

// repair leaves the entries that can be stored again. Unfinished jobs ask anew for the ones that are lost.
func repair(spec *v1alpha1.NodeImageSpec) {
	spec.DecodeError = ""
	for name, image := range spec.Images {
		image.Tags = slices.DeleteFunc(image.Tags, func(tag v1alpha1.ImageTagSpec) bool {
			return tag.Tag == "" || pulltask.PolicyOf(&tag).TTLSecondsAfterFinished == nil
		})
		spec.Images[name] = image
	}
}

// keep drops an entry's deleted jobs, and reports whether the entry stays.
func (p *plan) keep(s snapshot, name string, tag *v1alpha1.ImageTagSpec, now time.Time) bool {
	tag.CreatedAt = cmp.Or(tag.CreatedAt, timestamp(now))
	owned, counted := len(tag.OwnerReferences) > 0, false
	tag.OwnerReferences = slices.DeleteFunc(tag.OwnerReferences, func(ref corev1.ObjectReference) bool {
		if !pulltask.JobKind.Is(ref.APIVersion, ref.Kind) {
			return false
		}
		standing := s.standing(ref)
		if counted = counted || standing == counting; standing == gone {
			tag.Claims = slices.DeleteFunc(tag.Claims, func(claim v1alpha1.PullClaim) bool { return claim.UID == ref.UID })
		}
		return standing == gone
	})
	if owned && len(tag.OwnerReferences) == 0 {
		return false
	}

	answer, ttl := pulltask.Answer(p.next, name, tag), pulltask.PolicyOf(tag).TTLSecondsAfterFinished
	if counted || ttl == nil || !pulltask.Finished(answer) {
		return true
	}
	expiresAt := cmp.Or(answer.CompletionTime, tag.CreatedAt).Add(pulltask.Seconds(*ttl))
	if now.Before(expiresAt) {
		p.wake.At(expiresAt)
	}
	return now.Before(expiresAt)
}

// tidy sorts the tags, and lists their Secrets under the name too, where OpenKruise's daemon looks.
func tidy(image v1alpha1.ImageSpec) v1alpha1.ImageSpec {
	slices.SortFunc(image.Tags, func(a, b v1alpha1.ImageTagSpec) int { return cmp.Compare(a.Tag, b.Tag) })
	for _, tag := range image.Tags {
		for _, secret := range tag.PullSecrets {
			if !slices.Contains(image.PullSecrets, secret) {
				image.PullSecrets = append(image.PullSecrets, secret)
			}
		}
	}
	return image
}

func resultsInClaims(nodeImage *v1alpha1.NodeImage) (results []*v1alpha1.PullResult) {
	for _, image := range nodeImage.Spec.Images {
		for _, tag := range image.Tags {
			for _, claim := range tag.Claims {
				if result := cmp.Or(claim.Result, claim.LastFailure); result != nil {
					results = append(results, result)
				}
			}
		}
	}
	return results
}

func timestamp(now time.Time) *metav1.Time { return new(metav1.NewTime(now).Rfc3339Copy()) }
