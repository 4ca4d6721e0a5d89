package plugin

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/clonesetplan"
	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func controlled[V any, T interface {
	*V
	metav1.Object
}](items []V, set *v1alpha1.CloneSet) (objects []T) {
	for i := range items {
		if metav1.IsControlledBy(T(&items[i]), set) {
			objects = append(objects, &items[i])
		}
	}
	return objects
}

func (s *session) history(ctx context.Context, set *v1alpha1.CloneSet) (revision.History, error) {
	list, err := s.kube.AppsV1().ControllerRevisions(set.Namespace).List(ctx, metav1.ListOptions{LabelSelector: revision.HashLabel})
	if err != nil {
		return nil, err
	}
	var decoded []*revision.Revision
	for _, object := range controlled(list.Items, set) {
		decoded = append(decoded, revision.Decode(object))
	}
	return revision.NewHistory(decoded...), nil
}

// snapshot reads what the controller would. What the user may not read of images counts as absent.
func (s *session) snapshot(ctx context.Context, set *v1alpha1.CloneSet) (snapshot clonesetplan.Snapshot, err error) {
	snapshot.Set = set
	if snapshot.History, err = s.history(ctx, set); err != nil {
		return snapshot, err
	}
	snapshot.Update = snapshot.History.Named(set.Status.UpdateRevision)
	if snapshot.Update != nil && snapshot.Update.Template == nil {
		snapshot.Update = nil
	}
	pods, err := s.kube.CoreV1().Pods(set.Namespace).List(ctx, metav1.ListOptions{LabelSelector: set.Status.LabelSelector})
	if err != nil {
		return snapshot, err
	}
	snapshot.Pods = controlled(pods.Items, set)

	if jobs, err := s.berth.AppsV1alpha1().ImagePullJobs(set.Namespace).List(ctx, metav1.ListOptions{}); err == nil {
		nodeImages := map[string]*v1alpha1.NodeImage{}
		if list, err := s.berth.AppsV1alpha1().NodeImages().List(ctx, metav1.ListOptions{}); err == nil {
			for i := range list.Items {
				nodeImages[list.Items[i].Name] = &list.Items[i]
			}
		}
		snapshot.Pulls = &clonesetplan.Pulls{
			Jobs: controlled(jobs.Items, set),
			Node: func(name string) (*corev1.Node, *v1alpha1.NodeImage) { return nil, nodeImages[name] },
		}
	}
	return snapshot, nil
}
