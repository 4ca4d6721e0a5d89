package plan

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// recheckPullsEvery covers the timeouts of a pull, and changes of its node, which send the set no event.
const recheckPullsEvery = 2 * time.Second

// imageState says whether a pod's node is ready for its new images. A pod takes the worst state of its images.
type imageState int

const (
	// imageReady also covers every case in which no daemon can help: the kubelet then pulls as usual.
	imageReady imageState = iota
	// imageDoubtful is a failure that proves nothing, since the kubelet may have other credentials or get another name.
	imageDoubtful
	imagePending
	imageMissing
)

type clearance struct {
	state imageState
	// image is what the state is about, and cause the daemon's error or what delays the pull.
	image, cause string
}

// mayRestart applies pull-first to a pod that is due.
func (p *planner) mayRestart(m *member) bool {
	switch c := p.clearanceOf(m); {
	case c.state == imageMissing:
		p.block(v1alpha1.ReasonImageNotFound, fmt.Sprintf("pod %s is not updated because node %s cannot pull %s: %s", m.Name, m.Spec.NodeName, c.image, c.cause))
		p.wakeAt(p.now.Add(pulltask.AcknowledgeWithin))
		return false
	case c.state == imageReady, m.updating(): // a pod that is out of service gains nothing by waiting
		return true
	case c.state == imageDoubtful:
		return p.imagesProven || !p.trialRunning
	default:
		if p.plan.conditions.pending == "" {
			p.plan.conditions.pending = fmt.Sprintf("node %s to pull %s", m.Spec.NodeName, c.image)
			if c.cause != "" {
				p.plan.conditions.pending += " (" + c.cause + ")"
			}
		}
		p.wakeAt(p.now.Add(recheckPullsEvery))
		return false
	}
}

func (p *planner) clearanceOf(m *member) clearance {
	if !m.cleared {
		m.cleared = true
		for container := range p.imagesToPull(m) {
			if c := p.clearanceFor(m, container); c.state > m.clearance.state {
				m.clearance = c
			}
		}
	}
	return m.clearance
}

// imagesToPull yields the update revision's containers whose images a daemon could fetch for this old pod.
func (p *planner) imagesToPull(m *member) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		if p.Pulls == nil || !p.options.pullFirst || m.Spec.NodeName == "" {
			return
		}
		if _, nodeImage := p.Pulls.Node(m.Spec.NodeName); nodeImage == nil || nodeImage.Status.Daemon == nil {
			return
		}
		for _, container := range p.routeOf(m).containers {
			if live := podstate.Container(&m.Spec, container.Name); live != nil && live.ImagePullPolicy != corev1.PullNever && !yield(container) {
				return
			}
		}
	}
}

type parsedImage struct {
	key imageref.Key
	err error
}

func (p *planner) keyOf(container *corev1.Container) (imageref.Key, error) {
	image := p.imageOf(container)
	parsed, known := p.images[image]
	if !known {
		parsed.key, parsed.err = imageref.Parse(image)
		p.images[image] = parsed
	}
	return parsed.key, parsed.err
}

// nodeHas reports whether any job has put the image on the node, where the container will take it as it is.
func (p *planner) nodeHas(node string, container *corev1.Container) bool {
	_, nodeImage := p.Pulls.Node(node)
	key, _ := p.keyOf(container)
	tag := pulltask.SpecOf(nodeImage, key)
	if tag == nil || container.ImagePullPolicy == corev1.PullAlways {
		return false
	}
	answer := pulltask.Answer(nodeImage, key.Name, tag)
	return answer != nil && answer.Phase == v1alpha1.ImagePhaseSucceeded && !answer.Missing
}

func (p *planner) imageOf(container *corev1.Container) string {
	return cmp.Or(p.updateImages[container.Name], container.Image)
}

type nodeAndContainer struct {
	node      string
	container *corev1.Container
}

func (p *planner) clearanceFor(m *member, container *corev1.Container) clearance {
	place := nodeAndContainer{m.Spec.NodeName, container}
	c, known := p.pulls[place]
	if !known {
		c = p.clearanceOn(place.node, container)
		p.pulls[place] = c
	}
	// Where admission rewrites names, the kubelet may be given one that exists.
	if c.state == imageMissing && (c.image != container.Image ||
		podstate.Container(&m.Spec, container.Name).Image != podstate.Container(&m.revision.Template.Spec, container.Name).Image) {
		c.state = imageDoubtful
	}
	return c
}

func (p *planner) clearanceOn(nodeName string, container *corev1.Container) clearance {
	image := p.imageOf(container)
	key, err := p.keyOf(container)
	if err != nil {
		return clearance{imageMissing, image, err.Error()}
	}

	node, nodeImage := p.Pulls.Node(nodeName)
	job := p.pullJobFor(container)
	switch {
	case pulltask.ObstacleOn(node, nodeImage).Cause != "", job == nil && p.Pulls.Refused, p.nodeHas(nodeName, container):
		return clearance{}
	case job == nil:
		return p.clearanceWithoutJob(container)
	case job.Status.CompletionTime != nil:
		return clearance{imageDoubtful, image, "ImagePullJob " + job.Name + " has ended: " + job.Status.Message}
	case p.Pulls.Refused && !slices.Contains(job.Spec.Selector.Names, nodeName):
		return clearance{}
	}

	// The job's status may lag behind the node's, which then shows that the job is being served.
	unserved := job.Status.StartTime == nil && p.now.Sub(job.CreationTimestamp.Time) > pulltask.AcknowledgeWithin
	switch task := pulltask.Find(nodeImage, key, job.UID); {
	case task.State == pulltask.Absent && unserved:
		return clearance{}
	case task.State == pulltask.Succeeded,
		task.State == pulltask.Unacknowledged && !p.now.Before(task.SilentAt()),
		task.State == pulltask.Running && !p.now.Before(task.OverdueAt(job.Spec.PullPolicy)):
		return clearance{}
	case task.State == pulltask.Failed:
		return clearanceAfter(&task.Result, image)
	case task.Claim.LastFailure != nil:
		return clearanceAfter(task.Claim.LastFailure, image)
	case task.State == pulltask.Absent && slices.Contains(job.Status.FailedNodes, nodeName):
		return clearance{state: imageDoubtful, image: image}
	default:
		return p.clearanceDuring(task, job, nodeName)
	}
}

// clearanceAfter judges a failed pull.
func clearanceAfter(failure *v1alpha1.PullResult, image string) clearance {
	if failure.Reason == v1alpha1.PullNotFound && !failure.Unconfirmed {
		return clearance{imageMissing, image, failure.Message}
	}
	return clearance{imageDoubtful, image, failure.Message}
}

// clearanceWithoutJob waits for the job to be created, unless a finalizer keeps an earlier one of its name.
func (p *planner) clearanceWithoutJob(container *corev1.Container) clearance {
	for _, job := range p.Pulls.Jobs {
		deletedAt := job.DeletionTimestamp
		if deletedAt != nil && job.Name == p.pullJobName(container) && p.now.Sub(deletedAt.Time) > pulltask.AcknowledgeWithin {
			return clearance{imageDoubtful, p.imageOf(container), "ImagePullJob " + job.Name + " is stuck in deletion"}
		}
	}
	return clearance{state: imagePending, image: p.imageOf(container)}
}

// clearanceDuring judges a pull that has not ended. A delay is named only once it has lasted, which spares status writes.
func (p *planner) clearanceDuring(task pulltask.Task, job *v1alpha1.ImagePullJob, nodeName string) clearance {
	c := clearance{state: imagePending, image: job.Spec.Image}
	if task.State == pulltask.Absent {
		started := job.Status.StartTime
		busy := started != nil && p.now.Sub(started.Time) > pulltask.AcknowledgeWithin && job.Status.Active > 0
		if busy && slices.Contains(job.Spec.Selector.Names, nodeName) {
			c.cause = "other nodes pull first"
		}
		return c
	}

	waited := p.now.Sub(task.Claim.Since.Time)
	if task.Delay() == "" || waited <= pulltask.AcknowledgeWithin {
		return c
	}
	c.cause = task.Delay()
	// Another job decides how long its pull goes on failing, and other pulls how long the queue takes.
	behindFailingPull := task.Claim.Waiting && task.Result.Message != ""
	queuedTooLong := task.StartedAt.IsZero() && waited > pulltask.Seconds(int64(p.options.pullTimeoutSeconds))
	if behindFailingPull || queuedTooLong {
		c.state = imageDoubtful
	}
	return c
}
