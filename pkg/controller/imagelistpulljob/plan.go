package imagelistpulljob

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

// plan is what one sync of a list should do.
type plan struct {
	create []*v1alpha1.ImagePullJob
	delete []*v1alpha1.ImagePullJob
	// annotate are copies of stored jobs, with the list's present options.
	annotate []*v1alpha1.ImagePullJob
	// status lacks the times and conditions, which statusAfter adds.
	status v1alpha1.ImageListPullJobStatus
	// invalid says what is wrong with the spec.
	invalid string
	// problem says what is wrong with the annotations.
	problem string
	wakeAt  time.Time
}

// makePlan decides a sync of an unfinished list. It does no I/O and leaves its arguments alone.
func makePlan(list *v1alpha1.ImageListPullJob, jobs []*v1alpha1.ImagePullJob, now time.Time) plan {
	if invalid := validate(&list.Spec); invalid != "" {
		// The pulls that an earlier spec began are stopped.
		return plan{invalid: invalid, delete: runningJobs(jobs)}
	}

	p := newPlanner(list, now)
	current, obsolete := p.partition(jobs)
	options := pulljob.ReadOptions(list.Annotations, &list.Spec.ImagePullJobTemplate)
	if options.Unusable {
		return plan{problem: options.Problem(), delete: runningJobs(jobs), status: p.countImages(current.ended())}
	}
	return plan{
		create:   p.missingJobs(current, jobs),
		delete:   obsolete,
		annotate: p.withPresentOptions(current),
		status:   p.countImages(current),
		problem:  options.Problem(),
		wakeAt:   p.alarm.Earliest(),
	}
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

func runningJobs(jobs []*v1alpha1.ImagePullJob) []*v1alpha1.ImagePullJob {
	var running []*v1alpha1.ImagePullJob
	for _, job := range jobs {
		if job.DeletionTimestamp == nil && job.Status.CompletionTime == nil {
			running = append(running, job)
		}
	}
	return running
}

// planner holds what the steps of makePlan share. Only the alarm changes.
type planner struct {
	list         *v1alpha1.ImageListPullJob
	templateHash string
	// recorded are the images whose final results under this template are in the stored status. They need no job.
	recorded []string
	now      time.Time
	alarm    timing.Alarm
}

func newPlanner(list *v1alpha1.ImageListPullJob, now time.Time) *planner {
	template, _ := json.Marshal(list.Spec.ImagePullJobTemplate) // plain data always encodes
	p := &planner{
		list:         list,
		templateHash: digest(string(template)),
		now:          now,
	}
	if list.Status.TemplateHash == p.templateHash {
		p.recorded = list.Status.FinishedImages
	}
	return p
}

// jobsByImage holds the one job that counts for each image.
type jobsByImage map[string]*v1alpha1.ImagePullJob

func (jobs jobsByImage) ended() jobsByImage {
	ended := maps.Clone(jobs)
	maps.DeleteFunc(ended, func(_ string, job *v1alpha1.ImagePullJob) bool { return job.Status.CompletionTime == nil })
	return ended
}

// withPresentOptions returns the running jobs whose options are not the list's, as they should be.
func (p *planner) withPresentOptions(current jobsByImage) (changed []*v1alpha1.ImagePullJob) {
	for _, image := range p.list.Spec.Images {
		job := current[image]
		if job == nil || job.Status.CompletionTime != nil {
			continue
		}
		annotations := pulljob.WithOptionsOf(p.list.Annotations, job.Annotations, pulljob.OptionKeys...)
		if !maps.Equal(annotations, job.Annotations) {
			job = job.DeepCopy()
			job.Annotations = annotations
			changed = append(changed, job)
		}
	}
	return changed
}

// partition tells the jobs that stay from those to delete. Terminating jobs are neither. Of several jobs for one
// image, the first by name stays.
func (p *planner) partition(jobs []*v1alpha1.ImagePullJob) (current jobsByImage, obsolete []*v1alpha1.ImagePullJob) {
	current = jobsByImage{}
	byName := func(a, b *v1alpha1.ImagePullJob) int { return cmp.Compare(a.Name, b.Name) }
	for _, job := range slices.SortedFunc(slices.Values(jobs), byName) {
		if job.DeletionTimestamp != nil {
			continue
		}
		if current[job.Spec.Image] != nil || !p.matchesSpec(job) {
			obsolete = append(obsolete, job)
			continue
		}
		if expiresAt, expires := p.expiresAt(job); expires && !p.alarm.WaitUntil(expiresAt, p.now) {
			obsolete = append(obsolete, job)
			continue
		}
		current[job.Spec.Image] = job
	}
	return current, obsolete
}

func (p *planner) matchesSpec(job *v1alpha1.ImagePullJob) bool {
	return slices.Contains(p.list.Spec.Images, job.Spec.Image) &&
		equality.Semantic.DeepEqual(&job.Spec.ImagePullJobTemplate, &p.list.Spec.ImagePullJobTemplate)
}

// expiresAt lets a job go at its TTL only once the stored status has its result. Otherwise it would be made again.
func (p *planner) expiresAt(job *v1alpha1.ImagePullJob) (at time.Time, expires bool) {
	if !slices.Contains(p.recorded, job.Spec.Image) {
		return time.Time{}, false
	}
	return jobstatus.ExpiresAt(job, &job.Status.JobProgress, &job.Spec.CompletionPolicy)
}

// missingJobs returns a job for each image that has neither a job nor a result. A job whose name is still taken, by
// one that is terminating or about to be deleted, is left for a later sync.
func (p *planner) missingJobs(current jobsByImage, existing []*v1alpha1.ImagePullJob) []*v1alpha1.ImagePullJob {
	takenNames := sets.New[string]()
	for _, job := range existing {
		takenNames.Insert(job.Name)
	}

	var missing []*v1alpha1.ImagePullJob
	for _, image := range p.list.Spec.Images {
		if slices.Contains(p.recorded, image) || current[image] != nil {
			continue
		}
		if job := p.newJob(image); !takenNames.Has(job.Name) {
			missing = append(missing, job)
		}
	}
	return missing
}

// newJob gives the job a name that a repeated creation would collide with.
func (p *planner) newJob(image string) *v1alpha1.ImagePullJob {
	return &v1alpha1.ImagePullJob{
		ObjectMeta: metav1.ObjectMeta{
			Name:            apiobject.JoinName(p.list.Name, digest(string(p.list.UID)+p.templateHash+image)),
			Labels:          map[string]string{appsv1.ControllerRevisionHashLabelKey: p.templateHash},
			Annotations:     pulljob.WithOptionsOf(p.list.Annotations, nil, pulljob.OptionKeys...),
			OwnerReferences: []metav1.OwnerReference{apiobject.ImageListPullJob.ControllerRef(p.list)},
		},
		Spec: v1alpha1.ImagePullJobSpec{
			Image:                image,
			ImagePullJobTemplate: p.list.Spec.ImagePullJobTemplate,
		},
	}
}

func digest(text string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(text))) }
