package cloneset

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
)

// view is a set and its pod, as the caches or the API server have them.
type view struct {
	set *v1alpha1.CloneSet
	pod *corev1.Pod
}

func orphanedView() view {
	labels := map[string]string{"app": "web"}
	set := &v1alpha1.CloneSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "set"},
		Spec: v1alpha1.CloneSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:v1"}}},
			},
		},
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "web-bcdfg", UID: "pod",
		Labels: map[string]string{"app": "web", v1alpha1.InstanceIDLabel: "bcdfg"},
	}}
	return view{set, pod}
}

// startController returns a function that syncs the set, and the client for built-in kinds.
func startController(t *testing.T, cached, live view) (sync func() error, kube *kubefake.Clientset) {
	t.Helper()
	kube = kubefake.NewClientset(live.pod)
	kubeFactory := informers.NewSharedInformerFactory(kubefake.NewClientset(cached.pod), 0)
	factory := externalversions.NewSharedInformerFactory(fake.NewSimpleClientset(cached.set), 0)
	core := kubeFactory.Core().V1()
	c, err := New(Config{
		KubeClient: kube, Client: fake.NewSimpleClientset(live.set), CloneSets: factory.Apps().V1alpha1().CloneSets(),
		Pods: core.Pods(), Claims: core.PersistentVolumeClaims(), Nodes: core.Nodes(),
		Revisions: kubeFactory.Apps().V1().ControllerRevisions(),
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx := t.Context()
	kubeFactory.StartWithContext(ctx)
	factory.StartWithContext(ctx)
	kubeFactory.WaitForCacheSync(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return func() error {
		_, err := c.sync(ctx, cache.MetaObjectToName(cached.set))
		return err
	}, kube
}

func TestAdoptionOnLaggingCaches(t *testing.T) {
	earlierSet := kind.ControllerRef(&metav1.ObjectMeta{Name: "web", UID: "earlier"})
	for name, c := range map[string]struct {
		lag        func(cached, live view)
		wantWrites []string
	}{
		"the caches are current": {
			lag:        func(_, _ view) {},
			wantWrites: []string{"patch pods"},
		},
		"the set is being deleted": {
			lag: func(_, live view) { live.set.DeletionTimestamp = new(metav1.Now()) },
		},
		"the set was replaced": {
			lag: func(_, live view) { live.set.UID = "later" },
		},
		"the pod still seems the earlier set's": {
			lag:        func(cached, _ view) { cached.pod.OwnerReferences = []metav1.OwnerReference{earlierSet} },
			wantWrites: []string{"patch pods"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cached, live := orphanedView(), orphanedView()
			c.lag(cached, live)
			sync, kube := startController(t, cached, live)
			t.Log("the sync ended with", sync())
			var writes []string
			for _, action := range kube.Actions() {
				list, isList := action.(clienttesting.ListActionImpl)
				if !isList {
					writes = append(writes, action.GetVerb()+" "+action.GetResource().Resource)
					continue
				}
				if list.ListOptions.Limit == 0 || !strings.HasSuffix(list.ListOptions.LabelSelector, ",app=web") {
					t.Errorf("the list is not paged and narrowed: %+v", list.ListOptions)
				}
			}
			if !slices.Equal(writes, c.wantWrites) {
				t.Errorf("the writes are %v, want %v", writes, c.wantWrites)
			}
		})
	}
}

func TestClaimThatAdmissionDisownsIsDeleted(t *testing.T) {
	v := orphanedView()
	v.pod.Namespace = "elsewhere"
	v.set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	sync, kube := startController(t, v, v)
	disown := func(action clienttesting.Action) (bool, runtime.Object, error) {
		admitted := action.(clienttesting.CreateAction).GetObject().(*claim).DeepCopy()
		admitted.OwnerReferences = nil
		return true, admitted, kube.Tracker().Add(admitted)
	}
	kube.PrependReactor("create", "persistentvolumeclaims", disown)

	if err := sync(); err == nil || !strings.Contains(err.Error(), "admission removes the claim's owner reference") {
		t.Errorf("the sync ended with %v", err)
	}
	claims, err := kube.CoreV1().PersistentVolumeClaims("shop").List(t.Context(), metav1.ListOptions{})
	if err != nil || len(claims.Items) > 0 {
		t.Errorf("the claims are %v, %v", claims, err)
	}
}
