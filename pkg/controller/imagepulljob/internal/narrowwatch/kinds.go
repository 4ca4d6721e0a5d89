package narrowwatch

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/pullsecrets"
)

// Pods watches pods, and keeps only where they run and whether they still do.
func Pods(client kubernetes.Interface, executor executor.Executor) *Watches[*corev1.Pod] {
	return &Watches[*corev1.Pod]{
		executor: executor,
		example:  &corev1.Pod{},
		newInformer: func(s Scope) cache.SharedIndexInformer {
			return coreinformers.NewFilteredPodInformer(client, s.Namespace, 0, nil, s.restrict)
		},
		trim: trimPod,
	}
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: identity(&pod.ObjectMeta),
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase},
	}
}

// Secrets watches Secrets, and keeps the data only of Docker configs.
func Secrets(client kubernetes.Interface, executor executor.Executor) *Watches[*corev1.Secret] {
	return &Watches[*corev1.Secret]{
		executor: executor,
		example:  &corev1.Secret{},
		newInformer: func(s Scope) cache.SharedIndexInformer {
			return coreinformers.NewFilteredSecretInformer(client, s.Namespace, 0, nil, s.restrict)
		},
		trim: trimSecret,
	}
}

func trimSecret(secret *corev1.Secret) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: identity(&secret.ObjectMeta),
		Type:       secret.Type,
		Data:       pullsecrets.DockerData(secret),
	}
}

func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:         meta.Namespace,
		Name:              meta.Name,
		UID:               meta.UID,
		ResourceVersion:   meta.ResourceVersion,
		DeletionTimestamp: meta.DeletionTimestamp,
	}
}
