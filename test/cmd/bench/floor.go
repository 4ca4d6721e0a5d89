package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

const inFlight = 100

// floor does a controller's least writes, with its identity and no bookkeeping.
type floor struct {
	*bench
	pods  corev1client.PodInterface
	count int
	// customize may be nil.
	customize func(*corev1.Pod)

	mu      sync.Mutex
	latest  map[string]*corev1.Pod
	changed map[string]chan struct{}
}

func (b *bench) newFloor(namespace string, count int) (*floor, error) {
	config, err := clientcmd.BuildConfigFromFlags("", b.Kubeconfig(cluster.Controller))
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	// Under the simulated kubelets' name it would share their entry in managedFields, which no controller does.
	config.UserAgent = "floor"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	f := &floor{
		bench:   b,
		pods:    client.CoreV1().Pods(namespace),
		count:   count,
		latest:  map[string]*corev1.Pod{},
		changed: map[string]chan struct{}{},
	}
	for i := range count {
		f.changed[podName(i)] = make(chan struct{}, 1)
	}
	list, err := f.pods.List(b.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	source := &cache.ListWatch{WatchFuncWithContext: f.pods.Watch}
	watcher, err := watchtools.NewRetryWatcherWithContext(b.ctx, list.ResourceVersion, source)
	if err != nil {
		return nil, err
	}
	go func() {
		for event := range watcher.ResultChan() {
			if pod, is := event.Object.(*corev1.Pod); is {
				f.record(pod)
			}
		}
	}()
	return f, b.CreateNamespace(b.ctx, namespace)
}

// record keeps the pod's latest version, and wakes whoever waits for it.
func (f *floor) record(pod *corev1.Pod) {
	f.mu.Lock()
	f.latest[pod.Name] = pod
	f.mu.Unlock()
	select {
	case f.changed[pod.Name] <- struct{}{}:
	default:
	}
}

func podName(i int) string { return fmt.Sprint("web-", i) }

// forEach runs work for 0…count-1, inFlight at a time.
func forEach(ctx context.Context, count int, work func(i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}

func (f *floor) awaitPod(name string, matches func(*corev1.Pod) bool) error {
	for {
		f.mu.Lock()
		pod := f.latest[name]
		f.mu.Unlock()
		if pod != nil && matches(pod) {
			return nil
		}
		select {
		case <-f.changed[name]:
		case <-f.ctx.Done():
			return f.ctx.Err()
		}
	}
}

type (
	condition struct {
		Type   corev1.PodConditionType `json:"type"`
		Status corev1.ConditionStatus  `json:"status"`
	}
	container struct {
		Name  string `json:"name"`
		Image string `json:"image"`
	}
)

// patcher writes the one field of a pod that a step changes.
type patcher struct {
	*floor
	// managers, if set, replace the pod's managedFields along with its image.
	managers []metav1.ManagedFieldsEntry
}

type strategicPatch struct {
	Metadata metav1.ObjectMeta      `json:"metadata,omitzero"`
	Spec     map[string][]container `json:"spec,omitzero"`
	Status   map[string][]condition `json:"status,omitzero"`
}

func (p patcher) setGate(name string, status corev1.ConditionStatus) error {
	gate := condition{Type: v1alpha1.InPlaceUpdateReady, Status: status}
	return p.send(name, strategicPatch{Status: map[string][]condition{"conditions": {gate}}}, "status")
}

func (p patcher) setImage(name, image string) error {
	return p.send(name, strategicPatch{
		Metadata: metav1.ObjectMeta{ManagedFields: p.managers},
		Spec:     map[string][]container{"containers": {{"web", image}}},
	})
}

func (p patcher) send(name string, patch strategicPatch, subresources ...string) error {
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = p.pods.Patch(p.ctx, name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresources...)
	}
	return err
}

// likeCloneSets gives the floor's pods as many fields as OpenKruise's API has a CloneSet give its own: an owner,
// four more labels, two annotations and a second gate. The keys differ, so that Berth does not watch these pods.
func (f *floor) likeCloneSets(namespace string) error {
	owner, err := f.Kube.CoreV1().Namespaces().Get(f.ctx, namespace, metav1.GetOptions{})
	if err != nil {
		return err
	}
	f.customize = func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Namespace", Name: owner.Name, UID: owner.UID, Controller: new(true)},
		}
		for _, key := range []string{"instance-id", "revision-hash", "template-hash", "lifecycle-state"} {
			pod.Labels["example.com/"+key] = "web-0123abcd"
		}
		pod.Annotations = map[string]string{
			"example.com/lifecycle-timestamp":  "2030-01-01T00:00:00Z",
			"example.com/inplace-update-state": strings.Repeat("x", 400),
		}
		gate := corev1.PodReadinessGate{ConditionType: v1alpha1.KruisePodReady}
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, gate)
	}
	return nil
}

// scale creates each pod and opens its gates, and then waits until all are Ready.
func (f *floor) scale() error {
	err := forEach(f.ctx, f.count, func(i int) error {
		template := podTemplate("web")
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name = podName(i)
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
		if f.customize != nil {
			f.customize(pod)
		}
		if _, err := f.pods.Create(f.ctx, pod, metav1.CreateOptions{}); err != nil {
			return err
		}
		var open []condition
		for _, gate := range pod.Spec.ReadinessGates {
			open = append(open, condition{Type: gate.ConditionType, Status: corev1.ConditionTrue})
		}
		patch := strategicPatch{Status: map[string][]condition{"conditions": open}}
		return patcher{floor: f}.send(pod.Name, patch, "status")
	})
	if err != nil {
		return err
	}
	return forEach(f.ctx, f.count, func(i int) error { return f.awaitPod(podName(i), observe.Serving) })
}

// update keeps a pod in flight until it is Ready again, as maxUnavailable would.
func (p patcher) update(image string) error {
	runs := func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[0].Image == image }
	return forEach(p.ctx, p.count, func(i int) error {
		name := podName(i)
		return steps(
			func() error { return p.setGate(name, corev1.ConditionFalse) },
			func() error { return p.setImage(name, image) },
			func() error { return p.awaitPod(name, runs) },
			func() error { return p.setGate(name, corev1.ConditionTrue) },
			func() error { return p.awaitPod(name, observe.Serving) },
		)
	})
}
