package simnode

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/pod/podstate"
)

const pullRetry = 500 * time.Millisecond

// podRuntime is what a kubelet keeps of a pod.
type podRuntime struct {
	*Pod
	uid types.UID
	// reported is the generation in the last status written.
	reported int64
}

// sync reports what the runtime has and only then acts on the spec, as the kubelet does.
// So the first status after an image change shows the old container as running and ready.
func (n *Nodes) sync(ctx context.Context, key cache.ObjectName) error {
	pod, err := n.pods.Pods(key.Namespace).Get(key.Name)
	if apierrors.IsNotFound(err) {
		n.forget(key)
		return nil
	}
	if err != nil {
		return err
	}
	behaviour := n.behaviourIn(key.Namespace)
	if behaviour.Frozen {
		return nil
	}
	if pod.DeletionTimestamp != nil {
		return n.finishDeletion(ctx, pod)
	}
	if podstate.Finished(pod) {
		return nil
	}

	runtime := n.runtimeOf(pod)
	if behaviour.StopsContainers {
		runtime.stopForDaemon(pod)
	}
	if runtime.reported == 0 || runtime.reported == generation(pod) {
		pulled := n.runContainers(pod, runtime)
		if !pulled {
			n.queue.AddAfter(key, pullRetry)
		}
	}
	next := pod.DeepCopy()
	runtime.Describe(next, behaviour, time.Now())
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

func (n *Nodes) forget(key cache.ObjectName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.runtimes, key)
}

func (n *Nodes) behaviourIn(namespace string) Behaviour {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.behaviours[namespace]
}

// generation is never 0, which API servers before 1.33 give every pod.
func generation(pod *corev1.Pod) int64 { return max(pod.Generation, 1) }

func (n *Nodes) finishDeletion(ctx context.Context, pod *corev1.Pod) error {
	if seconds := pod.DeletionGracePeriodSeconds; seconds != nil && *seconds == 0 {
		return nil
	}
	err := n.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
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
		n.runtimes[key] = &podRuntime{Pod: NewPod(ip), uid: pod.UID}
	}
	return n.runtimes[key]
}

// runContainers stops each container whose image has changed before it pulls the new one.
func (n *Nodes) runContainers(pod *corev1.Pod, runtime *podRuntime) (pulled bool) {
	for _, name := range runtime.Outdated(pod) {
		runtime.Stop(name, time.Now())
	}
	return runtime.Start(pod, time.Now(), func(spec *corev1.Container) (Image, *corev1.ContainerStateWaiting) {
		digest := n.options.Resolve(spec.Image)
		if digest == "" {
			return Image{}, NotFound(spec.Image)
		}
		return Image{digest, n.firstName(pod.Spec.NodeName, digest, spec.Image)}, nil
	})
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
