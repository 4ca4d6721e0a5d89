// Package exits wakes a workload when a daemon reports that a container of one of its pods has exited for an update.
package exits

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
)

// byNode has only the pods whose containers a daemon watches.
const byNode = "berth.dev/restarting-on"

// Watch calls enqueue for each such pod on a node whose report has changed. Call it before starting the informers.
func Watch(
	pods cache.TypedSharedIndexInformer[*corev1.Pod], nodeImages berthinformers.NodeImageInformer,
	enqueue func(loop.Queue, *corev1.Pod),
) (loop.Source, error) {
	changed := func(queue loop.Queue, before, after *v1alpha1.NodeImage) {
		if after == nil || slices.Equal(exitedOn(before), exitedOn(after)) {
			return
		}
		restarting, _ := pods.GetTypedIndexer().ByTypedIndex(byNode, after.Name) // the index is added below
		for _, pod := range restarting {
			enqueue(queue, pod)
		}
	}
	source := loop.Watch(berthinformers.ToTypedNodeImageInformer(nodeImages).TypedInformer(), changed)
	return source, loop.AddIndex(pods, byNode, watchingNode)
}

func watchingNode(pod *corev1.Pod) []string {
	if metav1.HasLabel(pod.ObjectMeta, v1alpha1.RestartingLabel) {
		return []string{pod.Spec.NodeName}
	}
	return nil
}

func exitedOn(nodeImage *v1alpha1.NodeImage) []string {
	if nodeImage == nil {
		return nil
	}
	return nodeImage.Status.ExitedContainers
}
