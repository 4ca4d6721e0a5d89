package simnode

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/podstate"
)

const pullRetry = 500 * time.Millisecond

// podRuntime is a pod as its node's runtime has it.
type podRuntime struct {
	uid        types.UID
	ip         string
	containers map[string]*container
	// reported is the generation in the last status written.
	reported int64
}

type container struct {
	specImage string
	status    corev1.ContainerStatus
}

// sync reports what the runtime has and only then acts on the spec, as the kubelet does.
// So the first status after an image change shows the old container as running and ready.
func (n *Nodes) sync(ctx context.Context, key cache.ObjectName) error {
	pod, err := n.pods.Pods(key.Namespace).Get(key.Name)
	n.mu.Lock()
	behaviour := n.behaviours[key.Namespace]
	if err != nil {
		delete(n.runtimes, key)
	}
	n.mu.Unlock()
	if err != nil || behaviour.Frozen {
		return nil //nolint:nilerr // a lister fails only for a pod that is gone
	}
	if pod.DeletionTimestamp != nil {
		return n.finishDeletion(ctx, pod)
	}
	if podstate.Finished(pod) {
		return nil
	}

	runtime := n.runtimeOf(pod)
	if runtime.reported == 0 || runtime.reported == generation(pod) {
		if !n.runContainers(pod, runtime) {
			n.queue.AddAfter(key, pullRetry)
		}
	}
	next := pod.DeepCopy()
	runtime.describe(next, behaviour)
	if !equality.Semantic.DeepEqual(next.Status, pod.Status) {
		if _, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if runtime.reported != generation(pod) {
		runtime.reported = generation(pod)
		n.queue.Add(key)
	}
	return nil
}

// generation is never 0, which API servers before 1.33 give every pod.
func generation(pod *corev1.Pod) int64 { return max(pod.Generation, 1) }

func (n *Nodes) finishDeletion(ctx context.Context, pod *corev1.Pod) error {
	if seconds := pod.DeletionGracePeriodSeconds; seconds != nil && *seconds == 0 {
		return nil
	}
	err := n.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (n *Nodes) runtimeOf(pod *corev1.Pod) *podRuntime {
	n.mu.Lock()
	defer n.mu.Unlock()
	key := cache.MetaObjectToName(pod)
	if runtime := n.runtimes[key]; runtime == nil || runtime.uid != pod.UID {
		n.started++
		ip := fmt.Sprintf("10.%d.%d.%d", 128+n.started>>16, n.started>>8&255, n.started&255)
		n.runtimes[key] = &podRuntime{uid: pod.UID, ip: ip, containers: map[string]*container{}}
	}
	return n.runtimes[key]
}

// runContainers stops each container whose image has changed before it pulls the new one.
func (n *Nodes) runContainers(pod *corev1.Pod, runtime *podRuntime) (pulled bool) {
	pulled = true
	for _, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		c := runtime.containers[spec.Name]
		if c == nil {
			c = &container{status: corev1.ContainerStatus{Name: spec.Name, Image: spec.Image}}
			runtime.containers[spec.Name] = c
		}
		if c.status.State.Running != nil && c.specImage == spec.Image {
			continue
		}
		digest := n.options.Resolve(spec.Image)
		if digest == "" {
			c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
				Reason: "ErrImagePull", Message: fmt.Sprintf("failed to pull %q: not found", spec.Image),
			}}
			pulled = false
			continue
		}
		if c.status.ContainerID != "" {
			c.status.RestartCount++
		}
		c.specImage = spec.Image
		c.status.ContainerID = fmt.Sprintf("simulated://%s-%s-%d", pod.UID, spec.Name, c.status.RestartCount)
		c.status.Image, c.status.ImageID = n.firstName(pod.Spec.NodeName, digest, spec.Image), digest
		c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now().Rfc3339Copy()}}
	}
	return pulled
}

// firstName is the name that a runtime reports for content: one of those it was pulled by.
func (n *Nodes) firstName(node, digest, image string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	key := [2]string{node, digest}
	if n.names[key] == "" {
		n.names[key] = image
	}
	return n.names[key]
}
