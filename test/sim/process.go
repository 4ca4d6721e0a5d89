package sim

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/kube/trim"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
	rolloutsversioned "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	rolloutsfake "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned/fake"
	rolloutsinformers "github.com/berth-project/berth/pkg/client/rollouts/informers/externalversions"
	rolloutsv1alpha1 "github.com/berth-project/berth/pkg/client/rollouts/informers/externalversions/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller"
	"github.com/berth-project/berth/pkg/controller/cloneset"
	"github.com/berth-project/berth/pkg/controller/imagelistpulljob"
	"github.com/berth-project/berth/pkg/controller/imagepulljob"
	"github.com/berth-project/berth/pkg/controller/nodeimage"
	workloadcontroller "github.com/berth-project/berth/pkg/controller/workload"
	"github.com/berth-project/berth/test/promise"
)

// process is one life of the controller binary, and the clock and executor of its controllers.
type process struct {
	world *world
	ctx   context.Context
	kill  context.CancelFunc
	// shared are the informers that all controllers read, by resource.
	shared map[string]*informer
	plan   planning
}

// planning is how far the caches were when the latest sync of a set began.
type planning struct {
	at                           time.Time
	podsSeen, setSeen, pullsSeen int64
}

// beginPlan notes the start of a sync of an object of this resource.
func (p *process) beginPlan(resource string) {
	seen := func(resource string) int64 { return p.shared[resource].holdsUpTo() }
	p.plan = planning{
		at: p.world.now, podsSeen: seen("pods"), setSeen: seen(resource),
		pullsSeen: min(seen("nodes"), seen("nodeimages"), seen("imagepulljobs")),
	}
}

// sharedInformer holds what the controller binary's cache would.
func (p *process) sharedInformer(example runtime.Object, label string) cache.SharedIndexInformer {
	i := p.newInformer(p.ctx, example, "", metav1.ListOptions{LabelSelector: label}).(*informer)
	p.world.judge(i.SetTransform(new(trim.Sharer).Object))
	p.shared[i.table.name] = i
	return i
}

func (w *world) startProcess() {
	p := &process{world: w, shared: map[string]*informer{}}
	p.ctx, p.kill = context.WithCancel(klog.NewContext(context.Background(), logr.Discard()))
	w.process = p
	w.tracef("berth starts")

	kubeFactory, factory := p.startInformers()
	p.startControllers(kubeFactory, factory)
}

// startInformers returns factories that hold the simulator's informers in place of real ones.
func (p *process) startInformers() (informers.SharedInformerFactory, externalversions.SharedInformerFactory) {
	kubeFactory := informers.NewSharedInformerFactory(nil, 0)
	watchKube := func(example runtime.Object, label string) {
		kubeFactory.InformerFor(example, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return p.sharedInformer(example, label)
		})
	}
	if p.world.builtIn {
		watchKube(&corev1.Pod{}, berthv1alpha1.InPlaceLabel)
		watchKube(&appsv1.ReplicaSet{}, berthv1alpha1.InPlaceLabel)
		watchKube(&appsv1.ControllerRevision{}, berthv1alpha1.InPlaceLabel)
		watchKube(&appsv1.Deployment{}, "")
		watchKube(&appsv1.StatefulSet{}, "")
		watchKube(&appsv1.DaemonSet{}, "")
	} else {
		watchKube(&corev1.Pod{}, v1alpha1.InstanceIDLabel)
		watchKube(&corev1.PersistentVolumeClaim{}, v1alpha1.InstanceIDLabel)
		watchKube(&appsv1.ControllerRevision{}, revision.HashLabel)
	}
	watchKube(&corev1.Node{}, "")

	factory := externalversions.NewSharedInformerFactory(nil, 0)
	kinds := []runtime.Object{
		&v1alpha1.CloneSet{}, &v1alpha1.NodeImage{}, &v1alpha1.ImagePullJob{}, &v1alpha1.ImageListPullJob{},
	}
	for _, example := range kinds {
		factory.InformerFor(example, func(versioned.Interface, time.Duration) cache.SharedIndexInformer {
			return p.sharedInformer(example, "")
		})
	}
	return kubeFactory, factory
}

func (p *process) startControllers(
	kubeFactory informers.SharedInformerFactory, factory externalversions.SharedInformerFactory,
) {
	core, apps := kubeFactory.Core().V1(), factory.Apps().V1alpha1()
	requests := &nodeimage.Requests{}
	if p.world.builtIn {
		p.startWorkloadController(kubeFactory, factory)
	} else {
		p.startCloneSetController(kubeFactory, factory)
	}
	limits := imagepulljob.RegistryLimits{}
	if p.world.registryLimit > 0 {
		limits["*"] = p.world.registryLimit
	}
	p.run(imagepulljob.New(imagepulljob.Config{
		RegistryLimits: &limits,
		KubeClient:     p.kubeClient(),
		Client:         p.client(),
		Clock:          p,
		Nodes:          core.Nodes(),
		NodeImages:     apps.NodeImages(),
		Jobs:           apps.ImagePullJobs(),
		Requests:       requests,
	}))
	p.run(nodeimage.New(nodeimage.Config{
		KubeClient: p.kubeClient(),
		Client:     p.client(),
		Clock:      p,
		Nodes:      core.Nodes(),
		NodeImages: apps.NodeImages(),
		Jobs:       apps.ImagePullJobs(),
		Requests:   requests,
	}))
	p.run(imagelistpulljob.New(imagelistpulljob.Config{
		KubeClient: p.kubeClient(),
		Client:     p.client(),
		Clock:      p,
		Lists:      apps.ImageListPullJobs(),
		Jobs:       apps.ImagePullJobs(),
	}))
}

func (p *process) startCloneSetController(
	kubeFactory informers.SharedInformerFactory, factory externalversions.SharedInformerFactory,
) {
	core, apps := kubeFactory.Core().V1(), factory.Apps().V1alpha1()
	var steps *cloneset.Steps
	if p.world.stepped {
		rollouts := p.rolloutInformers()
		steps = &cloneset.Steps{
			Client:     p.rolloutsClient(),
			States:     rollouts.RolloutStates(),
			Policies:   rollouts.RolloutPolicies(),
			Prometheus: p.prometheusConfig(),
		}
	}
	p.run(cloneset.New(cloneset.Config{
		Steps:      steps,
		KubeClient: p.kubeClient(),
		Client:     p.client(),
		Clock:      p,
		CloneSets:  apps.CloneSets(),
		Pods:       core.Pods(),
		Revisions:  kubeFactory.Apps().V1().ControllerRevisions(),
		Claims:     core.PersistentVolumeClaims(),
		Nodes:      core.Nodes(),
		Images:     &cloneset.ImageInformers{NodeImages: apps.NodeImages(), Jobs: apps.ImagePullJobs()},
	}))
}

func (p *process) startWorkloadController(
	kubeFactory informers.SharedInformerFactory, factory externalversions.SharedInformerFactory,
) {
	rollouts := p.rolloutInformers()

	core, apps, images := kubeFactory.Core().V1(), kubeFactory.Apps().V1(), factory.Apps().V1alpha1()
	config := workloadcontroller.Config{
		KubeClient:   p.kubeClient(),
		Client:       p.rolloutsClient(),
		Clock:        p,
		States:       rollouts.RolloutStates(),
		Deployments:  apps.Deployments(),
		StatefulSets: apps.StatefulSets(),
		DaemonSets:   apps.DaemonSets(),
		Pods:         core.Pods(),
		ReplicaSets:  apps.ReplicaSets(),
		Revisions:    apps.ControllerRevisions(),
		Images: &workloadcontroller.Images{
			Client:     p.client(),
			Nodes:      core.Nodes(),
			NodeImages: images.NodeImages(),
			Jobs:       images.ImagePullJobs(),
		},
	}
	if p.world.stepped {
		config.Policies = rollouts.RolloutPolicies()
		config.Prometheus = p.prometheusConfig()
	}
	p.run(workloadcontroller.New(config))
}

func (p *process) rolloutInformers() rolloutsv1alpha1.Interface {
	factory := rolloutsinformers.NewSharedInformerFactory(nil, 0)
	for _, example := range []runtime.Object{&berthv1alpha1.RolloutState{}, &berthv1alpha1.RolloutPolicy{}} {
		factory.InformerFor(example, func(rolloutsversioned.Interface, time.Duration) cache.SharedIndexInformer {
			return p.sharedInformer(example, "")
		})
	}
	return factory.Berth().V1alpha1()
}

// A fake client is locked during a call, so each controller gets its own.
func (p *process) kubeClient() kubernetes.Interface {
	client := &kubefake.Clientset{}
	client.AddReactor("*", "*", p.call)
	return client
}

func (p *process) client() versioned.Interface {
	client := &fake.Clientset{}
	client.AddReactor("*", "*", p.call)
	return client
}

func (p *process) rolloutsClient() rolloutsversioned.Interface {
	client := &rolloutsfake.Clientset{}
	client.AddReactor("*", "*", p.call)
	return client
}

func (p *process) run(c controller.Controller, err error) {
	if err == nil {
		err = c.Run(p.ctx)
	}
	p.world.judge(err)
}

func (p *process) crash(downtime time.Duration) {
	p.world.tracef("berth is killed")
	p.kill()
	p.world.after(downtime, p.world.startProcess)
}

// queue has one worker. Like client-go's, it keeps only the earliest delay of a key.
type queue struct {
	workqueue.TypedRateLimiter[cache.ObjectName]
	process *process
	name    string
	sync    func(cache.ObjectName) error
	ready   []cache.ObjectName
	delayed map[cache.ObjectName]time.Time
	working bool
}

func (q *queue) Add(key cache.ObjectName) {
	if !slices.Contains(q.ready, key) {
		q.ready = append(q.ready, key)
	}
	q.work()
}

func (q *queue) AddRateLimited(key cache.ObjectName) { q.AddAfter(key, q.When(key)) }

func (q *queue) AddAfter(key cache.ObjectName, delay time.Duration) {
	w := q.process.world
	due := w.now.Add(delay)
	if earlier, found := q.delayed[key]; found && !earlier.After(due) {
		return
	}
	q.delayed[key] = due
	w.after(delay, func() {
		if q.delayed[key].Equal(due) {
			delete(q.delayed, key)
			q.Add(key)
		}
	})
}

func (q *queue) work() {
	p, w := q.process, q.process.world
	if q.working || len(q.ready) == 0 {
		return
	}
	q.working = true
	w.after(w.upTo(time.Millisecond), func() {
		if p.ctx.Err() != nil {
			return
		}
		// Several workers would take the keys in any order.
		slices.SortFunc(q.ready, func(a, b cache.ObjectName) int { return strings.Compare(a.Name, b.Name) })
		i := w.chance.IntN(len(q.ready))
		key := q.ready[i]
		q.ready = slices.Delete(q.ready, i, i+1)
		switch q.name {
		case cloneset.Name:
			p.beginPlan("clonesets")
		case workloadcontroller.Name:
			kind, _, _ := strings.Cut(key.Name, "/")
			p.beginPlan(strings.ToLower(kind) + "s")
		}
		w.tracef("berth syncs %s %s", q.name, key.Name)
		err := q.sync(key)
		if err != nil && strings.Contains(err.Error(), "panic") {
			w.judge(promise.Broken(promise.Confined, "syncing %s: %v", key, err))
		}
		q.working = false
		q.work()
	})
}
