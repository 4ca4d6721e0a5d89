package sim

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/inplace"
	"github.com/berth-project/berth/test/simnode"
)

const repository = "registry.example/app:"

// The tags with a story. All others are ordinary.
const (
	// alias has the content of v1, and the runtime reports it by a third name.
	alias   = "alias"
	missing = "missing"
	unready = "unready"
	// private needs a pull secret, which kubelets do not.
	private = "private"
	// invalid is refused by the API server.
	invalid = "invalid"
)

func imageNamed(tag string) string { return repository + tag }

func tagOf(image string) string { return image[strings.LastIndex(image, ":")+1:] }

func faulty(image string) bool {
	return slices.Contains([]string{missing, unready, invalid}, tagOf(image))
}

// workload is a pod as its kubelet has it.
type workload struct {
	*simnode.Pod
	node *node
	// A busy kubelet is acting on the pod as it last read it, and reports nothing.
	busy, hooksDue bool
	unreadyUntil   time.Time
	// resources are those that the kubelet has granted its first container.
	resources *corev1.ResourceRequirements
	// hooksMuted says that its hooks never answer again.
	hooksMuted bool
	config     podConfig
}

func (w *world) runs(pod *corev1.Pod, container, image string) bool {
	_, started, _ := w.workloads[pod.UID].Instance(container)
	return started == image
}

func (w *world) podChanged(pod *corev1.Pod) {
	if w.workloads[pod.UID] == nil {
		w.workloads[pod.UID] = &workload{Pod: simnode.NewPod("10.0.0.1")}
	}
	w.wakeKubelet(pod)
	w.wakeHooks(pod)
	if n := w.nodes[pod.Spec.NodeName]; n != nil {
		for _, container := range inplace.ContainersToStop(pod) {
			w.stopForDaemon(n, pod, container)
		}
	}
}

// current returns the stored version of a pod, or nil.
func (w *world) current(pod *corev1.Pod) *corev1.Pod {
	if stored := find[*corev1.Pod](w.store, namespace, pod.Name); stored != nil && stored.UID == pod.UID {
		return stored
	}
	return nil
}

func (w *world) wakeKubelet(pod *corev1.Pod) {
	load := w.workloads[pod.UID]
	// The caller's copy of a pod that is gone may be from before it had a node.
	if load.busy || w.nodes[pod.Spec.NodeName] == nil {
		return
	}
	load.node = w.nodes[pod.Spec.NodeName]
	load.busy = true
	w.after(w.upTo(load.node.reaction), func() {
		pod := w.current(pod)
		if pod == nil || load.node.down {
			load.busy = false
			return
		}
		w.syncPod(load, pod)
	})
}

// syncPod reports what runs and only then acts on the spec, as the kubelet does.
func (w *world) syncPod(load *workload, pod *corev1.Pod) {
	switch {
	case pod.DeletionTimestamp != nil:
		w.store.delete(pod, true)
		return
	case podstate.Finished(pod):
		return
	}
	w.refreshFiles(load, pod)
	allocated, resizeReason := load.allocate(pod)
	edit(w.store, pod, func(next *corev1.Pod) {
		w.reportResize(next, resizeReason)
		load.Describe(next, simnode.Behaviour{NoObservedGeneration: !load.node.recent, Unready: func(*corev1.Pod) bool {
			_, image, _ := load.Instance("app")
			return tagOf(image) == unready || load.config.isBad() || w.now.Before(load.unreadyUntil)
		}}, w.now)
	})

	outdated := load.Outdated(allocated)
	for _, container := range outdated {
		w.judge(w.checker.Restarting(pod, container, w.now))
	}
	if len(outdated) == 0 && !w.hasWork(load, pod) {
		load.busy = false
		return
	}
	syncAgain := func() {
		load.busy = false
		w.wakeKubelet(pod)
	}
	// Now and then a sync fails before it has stopped anything. The next one shows the old containers as ready.
	if len(outdated) > 0 && w.chance.IntN(8) == 0 {
		w.after(w.upTo(5*load.node.reaction), syncAgain)
		return
	}
	w.after(w.upTo(5*load.node.reaction), func() {
		for _, container := range outdated {
			load.Stop(container, w.now)
		}
		w.watchExits(load.node, w.current(pod))
		w.after(w.upTo(5*load.node.reaction), func() {
			w.startContainers(load, allocated)
			syncAgain()
		})
	})
}

// imageFor returns the image that a container starts with, or why it cannot start.
func (w *world) imageFor(container *corev1.Container) (simnode.Image, *corev1.ContainerStateWaiting) {
	if obstacle := w.obstacle(container); obstacle != nil {
		return simnode.Image{}, obstacle
	}
	return simnode.Image{
		Digest: "sha256:" + strings.Replace(tagOf(container.Image), alias, "v1", 1),
		Name:   strings.Replace(container.Image, alias, "other", 1),
	}, nil
}

// hasWork reports whether a container can start, has yet to say why not, or has other resources.
func (w *world) hasWork(load *workload, pod *corev1.Pod) bool {
	pod, _ = load.allocate(w.current(pod))
	return slices.ContainsFunc(podstate.LongRunning(&pod.Spec), func(container *corev1.Container) bool {
		status := podstate.ContainerStatus(pod, container.Name)
		if _, _, running := load.Instance(container.Name); running {
			wanted := container.Resources.Requests.Cpu()
			return status.Resources != nil && !status.Resources.Requests.Cpu().Equal(*wanted)
		}
		obstacle := w.obstacle(container)
		return obstacle == nil || status.State.Waiting == nil || *status.State.Waiting != *obstacle
	})
}

func (w *world) obstacle(container *corev1.Container) *corev1.ContainerStateWaiting {
	if tagOf(container.Image) == missing {
		return simnode.NotFound(container.Image)
	}
	for _, env := range container.Env {
		if env.ValueFrom == nil || env.ValueFrom.ConfigMapKeyRef == nil {
			continue
		}
		ref := env.ValueFrom.ConfigMapKeyRef
		source := find[*corev1.ConfigMap](w.store, namespace, ref.Name)
		if source == nil || source.Data[ref.Key] == "" {
			return &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: "no key in " + ref.Name}
		}
	}
	return nil
}
