package caches

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func TestOfAWorkloadThatHasNotOptedInOnlyTheIdentityIsKept(t *testing.T) {
	identity := metav1.ObjectMeta{Name: "web", Namespace: "shop", UID: "1"}
	stored := &appsv1.Deployment{ObjectMeta: identity}
	stored.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}"}
	stored.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web"}}
	stored.Status.Replicas = 3

	lister := fillForWorkloads(t, fake.NewClientset(stored)).Apps().V1().Deployments().Lister()
	cached, err := lister.Deployments("shop").Get("web")
	if err != nil {
		t.Fatal(err)
	}
	if want := (&appsv1.Deployment{ObjectMeta: identity}); !equality.Semantic.DeepEqual(cached, want) {
		t.Errorf("cached %v, want %v", cached, want)
	}
}
