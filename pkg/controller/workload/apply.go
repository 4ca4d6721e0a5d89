package workload

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

func (s *workloadSync) changePods(ctx context.Context, p *plan.Plan, result *podwriter.Outcome) {
	writer := &podwriter.Writer{
		Kind:               podWrites{s},
		Pods:               s.podAdapter(),
		ConfigMaps:         s.kube.CoreV1(),
		Clock:              s.clock,
		Policy:             plan.Policy(),
		Metrics:            s.metrics,
		ClearManagedFields: s.clearManagedFields && !p.KeepManagedFields,
		SpareTime:          pace.SpareTime(s.memory.podCount),
	}
	writer.DoAll(ctx, s.executor, p.Actions, result)
}

// podWrites is what the built-in kinds add to the writes of one plan.
type podWrites struct{ sync *workloadSync }

// Do implements podwriter.Kind.
func (w podWrites) Do(ctx context.Context, action rollout.Action) error {
	if _, opens := action.(plan.OpenGate); !opens {
		return fmt.Errorf("unknown action %T", action)
	}
	updater := inplace.Updater{Pods: w.sync.podAdapter(), Policy: plan.Policy(), Clock: w.sync.clock}
	_, err := updater.Advance(ctx, action.Subject(), plan.OwnTarget(action.Subject()))
	return err
}

// BeforeDelete has nothing to store: Berth never touches these kinds' claims.
func (podWrites) BeforeDelete(context.Context, *corev1.Pod) error { return nil }

// FollowUpdate implements podwriter.Kind.
func (podWrites) FollowUpdate(pod *corev1.Pod, _ string, phase inplace.Phase) {
	plan.FollowUpdate(pod, phase)
}

// AfterUpdate lets the next plan know of a write that the dry runs did not foresee.
func (w podWrites) AfterUpdate(pod *corev1.Pod, to string, err error) {
	w.sync.memory.admission.Wrote(pod, to, err, w.sync.clock.Now())
}

func (s *workloadSync) applyPullJobs(ctx context.Context, changes rollout.PullJobs) error {
	if s.images == nil {
		return nil
	}
	return s.pullJobs().Apply(ctx, changes)
}

// storeCurrentRevision writes a StatefulSet's status.currentRevision, if there is one to write.
func (s *workloadSync) storeCurrentRevision(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	patch := jsonpatch.For(s.workload).
		AtGeneration(s.workload.GetGeneration()).
		Test("/status/updateRevision", name).
		Add("/status/currentRevision", name)
	patched, err := jsonpatch.Send(ctx, s.kube.AppsV1().StatefulSets(s.namespace), patch, "status")
	if err != nil {
		return fmt.Errorf("writing status.currentRevision: %w", err)
	}
	s.memory.writes.workload.Wrote(patched)
	return nil
}
