package clonesetplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/imageref"
	"github.com/berth-project/berth/internal/podstate"
	"github.com/berth-project/berth/internal/pulltask"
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
	// image is what the state is about, and cause the daemon's error.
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
		}
		p.wakeAt(p.now.Add(recheckPullsEvery))
		return false
	}
}

func (p *planner) clearanceOf(m *member) clearance {
	if m.clearance == nil {
		m.clearance = &clearance{}
		for _, container := range p.imagesToPull(m) {
			if c := p.clearanceFor(m, container); c.state > m.clearance.state {
				*m.clearance = c
			}
		}
	}
	return *m.clearance
}

// imagesToPull returns the update revision's containers whose images a daemon could fetch for this old pod.
func (p *planner) imagesToPull(m *member) (containers []*corev1.Container) {
	if p.Pulls == nil || !p.options.pullFirst || m.Spec.NodeName == "" {
		return nil
	}
	if _, nodeImage := p.Pulls.Node(m.Spec.NodeName); nodeImage == nil || nodeImage.Status.Daemon == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(p.routeOf(m).change.Images)) {
		if live := podstate.Container(&m.Spec, name); live != nil && live.ImagePullPolicy != corev1.PullNever {
			containers = append(containers, podstate.Container(&p.Update.Template.Spec, name))
		}
	}
	return containers
}

func (p *planner) imageOf(container *corev1.Container) string {
	return cmp.Or(p.AdmittedImages[container.Name], container.Image)
}

func (p *planner) clearanceFor(m *member, container *corev1.Container) clearance {
	image := p.imageOf(container)
	failed := func(notFound bool, cause string) clearance {
		rewritten := image != container.Image ||
			podstate.Container(&m.Spec, container.Name).Image != podstate.Container(&m.revision.Template.Spec, container.Name).Image
		if notFound && !rewritten {
			return clearance{imageMissing, image, cause}
		}
		return clearance{imageDoubtful, image, cause}
	}
	key, err := imageref.Parse(image)
	if err != nil {
		return failed(true, err.Error())
	}

	node, nodeImage := p.Pulls.Node(m.Spec.NodeName)
	job := p.pullJobFor(container)
	switch {
	case pulltask.ObstacleOn(node, nodeImage).Cause != "", job == nil && p.Pulls.Refused:
		return clearance{}
	case job == nil:
		return clearance{state: imagePending, image: image}
	case job.Status.StartTime == nil && p.now.Sub(job.CreationTimestamp.Time) > pulltask.AcknowledgeWithin:
		return clearance{}
	}

	switch task := pulltask.Find(nodeImage, key, job.UID); {
	case task.State == pulltask.Succeeded,
		task.State == pulltask.Unacknowledged && !p.now.Before(task.SilentAt()),
		task.State == pulltask.Running && !p.now.Before(task.OverdueAt(job.Spec.PullPolicy)):
		return clearance{}
	case task.State == pulltask.Failed:
		return failed(task.Result.Reason == v1alpha1.PullNotFound, task.Result.Message)
	case task.Claim.LastFailure != nil:
		return failed(task.Claim.LastFailure.Reason == v1alpha1.PullNotFound, task.Claim.LastFailure.Message)
	case task.State == pulltask.Absent && slices.Contains(job.Status.FailedNodes, m.Spec.NodeName):
		return failed(false, "")
	default:
		return clearance{state: imagePending, image: image}
	}
}
