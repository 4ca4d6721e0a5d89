package imagelistpulljob

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

type plan struct {
	create, delete []*v1alpha1.ImagePullJob
	// status lacks the progress, which statusAfter adds.
	status v1alpha1.ImageListPullJobStatus
	// invalid says what is wrong with the spec.
	invalid string
	wake    timing.Alarm
}

// validate returns what is wrong with a spec that the CRD's schema accepted, or "".
func validate(spec *v1alpha1.ImageListPullJobSpec) string {
	if spec.DecodeError != "" {
		return "the spec cannot be decoded: " + spec.DecodeError
	}
	if err := pulltask.CheckSandbox(spec.SandboxConfig); err != nil {
		return "spec.sandboxConfig: " + err.Error()
	}
	return ""
}

// planInvalid stops the pulls that an earlier spec began.
func planInvalid(invalid string, children []*v1alpha1.ImagePullJob) plan {
	p := plan{invalid: invalid}
	for _, child := range children {
		if child.DeletionTimestamp == nil && child.Status.CompletionTime == nil {
			p.delete = append(p.delete, child)
		}
	}
	return p
}

// makePlan decides a pass of an unfinished list.
func makePlan(list *v1alpha1.ImageListPullJob, children []*v1alpha1.ImagePullJob, now time.Time) plan {
	if invalid := validate(&list.Spec); invalid != "" {
		return planInvalid(invalid, children)
	}
	template, _ := json.Marshal(list.Spec.ImagePullJobTemplate) // plain data always encodes
	p := plan{status: v1alpha1.ImageListPullJobStatus{Desired: int32(len(list.Spec.Images)), TemplateHash: digest(string(template))}}
	var noted []string
	if list.Status.TemplateHash == p.status.TemplateHash {
		noted = list.Status.FinishedImages
	}

	byImage, taken := map[string]*v1alpha1.ImagePullJob{}, map[string]bool{}
	for _, child := range slices.SortedFunc(slices.Values(children), func(a, b *v1alpha1.ImagePullJob) int { return cmp.Compare(a.Name, b.Name) }) {
		image := child.Spec.Image
		switch taken[child.Name] = true; {
		case child.DeletionTimestamp != nil:
		case byImage[image] != nil, !slices.Contains(list.Spec.Images, image),
			!equality.Semantic.DeepEqual(&child.Spec.ImagePullJobTemplate, &list.Spec.ImagePullJobTemplate),
			// A child goes at its TTL only once the stored status has its result.
			slices.Contains(noted, image) && jobstatus.Expired(child, &child.Status.JobProgress, &child.Spec.CompletionPolicy, now, &p.wake):
			p.delete = append(p.delete, child)
		default:
			byImage[image] = child
		}
	}

	for _, image := range list.Spec.Images {
		if slices.Contains(noted, image) {
			p.status.FinishedImages = append(p.status.FinishedImages, image)
			p.countCompleted(image, failureIn(&list.Status, image), slices.Contains(list.Status.UnmatchedImages, image))
		} else if child := byImage[image]; child != nil {
			p.count(child)
		} else if job := newChild(list, image, p.status.TemplateHash); !taken[job.Name] {
			p.create = append(p.create, job)
		}
	}
	return p
}

func digest(text string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(text))) }

// newChild gives the job a name that a repeated creation would collide with.
func newChild(list *v1alpha1.ImageListPullJob, image, templateHash string) *v1alpha1.ImagePullJob {
	return &v1alpha1.ImagePullJob{
		ObjectMeta: metav1.ObjectMeta{
			Name:            apiobject.JoinName(list.Name, digest(string(list.UID)+templateHash+image)),
			Labels:          map[string]string{appsv1.ControllerRevisionHashLabelKey: templateHash},
			OwnerReferences: []metav1.OwnerReference{kind.ControllerRef(list)},
		},
		Spec: v1alpha1.ImagePullJobSpec{Image: image, ImagePullJobTemplate: list.Spec.ImagePullJobTemplate},
	}
}

func (p *plan) count(child *v1alpha1.ImagePullJob) {
	s, image, failure := &child.Status, child.Spec.Image, failureOf(child)
	if s.CompletionTime != nil {
		p.status.FinishedImages = append(p.status.FinishedImages, image)
		p.countCompleted(image, failure, s.Desired == 0)
		return
	}
	if s.Active > 0 {
		p.status.Active++
	}
	if s.StartTime != nil && child.Spec.CompletionPolicy.Type == v1alpha1.Never && s.Succeeded+s.Failed == s.Desired {
		p.countCompleted(image, failure, s.Desired == 0)
	} else if failure != nil {
		p.status.FailedImageStatuses = append(p.status.FailedImageStatuses, *failure)
	}
}

func (p *plan) countCompleted(image string, failure *v1alpha1.FailedImageStatus, unmatched bool) {
	p.status.Completed++
	switch {
	case failure != nil:
		p.status.FailedImageStatuses = append(p.status.FailedImageStatuses, *failure)
	case unmatched:
		p.status.UnmatchedImages = append(p.status.UnmatchedImages, image)
	default:
		p.status.Succeeded++
	}
}

func failureOf(child *v1alpha1.ImagePullJob) *v1alpha1.FailedImageStatus {
	s := &child.Status
	if s.Failed == 0 && !meta.IsStatusConditionTrue(s.Conditions, v1alpha1.JobFailed) {
		return nil
	}
	cause := s.Message
	if len(s.Errors) > 0 {
		cause = fmt.Sprintf("%d of %d nodes failed, first %s: %s", s.Failed, s.Desired, s.Errors[0].Node, s.Errors[0].Message)
	}
	return &v1alpha1.FailedImageStatus{ImagePullJob: child.Name, Name: child.Spec.Image, Message: apiobject.ClipMessage("see ImagePullJob " + child.Name + ": " + cause)}
}

func failureIn(status *v1alpha1.ImageListPullJobStatus, image string) *v1alpha1.FailedImageStatus {
	if i := slices.IndexFunc(status.FailedImageStatuses, func(f v1alpha1.FailedImageStatus) bool { return f.Name == image }); i >= 0 {
		return &status.FailedImageStatuses[i]
	}
	return nil
}

// statusAfter completes the status, given how the writes went.
func (p *plan) statusAfter(list *v1alpha1.ImageListPullJob, failure error, now time.Time) v1alpha1.ImageListPullJobStatus {
	s := p.status
	reason, message := v1alpha1.ReasonRunning, describe(&s)
	switch {
	case failure != nil:
		message += "; " + failure.Error()
	case p.invalid != "":
		reason, message = v1alpha1.ReasonInvalidSpec, p.invalid
	case list.Spec.CompletionPolicy.Type != v1alpha1.Never && s.Completed == s.Desired:
		reason = endReason(&s)
	}
	s.JobProgress = jobstatus.Next(list, &list.Status.JobProgress, reason, message, now)
	return s
}

// withConditions completes the status of a list that ended under OpenKruise, which writes no conditions
// and counts an image that matched no node as succeeded.
func withConditions(list *v1alpha1.ImageListPullJob, children []*v1alpha1.ImagePullJob) v1alpha1.ImageListPullJobStatus {
	s := *list.Status.DeepCopy()
	for _, image := range list.Spec.Images {
		matchedNoNode := func(child *v1alpha1.ImagePullJob) bool {
			return child.Spec.Image == image && child.Status.CompletionTime != nil && child.Status.Desired == 0
		}
		if s.Succeeded > 0 && !slices.Contains(s.UnmatchedImages, image) && slices.ContainsFunc(children, matchedNoNode) {
			s.Succeeded--
			s.UnmatchedImages = append(s.UnmatchedImages, image)
		}
	}
	s.JobProgress = jobstatus.Next(list, &list.Status.JobProgress, endReason(&s), describe(&s), s.CompletionTime.Time)
	return s
}

func endReason(s *v1alpha1.ImageListPullJobStatus) string {
	switch {
	case int(s.Succeeded)+len(s.UnmatchedImages) < int(s.Desired):
		return v1alpha1.ReasonPullFailed
	case len(s.UnmatchedImages) > 0:
		return v1alpha1.ReasonNoMatchingNodes
	default:
		return v1alpha1.ReasonPulled
	}
}

func describe(s *v1alpha1.ImageListPullJobStatus) string {
	message := fmt.Sprintf("%d of %d images succeeded", s.Succeeded, s.Desired)
	if len(s.UnmatchedImages) > 0 {
		message += "; no node matches for " + apiobject.SampleNames(s.UnmatchedImages)
	}
	if len(s.FailedImageStatuses) > 0 {
		message += fmt.Sprintf("; %s failed: %s", s.FailedImageStatuses[0].Name, s.FailedImageStatuses[0].Message)
	}
	return message
}
