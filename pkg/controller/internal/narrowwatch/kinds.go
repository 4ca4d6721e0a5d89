package narrowwatch

import (
	"context"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-project/berth/internal/reconcile/executor"
)

// Pods watches pods, and holds what keep makes of each.
func Pods[T any](client kubernetes.Interface, run executor.Executor, keep func(*corev1.Pod) T) *Watches[T] {
	in := func(namespace string) listWatcher[*corev1.PodList] { return client.CoreV1().Pods(namespace) }
	return newWatches(client, run, &corev1.Pod{}, in, keep)
}

// Secrets watches Secrets, and holds what keep makes of each.
func Secrets[T any](client kubernetes.Interface, run executor.Executor, keep func(*corev1.Secret) T) *Watches[T] {
	in := func(namespace string) listWatcher[*corev1.SecretList] { return client.CoreV1().Secrets(namespace) }
	return newWatches(client, run, &corev1.Secret{}, in, keep)
}

// ConfigMaps watches ConfigMaps, and holds what keep makes of each.
func ConfigMaps[T any](client kubernetes.Interface, run executor.Executor, keep func(*corev1.ConfigMap) T) *Watches[T] {
	in := func(namespace string) listWatcher[*corev1.ConfigMapList] {
		return client.CoreV1().ConfigMaps(namespace)
	}
	return newWatches(client, run, &corev1.ConfigMap{}, in, keep)
}

// listWatcher is a typed client whose lists are of type L.
type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func newWatches[O, L runtime.Object, T any](
	client kubernetes.Interface, run executor.Executor, example O, in func(string) listWatcher[L], keep func(O) T,
) *Watches[T] {
	return &Watches[T]{
		client:   client,
		executor: run,
		example:  example,
		opening:  semaphore.NewWeighted(mostOpening),
		keep:     func(object runtime.Object) T { return keep(object.(O)) },
		list: func(ctx context.Context, scope Scope, options metav1.ListOptions) (runtime.Object, error) {
			return in(scope.Namespace).List(ctx, scope.addedTo(options))
		},
		watch: func(ctx context.Context, scope Scope, options metav1.ListOptions) (watch.Interface, error) {
			return in(scope.Namespace).Watch(ctx, scope.addedTo(options))
		},
	}
}
