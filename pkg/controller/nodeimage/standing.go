package nodeimage

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// standingJob is a job that never ends, and so has an image for each new node that it selects.
type standingJob struct {
	uid     types.UID
	image   imageref.Key
	selects func(*corev1.Node) bool
}

// isStanding leaves out the jobs that would ask no new node: a paused one, and one whose image no node can find.
func isStanding(job *v1alpha1.ImagePullJob) bool {
	if jobStateOf(job, job.UID) == jobGone || job.Status.CompletionTime != nil {
		return false
	}
	paused := job.Spec.Parallelism != nil && job.Spec.Parallelism.IntValue() == 0
	return job.Spec.CompletionPolicy.Type == v1alpha1.Never && !paused && !pulljob.FoundNowhere(job)
}

// standingJobs has them ready for use, since each sync of a new node looks at all. The zero value is ready to use.
type standingJobs struct {
	mu    sync.Mutex
	byUID map[types.UID]standingJob
}

// update takes in one event, of which either side may be nil. It reports whether that can matter to a new node.
func (s *standingJobs) update(before, after *v1alpha1.ImagePullJob) (changed bool) {
	was, is := before != nil && isStanding(before), after != nil && isStanding(after)
	if was == is && (!is || asksTheSame(before, after)) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byUID == nil {
		s.byUID = map[types.UID]standingJob{}
	}
	if was {
		delete(s.byUID, before.UID)
	}
	if !is {
		return true
	}
	spec := &after.Spec.ImagePullJobTemplate
	options := pulljob.ReadOptions(after.Annotations, spec)
	if image, err := imageref.Parse(after.Spec.Image); err == nil && !options.Unusable {
		s.byUID[after.UID] = standingJob{uid: after.UID, image: image, selects: pulljob.NodeTest(spec, options, nil)}
	}
	return true
}

func asksTheSame(a, b *v1alpha1.ImagePullJob) bool {
	return a.UID == b.UID && a.Generation == b.Generation && maps.Equal(a.Annotations, b.Annotations)
}

// selecting returns those that choose the node, by image.
func (s *standingJobs) selecting(node *corev1.Node) (jobs []standingJob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, job := range s.byUID {
		if job.selects(node) {
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, func(a, b standingJob) int {
		return cmp.Or(cmp.Compare(a.image.Name, b.image.Name), cmp.Compare(a.image.Tag, b.image.Tag))
	})
	return jobs
}
