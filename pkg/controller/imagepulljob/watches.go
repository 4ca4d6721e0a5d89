package imagepulljob

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/pullsecrets"
)

// trimPod keeps only where a pod runs, and whether it still does.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: identity(&pod.ObjectMeta),
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase},
	}
}

// trimSecret keeps the data only of a Docker config.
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
