package simnode

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/inplace"
)

// Pod is a pod as its node's runtime has it. It has no client and no clock.
type Pod struct {
	ip         string
	containers map[string]*container
}

type container struct {
	// specImage is the name that the latest instance was started with.
	specImage string
	status    corev1.ContainerStatus
}

// Image is what a runtime reports of an image: its digest, and one of the names that it was pulled by.
type Image struct {
	Digest, Name string
}

// NewPod returns a pod with no container yet.
func NewPod(ip string) *Pod { return &Pod{ip: ip, containers: map[string]*container{}} }

func (p *Pod) container(spec *corev1.Container) *container {
	if p.containers[spec.Name] == nil {
		p.containers[spec.Name] = &container{status: corev1.ContainerStatus{Name: spec.Name, Image: spec.Image}}
	}
	return p.containers[spec.Name]
}

// Instance returns the ID of a container's latest instance and the image that it was started with.
func (p *Pod) Instance(name string) (id, image string, running bool) {
	if c := p.containers[name]; c != nil {
		return c.status.ContainerID, c.specImage, c.status.State.Running != nil
	}
	return "", "", false
}

// Outdated names the running containers that the kubelet must stop for this spec.
func (p *Pod) Outdated(pod *corev1.Pod) (names []string) {
	for _, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		c := p.container(&spec)
		restartsToResize := slices.ContainsFunc(spec.ResizePolicy, func(policy corev1.ContainerResizePolicy) bool {
			return policy.RestartPolicy == corev1.RestartContainer && c.status.Resources != nil &&
				!c.status.Resources.Requests[policy.ResourceName].Equal(spec.Resources.Requests[policy.ResourceName])
		})
		if c.status.State.Running != nil && (c.specImage != spec.Image || restartsToResize) {
			names = append(names, spec.Name)
		}
	}
	return names
}

// Stop ends a container's instance, if it runs.
func (p *Pod) Stop(name string, now time.Time) {
	if c := p.containers[name]; c != nil && c.status.State.Running != nil {
		c.status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ContainerID: c.status.ContainerID,
			StartedAt:   c.status.State.Running.StartedAt,
			FinishedAt:  metav1.NewTime(now).Rfc3339Copy(),
		}}
	}
}

// stopForDaemon stops the instances that the pod asks Berth's daemon to stop.
func (p *Pod) stopForDaemon(pod *corev1.Pod) {
	for _, name := range inplace.ContainersToStop(pod) {
		if id, _, _ := p.Instance(name); id == podstate.ContainerStatus(pod, name).ContainerID {
			p.Stop(name, time.Now())
		}
	}
}

// PrepareFunc returns the image that a container starts with, or why the container must wait.
type PrepareFunc func(*corev1.Container) (_ Image, obstacle *corev1.ContainerStateWaiting)

// Start resizes the running containers and starts the others, unless prepare says why one must wait.
// It reports whether all run.
func (p *Pod) Start(pod *corev1.Pod, now time.Time, prepare PrepareFunc) (all bool) {
	all = true
	for _, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		c := p.container(&spec)
		if len(spec.Resources.Requests) > 0 {
			c.status.Resources = &spec.Resources
		}
		if c.status.State.Running != nil {
			continue
		}
		image, obstacle := prepare(&spec)
		if obstacle != nil {
			c.status.State = corev1.ContainerState{Waiting: obstacle}
			all = false
			continue
		}
		if c.status.ContainerID != "" {
			c.status.RestartCount++
		}
		c.specImage = spec.Image
		c.status.ContainerID = fmt.Sprintf("simulated://%s-%s-%d", pod.UID, spec.Name, c.status.RestartCount)
		c.status.Image = image.Name
		c.status.ImageID = image.Digest
		startedAt := metav1.NewTime(now).Rfc3339Copy()
		c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: startedAt}}
	}
	return all
}

// NotFound is the state of a container whose image does not exist.
func NotFound(image string) *corev1.ContainerStateWaiting {
	return &corev1.ContainerStateWaiting{
		Reason:  "ErrImagePull",
		Message: fmt.Sprintf("failed to pull %q: not found", image),
	}
}
