package cloneset

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// markIgnoredGrowth records which claims OpenKruise left smaller than their templates, in the snapshot too.
func (p *pass) markIgnoredGrowth(ctx context.Context, snapshot *clonesetplan.Snapshot) error {
	var names []string
	for _, growth := range snapshot.IgnoredGrowth() {
		mark := map[string]string{clonesetplan.IgnoredSizeAnnotation: growth.Size.String()}
		marked, err := p.annotateClaim(ctx, growth.Claim, mark)
		if forGood(err) {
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
		p.events.Warning(p.set, "ClaimsNotGrown", "OpenKruise left these claims smaller than their templates, "+
			"and they stay so until the size is edited: "+apiobject.SampleNames(names))
	}
	return nil
}

// markSurgePods gives OpenKruise's surge pods Berth's annotation, in the snapshot too.
func (p *pass) markSurgePods(ctx context.Context, snapshot *clonesetplan.Snapshot) error {
	for _, pod := range snapshot.UnmarkedSurgePods() {
		marked, err := p.markSurgePod(ctx, pod)
		if forGood(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("marking pod %s as a surge pod: %w", pod.Name, err)
		}
		snapshot.Pods[slices.Index(snapshot.Pods, pod)] = marked
	}
	return nil
}

func (p *pass) markSurgePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	edit := podedit.New(pod)
	metav1.SetMetaDataAnnotation(&edit.Pod.ObjectMeta, v1alpha1.SurgeAnnotation, "true")
	data, err := edit.JSONPatch()
	if err != nil {
		return nil, err
	}
	return p.updater.Pods.Patch(ctx, pod, types.JSONPatchType, data, "status")
}

// forGood reports whether a write would fail again.
func forGood(err error) bool { return apierror.Refused(err) && !apierrors.IsConflict(err) }
