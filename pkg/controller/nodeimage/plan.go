package nodeimage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// snapshot is all that makePlan knows of a node.
type snapshot struct {
	nodeImage *v1alpha1.NodeImage
	node      *corev1.Node // nil for a fake NodeImage
	requests  []pulltask.Request
	jobState  func(corev1.ObjectReference) jobState
	// standing are the jobs that choose the node for good. They are set only before its first entry.
	standing []standingJob
}

// gatherFor is how long a new NodeImage waits for its standing jobs, each of which may rest for up to five seconds.
const gatherFor = 7 * time.Second

// awaitsStandingJob reports whether another request is likely to come, which the node's first write could include.
func (s snapshot) awaitsStandingJob() bool {
	asked := sets.New[types.UID]()
	for _, request := range s.requests {
		asked.Insert(request.Job.UID)
	}
	return slices.ContainsFunc(s.standing, func(job standingJob) bool { return !asked.Has(job.uid) })
}

// plan is what one sync of a NodeImage should store.
type plan struct {
	// next has the labels and the spec to store, and the status as it was read.
	next *v1alpha1.NodeImage
	// timedOut are the answers to give in the daemon's place.
	timedOut map[imageref.Key]*v1alpha1.ImageTagStatus
	alarm    timing.Alarm
}

// makePlan works on a copy of the NodeImage, and does no I/O.
func makePlan(s snapshot, now time.Time) plan {
	next := s.nodeImage.DeepCopy()
	var alarm timing.Alarm

	repairSpec(&next.Spec)
	copyNodeLabels(next, s.node)
	prune(next, s.jobState, now, &alarm)
	gathering := s.awaitsStandingJob() && alarm.WaitUntil(next.CreationTimestamp.Add(gatherFor), now)
	if !gathering {
		mergeRequests(next, s.requestsOfExistingJobs(), now)
	}
	normalize(next)
	timedOut := findTimeouts(next, now, &alarm)

	return plan{
		next:     next,
		timedOut: timedOut,
		alarm:    alarm,
	}
}

// repairSpec leaves those entries of an undecodable spec that can be stored again. Unfinished jobs ask anew for the
// ones that are lost.
func repairSpec(spec *v1alpha1.NodeImageSpec) {
	if spec.DecodeError == "" {
		return
	}
	spec.DecodeError = ""
	for name, image := range spec.Images {
		image.Tags = slices.DeleteFunc(image.Tags, func(tag v1alpha1.ImageTagSpec) bool {
			return tag.Tag == "" || pulltask.PolicyOf(&tag).TTLSecondsAfterFinished == nil
		})
		spec.Images[name] = image
	}
}

// copyNodeLabels replaces all labels but the one that marks a fake NodeImage. The node may be nil.
func copyNodeLabels(nodeImage *v1alpha1.NodeImage, node *corev1.Node) {
	if node == nil {
		return
	}
	value, fake := nodeImage.Labels[v1alpha1.FakeNodeImageLabel]
	nodeImage.Labels = maps.Clone(node.Labels)
	if fake {
		metav1.SetMetaDataLabel(&nodeImage.ObjectMeta, v1alpha1.FakeNodeImageLabel, value)
	}
}

func (s snapshot) requestsOfExistingJobs() []pulltask.Request {
	return slices.DeleteFunc(slices.Clone(s.requests), func(request pulltask.Request) bool {
		return s.jobState(request.Job) == jobGone
	})
}

// normalize gives the spec its stored form: sorted tags, their Secrets under the name too, and messages that fit.
func normalize(nodeImage *v1alpha1.NodeImage) {
	for name, image := range nodeImage.Spec.Images {
		slices.SortFunc(image.Tags, func(a, b v1alpha1.ImageTagSpec) int { return cmp.Compare(a.Tag, b.Tag) })
		image.PullSecrets = withSecretsOfTags(image.PullSecrets, image.Tags)
		nodeImage.Spec.Images[name] = image
	}
	pulltask.ShortenMessages(resultsInClaims(nodeImage))
}

// withSecretsOfTags extends a name's Secrets, which is where OpenKruise's daemon looks.
func withSecretsOfTags(secrets []v1alpha1.ReferenceObject, tags []v1alpha1.ImageTagSpec) []v1alpha1.ReferenceObject {
	for _, tag := range tags {
		for _, secret := range tag.PullSecrets {
			if !slices.Contains(secrets, secret) {
				secrets = append(secrets, secret)
			}
		}
	}
	return secrets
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
