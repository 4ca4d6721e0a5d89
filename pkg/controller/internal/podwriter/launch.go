package podwriter

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// Launch lets a pod's next containers start. It needs no workload, so it also serves a pod that has left its own.
func Launch(
	ctx context.Context, pods inplace.PodAdapter, configMaps corev1client.ConfigMapsGetter, action rollout.Launch,
) error {
	if err := writeBarrier(ctx, configMaps.ConfigMaps(action.Pod.Namespace), action.Step.Barrier); err != nil {
		return fmt.Errorf("writing its launch barrier: %w", err)
	}
	// This write also makes the kubelet try the waiting containers again at once.
	edit := podedit.New(action.Pod)
	for key, value := range action.Step.Annotations {
		metav1.SetMetaDataAnnotation(&edit.Pod.ObjectMeta, key, value)
	}
	_, err := edit.Send(ctx, pods)
	return err
}

// writeBarrier overwrites a barrier that exists: it is this pod's, or was left by an earlier pod of its name.
func writeBarrier(ctx context.Context, client corev1client.ConfigMapInterface, barrier *corev1.ConfigMap) error {
	_, err := client.Create(ctx, barrier, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	patch := jsonpatch.Named(barrier.Name).
		Add("/data", barrier.Data).
		Add("/metadata/ownerReferences", barrier.OwnerReferences)
	_, err = jsonpatch.Send(ctx, client, patch)
	if apierrors.IsNotFound(err) {
		// The caller would take "not found" for a pod that is gone, and not try again.
		return apierrors.NewConflict(corev1.Resource("configmaps"), barrier.Name, err)
	}
	return err
}
