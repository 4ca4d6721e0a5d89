package caches

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// fillForWorkloads returns a factory that has listed Deployments and what they own.
func fillForWorkloads(t *testing.T, client *fake.Clientset) informers.SharedInformerFactory {
	factory := Kube(client)
	NarrowToWorkloads(factory)
	factory.Apps().V1().Deployments().Informer()
	factory.StartWithContext(t.Context())
	t.Cleanup(factory.Shutdown)
	if result := factory.WaitForCacheSyncWithContext(t.Context()); result.Err != nil {
		t.Fatal(result.Err)
	}
	return factory
}

func TestOwnedObjectsAreSelectedByTheLabelAndWorkloadsAreNot(t *testing.T) {
	client := fake.NewClientset()
	fillForWorkloads(t, client)

	var lists []string
	for _, action := range client.Actions() {
		if list, ok := action.(clienttesting.ListAction); ok {
			lists = append(lists, fmt.Sprintf("%s?%s", list.GetResource().Resource, list.GetListRestrictions().Labels))
		}
	}
	slices.Sort(lists)
	const label = berthv1alpha1.InPlaceLabel
	want := []string{"controllerrevisions?" + label, "deployments?", "pods?" + label, "replicasets?" + label}
	if !slices.Equal(lists, want) {
		t.Errorf("listed %v, want %v", lists, want)
	}
}

func TestWorkloadsThatHaveNotOptedInTakeLittleMemory(t *testing.T) {
	const count = 2000
	const limit = 5 << 20 // the heap grows to twice what is live, and the process may grow by 10 MiB
	client := fake.NewClientset()
	client.PrependReactor("list", "deployments", func(clienttesting.Action) (bool, apiruntime.Object, error) {
		list := &appsv1.DeploymentList{}
		for i := range count {
			list.Items = append(list.Items, bulkyDeployment(fmt.Sprint("web-", i), uuid.NewUUID()))
		}
		return true, list, nil
	})

	before := liveHeap()
	store := fillForWorkloads(t, client).Apps().V1().Deployments().Informer().GetStore()
	added := liveHeap() - before
	t.Logf("%d Deployments take %.1f MiB", count, float64(added)/(1<<20))
	if cached := len(store.ListKeys()); cached != count || added > limit {
		t.Errorf("%d Deployments take %d bytes; want %d in at most %d", cached, added, count, limit)
	}
}

// bulkyDeployment has 8 KiB in an annotation, and as much in its template.
func bulkyDeployment(name string, uid types.UID) appsv1.Deployment {
	bulk := func() string { return strings.Repeat("x", 8<<10) }
	deployment := appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{
		Name:        name,
		Namespace:   "shop",
		UID:         uid,
		Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: bulk()},
	}}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Args: []string{bulk()}}}
	return deployment
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
