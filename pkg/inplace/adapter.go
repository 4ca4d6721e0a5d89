package inplace

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
)

// PodAdapter is how an Updater reaches pods.
type PodAdapter interface {
	// Get may answer from a cache. The Updater does not change what it returns.
	Get(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	// Patch returns the stored result. A failed JSON patch test is a Conflict error.
	Patch(
		ctx context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string,
	) (*corev1.Pod, error)
}

// NewClientAdapter reads from and writes to the API server.
func NewClientAdapter(client corev1client.PodsGetter) PodAdapter {
	return clientAdapter{client: client}
}

// NewInformerAdapter reads from an informer's lister and writes to the API server.
// Its writes reach the lister through the informer's watch alone.
func NewInformerAdapter(lister corev1listers.PodLister, client corev1client.PodsGetter) PodAdapter {
	return informerAdapter{
		clientAdapter: clientAdapter{client: client},
		lister:        lister,
	}
}

type clientAdapter struct {
	client corev1client.PodsGetter
}

func (a clientAdapter) Get(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return a.client.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (a clientAdapter) Patch(
	ctx context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string,
) (*corev1.Pod, error) {
	pods := a.client.Pods(pod.Namespace)
	patched, err := pods.Patch(ctx, pod.Name, patchType, data, metav1.PatchOptions{}, subresources...)
	return patched, jsonpatch.AsConflict(err, corev1.Resource("pods"), pod.Name)
}

type informerAdapter struct {
	clientAdapter
	lister corev1listers.PodLister
}

func (a informerAdapter) Get(_ context.Context, namespace, name string) (*corev1.Pod, error) {
	return a.lister.Pods(namespace).Get(name)
}
