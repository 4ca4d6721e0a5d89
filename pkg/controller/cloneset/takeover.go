package cloneset

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// markIgnoredGrowth records which claims OpenKruise left smaller than their templates, in the snapshot too.
func (s *setSync) markIgnoredGrowth(ctx context.Context, snapshot *plan.Snapshot) error {
	var names []string
	for _, growth := range snapshot.IgnoredGrowth() {
		mark := map[string]string{plan.IgnoredSizeAnnotation: growth.Size.String()}
		marked, err := s.annotateClaim(ctx, growth.Claim, mark)
		if apierror.Persistent(err) {
			continue // that is no reason to stop serving the set
		}
		if err != nil {
			return fmt.Errorf("marking claim %s: %w", growth.Claim.Name, err)
		}
		snapshot.Claims[slices.Index(snapshot.Claims, growth.Claim)] = marked
		names = append(names, marked.Name)
	}
	if len(names) > 0 {
		slices.Sort(names)
		s.events.Warning(s.set, "ClaimsNotGrown", "OpenKruise left these claims smaller than their templates, "+
			"and they stay so until the size is edited: "+apiobject.SampleNames(names))
	}
	return nil
}

// markSurgePods gives OpenKruise's surge pods Berth's annotation, in the snapshot too.
func (s *setSync) markSurgePods(ctx context.Context, snapshot *plan.Snapshot) error {
	for _, pod := range snapshot.UnmarkedSurgePods() {
		marked, err := s.markSurgePod(ctx, pod)
		if apierror.Persistent(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("marking pod %s as a surge pod: %w", pod.Name, err)
		}
		snapshot.Pods[slices.Index(snapshot.Pods, pod)] = marked
	}
	return nil
}

func (s *setSync) markSurgePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	edit := podedit.New(pod)
	metav1.SetMetaDataAnnotation(&edit.Pod.ObjectMeta, v1alpha1.SurgeAnnotation, "true")
	return edit.Send(ctx, s.podAdapter(), "status")
}
