package cli

import (
	"context"
	"encoding/json"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/workload/preview"
)

var errNoRolloutStates = errors.New("the cluster lacks the RolloutState CRD, so Berth does not update this kind")

func (b builtIn) observe(ctx context.Context, o *observer) (*observation, error) {
	if !b.optsIn() {
		return nil, b.notOptedInError()
	}
	states, err := o.loadState(ctx, b)
	if err != nil {
		return nil, err
	}
	observed, err := b.observePods(ctx, o)
	if err != nil {
		return nil, err
	}
	observed.states = states
	return observed, nil
}

func (o *observer) loadState(ctx context.Context, w kinded) (cache.Store, error) {
	client := o.rollouts.BerthV1alpha1().RolloutStates(w.GetNamespace())
	states, err := load(ctx, client, named(stateNameOf(w)), o.mode)
	if apierrors.IsNotFound(err) {
		return nil, errNoRolloutStates
	}
	return states, err
}

// observePods loads the pods, and what tells their revisions.
func (b builtIn) observePods(ctx context.Context, o *observer) (*observation, error) {
	own := selectedBy(b.selector)
	if b.ofKind != deploymentKind {
		return o.observe(ctx, b.GetNamespace(), own, own)
	}
	observed, err := o.observe(ctx, b.GetNamespace(), labelled(berthv1alpha1.InPlaceLabel), own)
	if err != nil {
		return nil, err
	}
	observed.replicaSets, err = load(ctx, o.kube.AppsV1().ReplicaSets(b.GetNamespace()), own, o.mode)
	return observed, err
}

// snapshot returns the workload with the objects that belong to it at this moment. Its state is empty until Berth has
// made a RolloutState for this very workload.
func (b builtIn) snapshot(observed *observation) preview.Snapshot {
	snapshot := preview.Snapshot{
		Workload:    b.Object,
		Pods:        controlledBy[*corev1.Pod](b, observed.pods),
		ReplicaSets: controlledBy[*appsv1.ReplicaSet](b, observed.replicaSets),
		Revisions:   controlledBy[*appsv1.ControllerRevision](b, observed.revisions),
		Pulls:       observed.pullsOf(b),
	}
	for _, replicaSet := range snapshot.ReplicaSets {
		snapshot.Pods = append(snapshot.Pods, controlledBy[*corev1.Pod](replicaSet, observed.pods)...)
	}
	if states := controlledBy[*berthv1alpha1.RolloutState](b, observed.states); len(states) > 0 {
		snapshot.State = states[0].Status
	}
	return snapshot
}

func (b builtIn) status(observed *observation) (*statusReport, error) {
	if !b.optsIn() {
		return nil, b.notOptedInError()
	}
	snapshot := b.snapshot(observed)
	encoded, err := json.Marshal(snapshot.State)
	if err != nil {
		return nil, err
	}
	pods, podsAreDone := preview.Report(snapshot)
	report := &statusReport{
		Kind:     b.ofKind.Kind,
		Name:     b.GetName(),
		Replicas: b.replicas,
		Status:   encoded,
		Pods:     pods,
		title:    b.argument(),
		progress: progressOfState(&snapshot.State, b.GetGeneration()),
	}
	report.progress.Desired = b.replicas
	report.Canary = snapshot.State.Canary
	report.configuration = snapshot.State.Configuration
	conditions := snapshot.State.Conditions
	if c := meta.FindStatusCondition(conditions, berthv1alpha1.ConditionConfigurationUnavailable); c != nil {
		report.configProblem = c.Message
	}
	if c := meta.FindStatusCondition(conditions, berthv1alpha1.ConditionInvalidAnnotation); c != nil {
		report.annotationProblem = c.Message
	}
	// The state stands still while Berth is down, and neither a pod's crash nor a new node raises the generation.
	report.complete = report.progress.Reason == berthv1alpha1.ReasonComplete && podsAreDone
	return report, nil
}

// progressOfState takes the generation of the state's workload.
func progressOfState(state *berthv1alpha1.RolloutStateStatus, generation int64) progress {
	p := progress{
		Desired:          state.DesiredReplicas,
		Replicas:         state.Replicas,
		Ready:            state.ReadyReplicas,
		UpdatedAvailable: state.UpdatedAvailableReplicas,
	}
	condition := meta.FindStatusCondition(state.Conditions, berthv1alpha1.ConditionProgressing)
	if condition == nil || state.WorkloadGeneration != generation {
		return p.pending()
	}
	p.Reason = condition.Reason
	p.Message = condition.Message
	p.Failed = condition.Status == metav1.ConditionFalse
	return p
}
