package cloneset

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
)

const namespace = "shop"

// webSet updates in place, one pod at a time.
func webSet(replicas int32) *v1alpha1.CloneSet {
	labels := map[string]string{"app": "web"}
	return &v1alpha1.CloneSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web", UID: "set", ResourceVersion: "1"},
		Spec: v1alpha1.CloneSetSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:v1"}}},
			},
			UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{
				Type:           v1alpha1.InPlaceIfPossibleCloneSetUpdateStrategyType,
				MaxUnavailable: new(intstr.FromInt32(1)),
			},
		},
	}
}

// rig runs syncs by hand against fake clients. Its caches change only when a test calls catchUp.
type rig struct {
	*testing.T
	controller *Controller
	kube       *kubefake.Clientset
	berth      *fake.Clientset
	clock      *clocktesting.FakePassiveClock

	kubeCaches  informers.SharedInformerFactory
	berthCaches externalversions.SharedInformerFactory

	// writes are those of the last sync, such as "create pods" or "dry-run patch pods".
	writes []string
	// refusals are the API server's answers to such writes.
	refusals map[string]error
	created  int
}

// newRig starts with objects that the API server and the caches both have.
func newRig(t *testing.T, set *v1alpha1.CloneSet, objects ...runtime.Object) *rig {
	r := &rig{
		T:        t,
		kube:     kubefake.NewSimpleClientset(objects...),
		berth:    fake.NewSimpleClientset(set),
		clock:    clocktesting.NewFakePassiveClock(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)),
		refusals: map[string]error{},
	}
	r.kube.PrependReactor("*", "*", r.admit)
	r.berth.PrependReactor("*", "*", r.admit)
	r.kubeCaches = informers.NewSharedInformerFactory(r.kube, 0)
	r.berthCaches = externalversions.NewSharedInformerFactory(r.berth, 0)

	var err error
	r.controller, err = New(Config{
		KubeClient: r.kube,
		Client:     r.berth,
		CloneSets:  r.berthCaches.Apps().V1alpha1().CloneSets(),
		Pods:       r.kubeCaches.Core().V1().Pods(),
		Revisions:  r.kubeCaches.Apps().V1().ControllerRevisions(),
		Claims:     r.kubeCaches.Core().V1().PersistentVolumeClaims(),
		Nodes:      r.kubeCaches.Core().V1().Nodes(),
		Clock:      r.clock,
	})
	r.must(err)
	r.catchUp()
	return r
}

// runningRig starts with a set whose pods are all available, and that is at rest.
func runningRig(t *testing.T, set *v1alpha1.CloneSet) *rig {
	r := newRig(t, set)
	r.settle()
	r.startPods()
	r.settle()
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// admit adds what the fake clients lack: a record of the writes, refusals, dry runs and UIDs.
func (r *rig) admit(action clienttesting.Action) (handled bool, result runtime.Object, err error) {
	if action.GetVerb() == "get" || action.GetVerb() == "list" {
		return false, nil, nil
	}
	write := action.GetVerb() + " " + action.GetResource().Resource
	if subresource := action.GetSubresource(); subresource != "" {
		write += "/" + subresource
	}
	if isDryRun(action) {
		write = "dry-run " + write
	}
	r.writes = append(r.writes, write)
	if refusal := r.refusals[write]; refusal != nil {
		return true, nil, refusal
	}

	switch action := action.(type) {
	case clienttesting.CreateActionImpl:
		r.created++
		object := action.Object.(metav1.Object)
		object.SetUID(types.UID("uid-" + strconv.Itoa(r.created)))
		object.SetResourceVersion("1")
		return isDryRun(action), action.Object, nil
	case clienttesting.PatchActionImpl:
		if isDryRun(action) {
			return r.dryRunPatch(action)
		}
	}
	return false, nil, nil
}

func (r *rig) dryRunPatch(action clienttesting.PatchActionImpl) (bool, runtime.Object, error) {
	stored, err := r.kube.Tracker().Get(action.Resource, action.Namespace, action.Name)
	if err != nil {
		return true, nil, err
	}
	return clienttesting.ObjectReaction(kubefake.NewSimpleClientset(stored).Tracker())(action)
}

func isDryRun(action clienttesting.Action) bool {
	switch action := action.(type) {
	case clienttesting.CreateActionImpl:
		return len(action.CreateOptions.DryRun) > 0
	case clienttesting.PatchActionImpl:
		return len(action.PatchOptions.DryRun) > 0
	default:
		return false
	}
}

// catchUp gives the caches all that the API server has.
func (r *rig) catchUp() {
	ctx, all := r.Context(), metav1.ListOptions{}
	fill := func(informer cache.SharedIndexInformer) func(runtime.Object, error) {
		return func(list runtime.Object, err error) {
			r.must(err)
			var items []any
			r.must(meta.EachListItem(list, func(item runtime.Object) error {
				items = append(items, item)
				return nil
			}))
			r.must(informer.GetStore().Replace(items, ""))
		}
	}
	core, apps := r.kubeCaches.Core().V1(), r.kubeCaches.Apps().V1()
	fill(core.Pods().Informer())(r.kube.CoreV1().Pods("").List(ctx, all))
	fill(core.PersistentVolumeClaims().Informer())(r.kube.CoreV1().PersistentVolumeClaims("").List(ctx, all))
	fill(apps.ControllerRevisions().Informer())(r.kube.AppsV1().ControllerRevisions("").List(ctx, all))
	fill(r.berthCaches.Apps().V1alpha1().CloneSets().Informer())(r.berth.AppsV1alpha1().CloneSets("").List(ctx, all))
}

// sync runs one sync, a second after the last.
func (r *rig) sync() error {
	r.clock.SetTime(r.clock.Now().Add(time.Second))
	r.writes = nil
	_, err := r.controller.sync(r.Context(), cache.NewObjectName(namespace, "web"))
	return err
}

// settle syncs until a sync on current caches writes nothing.
func (r *rig) settle() {
	r.Helper()
	for range 10 {
		r.catchUp()
		if err := r.sync(); !errors.Is(err, ownwrites.ErrCacheBehind) {
			r.must(err)
		}
		if len(r.writes) == 0 {
			return
		}
	}
	r.Fatalf("the set does not come to rest: %v", r.writes)
}

func (r *rig) set() *v1alpha1.CloneSet {
	set, err := r.berth.AppsV1alpha1().CloneSets(namespace).Get(r.Context(), "web", metav1.GetOptions{})
	r.must(err)
	return set
}

// store changes the set in the API server, and not in the cache.
func (r *rig) store(edit func(*v1alpha1.CloneSet)) {
	set := r.set()
	edit(set)
	set.Generation++
	set.ResourceVersion = strconv.FormatInt(1+set.Generation, 10)
	r.must(r.berth.Tracker().Update(v1alpha1.SchemeGroupVersion.WithResource("clonesets"), set, namespace))
}

// edit changes the set, and lets the caches catch up.
func (r *rig) edit(edit func(*v1alpha1.CloneSet)) {
	r.store(edit)
	r.catchUp()
}

func (r *rig) pods() []corev1.Pod {
	list, err := r.kube.CoreV1().Pods(namespace).List(r.Context(), metav1.ListOptions{})
	r.must(err)
	return list.Items
}

// startPods does the scheduler's and the kubelet's part.
func (r *rig) startPods() {
	for _, pod := range r.pods() {
		pod.Spec.NodeName = "node"
		pod.Status.Phase = corev1.PodRunning
		podstate.SetCondition(&pod, corev1.PodCondition{Type: corev1.PodReady, Status: "True"}, r.clock.Now())
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name:        "web",
			Image:       pod.Spec.Containers[0].Image,
			ContainerID: "runtime://" + pod.Name,
			Ready:       true,
			State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}
		r.must(r.kube.Tracker().Update(corev1.SchemeGroupVersion.WithResource("pods"), &pod, namespace))
	}
}

func (r *rig) wantWrites(want ...string) {
	r.Helper()
	if !slices.Equal(r.writes, want) {
		r.Errorf("the writes are\n%q, want\n%q", r.writes, want)
	}
}

// condition describes one of the stored set's conditions as "status reason: message".
func (r *rig) condition(conditionType v1alpha1.CloneSetConditionType) string {
	c := r.set().Status.Condition(conditionType)
	if c == nil {
		return "none"
	}
	return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
}
