package cloneset

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/rolloutstate"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

// newStates returns nil without Config.Steps.
func newStates(config Config) (*rolloutstate.States, error) {
	if config.Steps == nil {
		return nil, nil
	}
	return rolloutstate.New(rolloutstate.Config{
		Name:       Name,
		Kinds:      []apiobject.Kind{kind},
		Client:     config.Steps.Client,
		States:     config.Steps.States,
		Policies:   config.Steps.Policies,
		Prometheus: config.Steps.Prometheus,
		Clock:      config.Clock,
		Registerer: config.Registerer,
	})
}

func (s *setSync) readSteps(ctx context.Context) (steps.Snapshot, error) {
	if s.states == nil {
		return steps.Snapshot{Unusable: rolloutstate.NotServed}, nil
	}
	s.state = &rolloutstate.Keeper{
		States:   s.states,
		Workload: s.set,
		Kind:     kind,
		Ledger:   s.memory.writes.states,
		Statuses: s.statuses,
		Ticket:   &s.memory.pace.state,
		Events:   s.events,
	}
	return s.state.Read(ctx)
}

// storeSteps keeps a RolloutState for as long as the set names a policy. No step begins until that is written, so a
// failure goes into the set's own status.
func (s *setSync) storeSteps(ctx context.Context, p *plan.Plan, result *outcome) {
	if s.state == nil || s.set.DeletionTimestamp != nil {
		return
	}
	if !metav1.HasAnnotation(s.set.ObjectMeta, berthv1alpha1.RolloutPolicyAnnotation) {
		result.Keep(s.state.Delete(ctx))
		return
	}
	s.state.Ask(p.Canary.Queries())
	own := p.Status(result.Failures())
	if _, err := s.state.Write(ctx, p.RolloutState(&own), &s.wake); err != nil {
		result.FailedToUpdate(v1alpha1.ReasonFailedUpdate, err.Error(), err)
	}
}
