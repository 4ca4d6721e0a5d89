package imagepulljob

import (
	"cmp"
	"time"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// restAfterThrottling is how long a namespace asks no further node after a pull has ended with a registry's 429.
const restAfterThrottling = time.Minute

// registryLoad is one entry of a NodeImage that takes a registry's time, or has been turned away by it.
type registryLoad struct {
	registry, namespace string
	// pullsUntil is when a daemon that has said no more counts as silent. Either time is zero if it does not apply.
	pullsUntil, throttledUntil time.Time
}

func loadsOf(nodeImage *v1alpha1.NodeImage) (loads []registryLoad) {
	for name, image := range nodeImage.Spec.Images {
		for i := range image.Tags {
			tag := &image.Tags[i]
			load := loadOf(tag, pulltask.Answer(nodeImage, name, tag))
			if load == (registryLoad{}) {
				continue
			}
			load.registry = imageref.Key{Name: name}.Registry()
			load.namespace = pulltask.NamespaceOf(tag)
			loads = append(loads, load)
		}
	}
	return loads
}

// loadOf fills in only the times. The answer may be nil.
func loadOf(tag *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus) (load registryLoad) {
	if tag.CreatedAt == nil {
		return load // a user's entry, which the NodeImage controller has yet to see
	}
	task := pulltask.Task{Since: tag.CreatedAt.Time}
	if answer == nil {
		return registryLoad{pullsUntil: task.SilentAt()}
	}
	throttled := answer.Reason == v1alpha1.PullThrottled
	if pulltask.Finished(answer) {
		if throttled {
			load.throttledUntil = cmp.Or(answer.CompletionTime, tag.CreatedAt).Add(restAfterThrottling)
		}
		return load
	}
	task.StartedAt = cmp.Or(answer.StartTime, tag.CreatedAt).Time
	load.pullsUntil = task.OverdueAt(&pulltask.PolicyOf(tag).PullPolicy)
	if throttled {
		load.throttledUntil = load.pullsUntil
	}
	return load
}

// traffic is what all jobs have under way at the registry of one job's image.
type traffic struct {
	// pulls counts them by namespace.
	pulls map[string]int
	total int
	// throttledUntil is when the job's namespace may ask again.
	throttledUntil time.Time
}

func (t *traffic) add(namespace string) {
	t.pulls[namespace]++
	t.total++
}

// measureTraffic goes by the NodeImages and the board, so it holds from the first sync after a restart.
func (p *planner) measureTraffic() traffic {
	t := traffic{pulls: map[string]int{}}
	for _, target := range p.targets {
		p.addLoads(&t, target)
		for _, request := range p.allRequests[target.name] {
			if p.addsPull(target, &request) {
				t.add(request.Job.Namespace)
			}
		}
	}
	return t
}

func (p *planner) addLoads(sum *traffic, t *target) {
	for _, load := range t.loads {
		if load.registry != p.registry {
			continue
		}
		if p.holdsSlot(t, load) {
			sum.add(load.namespace)
		}
		// A registry's limit may be on one login, so one namespace's 429 holds no other back.
		if load.namespace == p.job.Namespace && t.obstacle.Cause == "" {
			sum.throttledUntil = later(sum.throttledUntil, load.throttledUntil)
		}
	}
}

// holdsSlot leaves out the nodes that have given up a slot of their job's parallelism too.
func (p *planner) holdsSlot(t *target, load registryLoad) bool {
	isDown := t.obstacle.Cause != "" && !p.now.Before(t.obstacle.Since.Add(pulltask.AcknowledgeWithin))
	return !isDown && p.now.Before(load.pullsUntil)
}

// addsPull reports whether a request on the board is one more pull than the node's loads show.
func (p *planner) addsPull(t *target, request *pulltask.Request) bool {
	if request.Refusal != "" || request.MetBy(pulltask.Find(t.nodeImage, request.Image, request.Job.UID)) {
		return false
	}
	return request.Image.Registry() == p.registry
}

// isRollout reports whether pods wait for the job.
func isRollout(job *v1alpha1.ImagePullJob) bool {
	return apiobject.CloneSet.ControllerOf(job) != nil || apiobject.HasBuiltInWorkload(job)
}
