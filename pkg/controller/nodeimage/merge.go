package nodeimage

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// mergeAll enters the requests that are new and for which there is room.
func mergeAll(nodeImage *v1alpha1.NodeImage, requests []pulltask.Request, now time.Time) {
	if len(requests) == 0 {
		return
	}
	room := pulltask.RoomIn(nodeImage)
	started := map[imageref.Key]bool{}
	for _, request := range requests {
		if request.MetBy(pulltask.Find(nodeImage, request.Image, request.Job.UID)) {
			continue
		}
		if demand := request.Demand(); room.Refusal(demand) == "" {
			room.Take(demand)
			merge(nodeImage, &request, started, now)
		}
	}
}

// merge enters one request. A running pull is never restarted: a job on the same terms
// shares it, and any other waits for it. started holds the pulls that this write begins.
func merge(nodeImage *v1alpha1.NodeImage, request *pulltask.Request, started map[imageref.Key]bool, now time.Time) {
	key := request.Image
	task := pulltask.Find(nodeImage, key, request.Job.UID)
	claim := v1alpha1.PullClaim{UID: request.Job.UID, Since: *timestamp(now), Renewals: request.Renewals, LastFailure: task.Claim.LastFailure}
	switch task.State {
	case pulltask.Failed:
		claim.LastFailure = &task.Result
	case pulltask.Succeeded:
		claim.LastFailure = nil
	default:
	}

	tag := pulltask.SpecOf(nodeImage, key)
	if tag == nil || pulltask.Finished(pulltask.Answer(nodeImage, key.Name, tag)) {
		tag, started[key] = startPull(nodeImage, request, now), true
	} else {
		if len(tag.Claims) == 0 {
			// Once it has a claim, an entry no longer takes these from its name.
			tag.PullSecrets, tag.SandboxConfig = pulltask.Credentials(nodeImage.Spec.Images[key.Name], tag)
		}
		claim.NeedsOwnPull = request.ImagePullPolicy == corev1.PullAlways && (!started[key] || !sameTerms(tag, request))
		claim.Waiting = claim.NeedsOwnPull || !sameTerms(tag, request)
		tag.PullPolicy = pulltask.PolicyOf(tag)
		tag.PullPolicy.TTLSecondsAfterFinished = new(max(ptr.Deref(tag.PullPolicy.TTLSecondsAfterFinished, 0), *request.Policy.TTLSecondsAfterFinished))
	}

	if !slices.ContainsFunc(tag.OwnerReferences, func(ref corev1.ObjectReference) bool { return ref.UID == claim.UID }) {
		tag.OwnerReferences = append(tag.OwnerReferences, request.Job)
	}
	setClaim(tag, claim)
}

// startPull makes a new entry, or a new version of a finished one, on the request's terms.
func startPull(nodeImage *v1alpha1.NodeImage, request *pulltask.Request, now time.Time) *v1alpha1.ImageTagSpec {
	key := request.Image
	if nodeImage.Spec.Images == nil {
		nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{}
	}
	image := nodeImage.Spec.Images[key.Name]
	if pulltask.SpecOf(nodeImage, key) == nil {
		image.Tags = append(image.Tags, v1alpha1.ImageTagSpec{Tag: key.Tag})
	}
	image.SandboxConfig = request.SandboxConfig
	nodeImage.Spec.Images[key.Name] = image

	tag := pulltask.SpecOf(nodeImage, key)
	// The other owners keep the result that they have, whatever becomes of the new pull.
	for _, job := range pulltask.Jobs(tag) {
		if task := pulltask.Find(nodeImage, key, job.UID); task.State == pulltask.Succeeded || task.State == pulltask.Failed {
			setClaim(tag, v1alpha1.PullClaim{UID: job.UID, Since: task.Claim.Since, Renewals: task.Claim.Renewals, Result: &task.Result})
		}
	}
	if leftover := pulltask.StatusOf(nodeImage, key); leftover != nil && leftover.Version < math.MaxInt64 {
		tag.Version = max(leftover.Version+1, 0)
	} else {
		tag.Version = 0
	}
	tag.CreatedAt, tag.ImagePullPolicy, tag.PullPolicy = timestamp(now), request.ImagePullPolicy, request.Policy.DeepCopy()
	tag.PullSecrets, tag.SandboxConfig = request.Secrets, request.SandboxConfig
	return tag
}

func sameTerms(tag *v1alpha1.ImageTagSpec, request *pulltask.Request) bool {
	policy := *pulltask.PolicyOf(tag)
	policy.TTLSecondsAfterFinished = request.Policy.TTLSecondsAfterFinished
	return tag.ImagePullPolicy == request.ImagePullPolicy && slices.Equal(tag.PullSecrets, request.Secrets) &&
		equality.Semantic.DeepEqual(policy, request.Policy) && equality.Semantic.DeepEqual(tag.SandboxConfig, request.SandboxConfig)
}

func setClaim(tag *v1alpha1.ImageTagSpec, claim v1alpha1.PullClaim) {
	if i := slices.IndexFunc(tag.Claims, func(old v1alpha1.PullClaim) bool { return old.UID == claim.UID }); i >= 0 {
		tag.Claims[i] = claim
	} else {
		tag.Claims = append(tag.Claims, claim)
	}
}
