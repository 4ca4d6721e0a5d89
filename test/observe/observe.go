// Package observe follows pods through a watch and keeps the extremes that a rollout's
// promises are about. It shares no code with the controller.
package observe

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// Extremes hold for every version of the pods since the watch began.
type Extremes struct {
	// FewestServing counts Ready pods that are not terminating.
	FewestServing int
	// MostRunning counts pods that are neither terminating nor finished.
	MostRunning int
	// RestartedInService names pods whose image changed while they were Ready.
	RestartedInService []string
	// ShortestDrain is the least time between a pod leaving service and its image changing; 0 if none did.
	// It errs on the long side, by the watch's delay and up to a second.
	ShortestDrain time.Duration
}

// Watch follows one namespace's pods.
type Watch struct {
	stop func()

	mu       sync.Mutex
	pods     map[types.UID]*corev1.Pod
	leftAt   map[types.UID]time.Time
	extremes Extremes
	err      error
}

// ChangeFunc is told of a new version of a pod, and how many pods serve with it. For a new pod, before is nil.
type ChangeFunc func(before, after *corev1.Pod, serving int)

// Pods starts watching. changed may be nil.
func Pods(ctx context.Context, client kubernetes.Interface, namespace string, changed ChangeFunc) (*Watch, error) {
	pods := client.CoreV1().Pods(namespace)
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	w := &Watch{pods: map[types.UID]*corev1.Pod{}, leftAt: map[types.UID]time.Time{}}
	for i := range list.Items {
		w.pods[list.Items[i].UID] = &list.Items[i]
	}
	w.extremes.FewestServing, w.extremes.MostRunning = w.count()

	source := &cache.ListWatch{WatchFuncWithContext: pods.Watch}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, source)
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	w.stop = sync.OnceFunc(func() {
		watcher.Stop()
		<-done
	})
	go func() {
		defer close(done)
		for event := range watcher.ResultChan() {
			before, after, serving := w.record(event)
			if after != nil && changed != nil {
				changed(before, after, serving)
			}
		}
	}()
	return w, nil
}

// Stop ends the watch and returns what it saw.
func (w *Watch) Stop() (Extremes, error) {
	w.stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.extremes, w.err
}

func (w *Watch) record(event watch.Event) (before, after *corev1.Pod, serving int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pod, ok := event.Object.(*corev1.Pod)
	if !ok {
		w.err = errors.Join(w.err, fmt.Errorf("the watch missed events: %v", event.Object))
		return nil, nil, 0
	}
	before = w.pods[pod.UID]
	w.pods[pod.UID] = pod
	if event.Type == watch.Deleted {
		delete(w.pods, pod.UID)
	}
	if before != nil {
		w.noteRestart(before, pod)
	}
	serving, running := w.count()
	w.extremes.FewestServing = min(w.extremes.FewestServing, serving)
	w.extremes.MostRunning = max(w.extremes.MostRunning, running)
	return before, pod, serving
}

func (w *Watch) noteRestart(before, after *corev1.Pod) {
	if Serving(before) && !Serving(after) {
		w.leftAt[after.UID] = readyCondition(after).LastTransitionTime.Time
	}
	for i, container := range after.Spec.Containers {
		if container.Image == before.Spec.Containers[i].Image {
			continue
		}
		if Serving(before) {
			w.extremes.RestartedInService = append(w.extremes.RestartedInService, after.Name)
			continue
		}
		if left, seen := w.leftAt[after.UID]; seen {
			w.noteDrain(time.Since(left))
		}
	}
}

func (w *Watch) noteDrain(drain time.Duration) {
	if w.extremes.ShortestDrain == 0 || drain < w.extremes.ShortestDrain {
		w.extremes.ShortestDrain = drain
	}
}

func (w *Watch) count() (serving, running int) {
	for _, pod := range w.pods {
		if Serving(pod) {
			serving++
		}
		finished := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		if pod.DeletionTimestamp == nil && !finished {
			running++
		}
	}
	return serving, running
}

// Serving reports whether a Service would send the pod requests.
func Serving(pod *corev1.Pod) bool {
	return readyCondition(pod).Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
}

func readyCondition(pod *corev1.Pod) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition
		}
	}
	return corev1.PodCondition{}
}
