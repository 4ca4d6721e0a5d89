package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// recheckPullsEvery covers the timeouts of a pull, and changes of its node, which send the workload no event.
const recheckPullsEvery = 2 * time.Second

// Pulls is what is known of images on nodes.
type Pulls struct {
	// Jobs are those that the workload controls.
	Jobs []*v1alpha1.ImagePullJob
	// Node returns a node and its NodeImage; either may be nil.
	Node func(name string) (*corev1.Node, *v1alpha1.NodeImage)
	// NodeNames lists all nodes, in any order. It is nil in a preview.
	NodeNames func() []string
	// Refused says that the API server would not store a job. It is asked again at RetryAt.
	Refused bool
	RetryAt time.Time
	// Foreign says that the jobs may be served by someone else, whose daemons do not describe themselves.
	Foreign bool
}

func (p *Pulls) nodeNames() []string {
	if p.NodeNames == nil {
		return nil
	}
	return p.NodeNames()
}

// pullsOn reports whether a job can be expected to pull on the node.
func (p *Pulls) pullsOn(node string) bool {
	if p != nil && p.Foreign {
		_, nodeImage := p.Node(node)
		return nodeImage != nil
	}
	return p.daemonOn(node) != nil
}

// daemonOn returns nil if the node has no daemon, or if p is nil.
func (p *Pulls) daemonOn(node string) *v1alpha1.DaemonStatus {
	if p == nil {
		return nil
	}
	_, nodeImage := p.Node(node)
	if nodeImage == nil {
		return nil
	}
	return nodeImage.Status.Daemon
}

// ImageState says whether a pod's node is ready for its new images. A pod takes the worst state of its images.
type ImageState int

const (
	// ImageReady also covers every case in which no daemon can help: the kubelet then pulls as usual.
	ImageReady ImageState = iota
	// ImageDoubtful is a failure that proves nothing, since the kubelet may have other credentials or get another name.
	ImageDoubtful
	// ImagePending is a pull that has not ended.
	ImagePending
	// ImageMissing is an image that the registry does not have.
	ImageMissing
)

// imageStatus is the state of one image on one node.
type imageStatus struct {
	state ImageState
	// image is what the state is about, and cause the daemon's error or what delays the pull.
	image, cause string
}

// Images knows how far nodes are with the target's images. Like the Router, it finds out on first use.
type Images struct {
	workload *Workload
	goal     *Goal
	routes   *Router
	active   Pods

	needs  []*need
	byPod  []*imageStatus
	byNode map[nodeAndContainer]*imageStatus
	parsed map[string]parsedImage

	users       []*corev1.Container
	nodeTests   map[*revision.Revision]func(*corev1.Node) bool
	targetNodes []string
	notFound    map[*v1alpha1.ImagePullJob]*v1alpha1.PullResult
}

type nodeAndContainer struct {
	node      string
	container *corev1.Container
}

type parsedImage struct {
	key imageref.Key
	err error
}

func newImages(workload *Workload, goal *Goal, routes *Router, active Pods) *Images {
	return &Images{
		workload: workload,
		goal:     goal,
		routes:   routes,
		active:   active,
		needs:    make([]*need, len(active)),
		byPod:    make([]*imageStatus, len(active)),
		byNode:   map[nodeAndContainer]*imageStatus{},
		parsed:   map[string]parsedImage{},

		nodeTests: map[*revision.Revision]func(*corev1.Node) bool{},
		notFound:  map[*v1alpha1.ImagePullJob]*v1alpha1.PullResult{},
	}
}

// StateOf returns the state of the images that a pod's update or restart needs.
func (i *Images) StateOf(pod *Pod) ImageState { return i.statusOf(pod).state }

// nothingToPull is shared by all pods that have that status.
var nothingToPull = &imageStatus{state: ImageReady}

func (i *Images) statusOf(pod *Pod) *imageStatus {
	if known := i.byPod[pod.index]; known != nil {
		return known
	}
	worst := nothingToPull
	for _, container := range i.needOf(pod).containers {
		if status := i.statusFor(pod, container); status.state > worst.state {
			worst = status
		}
	}
	i.byPod[pod.index] = worst
	return worst
}

// Await records the waits of the old pods whose images are missing or pending, and returns the worst state.
// It serves a workload whose pods someone else is about to replace.
func (i *Images) Await(b *Builder, pods Pods) (worst ImageState) {
	if !i.goal.CanUpdate() {
		return ImageReady
	}
	for _, pod := range slices.SortedFunc(slices.Values(pods.Filter(i.goal.IsOld)), ByName) {
		if i.StateOf(pod) >= ImagePending {
			b.Wait(pod, *i.waitOf(pod))
		}
		worst = max(worst, i.StateOf(pod))
	}
	return worst
}

// AwaitsNewJob reports whether the pod waits for a job that is yet to be created, or has had no time to answer.
func (i *Images) AwaitsNewJob(pod *Pod) bool {
	isNew := func(container *corev1.Container) bool {
		job := i.jobFor(container)
		return job == nil || !i.longAgo(job.CreationTimestamp.Time)
	}
	isPending := i.goal.IsOld(pod) && i.StateOf(pod) == ImagePending
	return isPending && slices.ContainsFunc(i.needOf(pod).containers, isNew)
}

// waitOf describes the wait of a pod whose image is missing or pending.
func (i *Images) waitOf(pod *Pod) *Wait {
	status, node := i.statusOf(pod), i.needOf(pod).node
	if status.state == ImageMissing {
		message := fmt.Sprintf("pod %s is not updated because node %s cannot pull %s: %s",
			pod.Name, node, status.image, status.cause)
		wait := failure(v1alpha1.ReasonImageNotFound, message)
		wait.Until = i.workload.Now.Add(pulltask.AcknowledgeWithin)
		return wait
	}
	message := WithDetail("node "+node+" to pull "+status.image, status.cause)
	return &Wait{Reason: WaitForImage, Message: message, Until: i.workload.Now.Add(recheckPullsEvery)}
}

// pullsFirst reports whether a daemon fetches any image for this pod.
func (i *Images) pullsFirst(pod *Pod) bool { return len(i.needOf(pod).containers) > 0 }

func (i *Images) statusFor(pod *Pod, container *corev1.Container) *imageStatus {
	place := nodeAndContainer{i.needOf(pod).node, container}
	status, known := i.byNode[place]
	if !known {
		status = new(i.statusOnNode(place.node, container))
		i.byNode[place] = status
	}
	if status.state != ImageMissing {
		return status
	}
	// Where admission rewrites names, the kubelet may be given one that exists.
	if status.image != container.Image || hasRewrittenImage(pod, container.Name) {
		return &imageStatus{state: ImageDoubtful, image: status.image, cause: status.cause}
	}
	return status
}

// hasRewrittenImage reports whether the pod's container is known to differ from its revision's in its image.
func hasRewrittenImage(pod *Pod, name string) bool {
	live := podstate.Container(&pod.Spec, name)
	return live != nil && hasTemplate(pod.Revision) && live.Image != imageIn(pod.Revision.Template, name)
}

// imageOf returns the image that a new pod would get for one of the target's containers.
func (i *Images) imageOf(container *corev1.Container) string {
	return cmp.Or(i.routes.targetImages[container.Name], container.Image)
}

func (i *Images) keyOf(container *corev1.Container) (imageref.Key, error) {
	image := i.imageOf(container)
	parsed, known := i.parsed[image]
	if !known {
		parsed.key, parsed.err = imageref.Parse(image)
		i.parsed[image] = parsed
	}
	return parsed.key, parsed.err
}

// nodeHas reports whether any job has put the image on the node, where the container will take it as it is.
func (i *Images) nodeHas(node string, container *corev1.Container) bool {
	_, nodeImage := i.workload.Pulls.Node(node)
	key, _ := i.keyOf(container) // no entry has the key of a malformed name
	tag := pulltask.SpecOf(nodeImage, key)
	if tag == nil || container.ImagePullPolicy == corev1.PullAlways {
		return false
	}
	answer := pulltask.Answer(nodeImage, key.Name, tag)
	return answer != nil && answer.Phase == v1alpha1.ImagePhaseSucceeded && !answer.Missing
}
