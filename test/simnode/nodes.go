// Package simnode simulates nodes. Their kubelets run nothing, but report what a real
// kubelet would, step by step, without its delays.
package simnode

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-project/berth/internal/kube/apiobject"
)

const (
	// Label is on every simulated node, and is the key of their taint.
	Label      = "berth.dev/simulated"
	namePrefix = "sim-"
	workers    = 16
)

// Options describe the nodes.
type Options struct {
	Count int
	// Tainted keeps off all pods but those given to Place.
	Tainted bool
	// Resolve returns an image's digest, or "" if it cannot be pulled.
	Resolve func(image string) string
}

// Behaviour changes how the kubelets treat the pods of one namespace.
type Behaviour struct {
	// Frozen kubelets do nothing.
	Frozen bool
	// Unready says whose readiness probes fail.
	Unready func(*corev1.Pod) bool
	// Reject says which pods are evicted.
	Reject func(*corev1.Pod) bool
	// StopsContainers also does what Berth's daemon does for a restart.
	StopsContainers bool
	// NoObservedGeneration acts as kubelets before 1.34 do.
	NoObservedGeneration bool
}

// Nodes are running simulated nodes.
type Nodes struct {
	options Options
	client  kubernetes.Interface
	pods    corelisters.PodLister
	queue   objectQueue
	stop    func()

	mu         sync.Mutex
	behaviours map[string]Behaviour
	runtimes   map[cache.ObjectName]*podRuntime
	// names maps a node and a digest to the first name that it was pulled by.
	names   map[[2]string]string
	started int
}

// Name returns the name of the ith node.
func Name(i int) string { return fmt.Sprintf("%s%d", namePrefix, i) }

// Place makes a pod run on a simulated node.
func Place(spec *corev1.PodSpec) {
	spec.NodeSelector = map[string]string{Label: "true"}
	spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: Label, Operator: corev1.TolerationOpExists})
}

// Start registers the nodes and runs their kubelets until Stop.
func Start(ctx context.Context, client kubernetes.Interface, options Options) (*Nodes, error) {
	n := &Nodes{
		options:    options,
		client:     client,
		behaviours: map[string]Behaviour{},
		runtimes:   map[cache.ObjectName]*podRuntime{},
		names:      map[[2]string]string{},
	}
	var registering errgroup.Group
	registering.SetLimit(workers)
	for i := range options.Count {
		registering.Go(func() error { return n.Add(ctx, Name(i), nil) })
	}
	if err := registering.Wait(); err != nil {
		return nil, err
	}

	n.queue = workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[cache.ObjectName]())
	factory := informers.NewSharedInformerFactory(client, 0)
	n.pods = factory.Core().V1().Pods().Lister()
	handlers := cache.TypedResourceEventHandlerFuncs[*corev1.Pod]{
		AddFunc:    n.enqueue,
		UpdateFunc: func(_, pod *corev1.Pod) { n.enqueue(pod) },
		DeleteFunc: func(deleted cache.DeletedObject[*corev1.Pod]) { n.enqueue(deleted.OptionalObj) },
	}
	if _, err := factory.Core().V1().Pods().TypedInformer().AddTypedEventHandler(handlers); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	factory.StartWithContext(ctx)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() { work(ctx, n.queue, n.sync) })
	}
	n.stop = func() {
		cancel()
		n.queue.ShutDown()
		running.Wait()
		factory.Shutdown()
	}
	return n, nil
}

// Stop ends the kubelets.
func (n *Nodes) Stop() { n.stop() }

// Add registers a Ready node. Pods run on it if its name comes from Name.
func (n *Nodes) Add(ctx context.Context, name string, extraLabels map[string]string, taints ...corev1.Taint) error {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1000"),
		corev1.ResourceMemory: resource.MustParse("1Ti"),
		corev1.ResourcePods:   resource.MustParse("10000"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{Label: "true", corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()},
			},
		},
	}
	maps.Copy(node.Labels, extraLabels)
	node.Spec.Taints = taints
	if n.options.Tainted {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: Label, Effect: corev1.TaintEffectNoSchedule})
	}
	_, err := n.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

// Set replaces a namespace's behaviour. The kubelets apply it to the pods as they are
// now, never to an earlier version.
func (n *Nodes) Set(ctx context.Context, namespace string, behaviour Behaviour) error {
	live, err := n.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	staleInCache := func(pod corev1.Pod) bool {
		cached, err := n.pods.Pods(namespace).Get(pod.Name)
		return err == nil && !apiobject.VersionAtLeast(cached.ResourceVersion, pod.ResourceVersion)
	}
	caughtUp := func(context.Context) (bool, error) { return !slices.ContainsFunc(live.Items, staleInCache), nil }
	if err := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, caughtUp); err != nil {
		return err
	}

	n.mu.Lock()
	n.behaviours[namespace] = behaviour
	n.mu.Unlock()
	pods, err := n.pods.Pods(namespace).List(labels.Everything())
	for _, pod := range pods {
		n.enqueue(pod)
	}
	return err
}

func (n *Nodes) enqueue(pod *corev1.Pod) {
	if pod != nil && strings.HasPrefix(pod.Spec.NodeName, namePrefix) {
		n.queue.Add(cache.MetaObjectToName(pod))
	}
}

type objectQueue = workqueue.TypedRateLimitingInterface[cache.ObjectName]

// work syncs the queue's keys until it shuts down, and retries those that fail.
func work(ctx context.Context, queue objectQueue, sync func(context.Context, cache.ObjectName) error) {
	for {
		key, shutDown := queue.Get()
		if shutDown {
			return
		}
		if err := sync(ctx, key); err != nil {
			queue.AddRateLimited(key)
		} else {
			queue.Forget(key)
		}
		queue.Done(key)
	}
}
