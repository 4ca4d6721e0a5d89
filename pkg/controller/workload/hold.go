package workload

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
)

var heldPath = jsonpatch.Member("/metadata/annotations", berthv1alpha1.HeldAnnotation)

// pauseIfPending completes a hold that the admission policy has left pending for Helm's sake.
func (s *workloadSync) pauseIfPending(ctx context.Context) error {
	if !s.workload.AwaitsPause() {
		return nil
	}
	patch := jsonpatch.For(s.workload).
		AtGeneration(s.workload.GetGeneration()).
		Add(heldPath, "true").
		Add("/spec/paused", true)
	paused, err := jsonpatch.Send(ctx, s.kube.AppsV1().Deployments(s.namespace), patch)
	if err != nil {
		return fmt.Errorf("pausing the Deployment: %w", err)
	}
	s.memory.writes.workload.Wrote(paused)
	s.workload = plan.Describe(paused)
	return nil
}

func (s *workloadSync) release(ctx context.Context) error {
	released, err := releaseDeployment(ctx, s.kube, s.workload)
	if err == nil {
		s.memory.writes.workload.Wrote(released)
	}
	return err
}

// releaseDeployment takes Berth's mark and its pause off a Deployment, unless that has been edited since it was read.
func releaseDeployment(ctx context.Context, client kubernetes.Interface, w plan.Workload) (*appsv1.Deployment, error) {
	patch := jsonpatch.For(w).AtGeneration(w.GetGeneration()).Remove(heldPath)
	if w.HasPausedSpec() {
		patch.Remove("/spec/paused")
	}
	released, err := jsonpatch.Send(ctx, client.AppsV1().Deployments(w.GetNamespace()), patch)
	if err != nil {
		return nil, fmt.Errorf("releasing Deployment %s: %w", klog.KObj(w), err)
	}
	return released, nil
}
