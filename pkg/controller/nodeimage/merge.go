package nodeimage

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// mergeRequests enters the requests that are new and for which there is room.
func mergeRequests(nodeImage *v1alpha1.NodeImage, requests []pulltask.Request, now time.Time) {
	if len(requests) == 0 {
		return
	}
	room := pulltask.RoomIn(nodeImage)
	m := merger{
		nodeImage: nodeImage,
		now:       apiobject.Timestamp(now),
		started:   sets.New[imageref.Key](),
	}
	for _, request := range requests {
		task := pulltask.Find(nodeImage, request.Image, request.Job.UID)
		if request.MetBy(task) {
			continue
		}
		demand := request.Demand()
		if room.Refusal(demand) != "" {
			continue
		}
		room.Take(demand)
		m.merge(&request, task)
	}
}

// merger enters the requests of one write into a NodeImage.
type merger struct {
	nodeImage *v1alpha1.NodeImage
	now       metav1.Time
	// started holds the pulls that this write begins.
	started sets.Set[imageref.Key]
}

// merge enters one request, given where its job stands. A running pull is never restarted: a job on the same terms
// shares it, and any other waits for it.
func (m merger) merge(request *pulltask.Request, task pulltask.Task) {
	claim := v1alpha1.PullClaim{
		UID:         request.Job.UID,
		Since:       m.now,
		Renewals:    request.Renewals,
		LastFailure: task.Failure(),
	}

	tag := pulltask.SpecOf(m.nodeImage, request.Image)
	if tag == nil || pulltask.Finished(pulltask.Answer(m.nodeImage, request.Image.Name, tag)) {
		tag = m.startPull(request)
	} else {
		claim.Waiting, claim.NeedsOwnPull = m.joinPull(tag, request)
	}

	if !pulltask.OwnedBy(tag, request.Job.UID) {
		tag.OwnerReferences = append(tag.OwnerReferences, request.Job)
	}
	setClaim(tag, claim)
}

// startPull makes a new entry, or a new version of a finished one, on the request's terms.
func (m merger) startPull(request *pulltask.Request) *v1alpha1.ImageTagSpec {
	key := request.Image
	if m.nodeImage.Spec.Images == nil {
		m.nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{}
	}
	image := m.nodeImage.Spec.Images[key.Name]
	if pulltask.SpecOf(m.nodeImage, key) == nil {
		image.Tags = append(image.Tags, v1alpha1.ImageTagSpec{Tag: key.Tag})
	}
	image.SandboxConfig = request.SandboxConfig
	m.nodeImage.Spec.Images[key.Name] = image

	tag := pulltask.SpecOf(m.nodeImage, key)
	m.saveResults(key, tag)
	tag.Version = versionAfter(pulltask.StatusOf(m.nodeImage, key))
	tag.CreatedAt = new(m.now)
	tag.ImagePullPolicy = request.ImagePullPolicy
	tag.PullPolicy = request.Policy.DeepCopy()
	tag.PullSecrets = request.Secrets
	tag.SandboxConfig = request.SandboxConfig
	m.started.Insert(key)
	return tag
}

// saveResults copies each owner's result into its claim, so that it keeps it whatever becomes of the next pull.
func (m merger) saveResults(key imageref.Key, tag *v1alpha1.ImageTagSpec) {
	for _, job := range pulltask.Jobs(tag) {
		task := pulltask.Find(m.nodeImage, key, job.UID)
		if task.State != pulltask.Succeeded && task.State != pulltask.Failed {
			continue
		}
		setClaim(tag, v1alpha1.PullClaim{
			UID:      job.UID,
			Since:    task.Claim.Since,
			Renewals: task.Claim.Renewals,
			Result:   &task.Result,
		})
	}
}

// versionAfter returns a version that an answer left in the status cannot pass for. The answer may be nil.
func versionAfter(leftover *v1alpha1.ImageTagStatus) int64 {
	if leftover == nil || leftover.Version == math.MaxInt64 {
		return 0
	}
	return max(leftover.Version+1, 0)
}

// joinPull prepares an unfinished entry for another owner, and returns the flags of that owner's claim.
func (m merger) joinPull(tag *v1alpha1.ImageTagSpec, request *pulltask.Request) (waiting, needsOwnPull bool) {
	if len(tag.Claims) == 0 {
		// Once it has a claim, an entry no longer takes these from its name.
		tag.PullSecrets, tag.SandboxConfig = pulltask.Credentials(m.nodeImage.Spec.Images[request.Image.Name], tag)
	}

	onSameTerms := sameTerms(tag, request)
	// Always cannot trust a pull that began before the job asked: the tag may have moved since.
	isAsGoodAsOwn := onSameTerms && m.started.Has(request.Image)
	needsOwnPull = request.ImagePullPolicy == corev1.PullAlways && !isAsGoodAsOwn
	waiting = needsOwnPull || !onSameTerms

	tag.PullPolicy = pulltask.PolicyOf(tag)
	longerTTL := max(ptr.Deref(tag.PullPolicy.TTLSecondsAfterFinished, 0), *request.Policy.TTLSecondsAfterFinished)
	tag.PullPolicy.TTLSecondsAfterFinished = &longerTTL
	return waiting, needsOwnPull
}

// sameTerms reports whether the entry pulls as the request would. The TTL has no effect on a pull.
func sameTerms(tag *v1alpha1.ImageTagSpec, request *pulltask.Request) bool {
	policy := *pulltask.PolicyOf(tag)
	policy.TTLSecondsAfterFinished = request.Policy.TTLSecondsAfterFinished
	if tag.ImagePullPolicy != request.ImagePullPolicy || !equality.Semantic.DeepEqual(policy, request.Policy) {
		return false
	}
	return slices.Equal(tag.PullSecrets, request.Secrets) &&
		equality.Semantic.DeepEqual(tag.SandboxConfig, request.SandboxConfig)
}

func setClaim(tag *v1alpha1.ImageTagSpec, claim v1alpha1.PullClaim) {
	for i := range tag.Claims {
		if tag.Claims[i].UID == claim.UID {
			tag.Claims[i] = claim
			return
		}
	}
	tag.Claims = append(tag.Claims, claim)
}
