package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/workload/preview"
)

// validate finds nothing: Berth refuses no spec of these kinds, and the plan says what a bad option does.
func (builtIn) validate() error { return nil }

func (b builtIn) podsToForecast() int { return int(max(b.replicas, b.reportedPods)) }

func (b builtIn) plan(ctx context.Context, o *observer, input forecastInput) (*planReport, error) {
	observed, err := b.observePods(ctx, o)
	if err != nil {
		return nil, err
	}
	if b.optsIn() {
		// The state only tells of rollbacks, steps and configuration, so a plan can do without it.
		observed.states, err = o.loadState(ctx, b)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	snapshot := b.snapshot(observed)
	snapshot.State.Configuration = input.edits.supposedIn(b, b.podTemplate, snapshot.State.Configuration)
	snapshot.Policy = input.policy
	rollout, optIn, err := preview.Forecast(ctx, o.kube.CoreV1(), snapshot, input.maxWaves)
	if err != nil {
		return nil, err
	}

	report := &planReport{
		Kind:           b.ofKind.Kind,
		Namespace:      b.GetNamespace(),
		Name:           b.GetName(),
		plannedRollout: plannedRolloutOf(rollout),
		Warnings:       rollout.Problems,
	}
	if b.ofKind == daemonSetKind && b.replicas == 0 {
		report.Warnings = append(report.Warnings, "the plan lacks the pods that the DaemonSet will get on its nodes")
	}
	for _, key := range []string{berthv1alpha1.FollowConfigAnnotation, berthv1alpha1.RolloutPolicyAnnotation} {
		if !b.optsIn() && b.GetAnnotations()[key] != "" {
			report.Warnings = append(report.Warnings, key+" does nothing until it opts in")
		}
	}
	if optIn != nil {
		report.OptIn = b.plannedOptIn(optIn)
	}
	return report, nil
}

func plannedRolloutOf(rollout *preview.Rollout) plannedRollout {
	planned := newPlannedRollout(&rollout.Rollout, rollout.Held)
	planned.NotInPlace = rollout.NotInPlace
	return planned
}

// plannedOptIn is what a workload would gain by opting in.
type plannedOptIn struct {
	// Needs says how to opt in, and Pods counts the pods which that replaces.
	Needs string `json:"needs"`
	Pods  int    `json:"pods"`
	// ImageSupposed says that the rollout is that of a new image, since the file changes no pod's template.
	ImageSupposed bool `json:"imageSupposed,omitempty"`
	plannedRollout
}

func (b builtIn) plannedOptIn(optIn *preview.OptIn) *plannedOptIn {
	planned := &plannedOptIn{
		Needs: "the label " + inPlaceLabel + " in its pod template",
		Pods:  len(optIn.Pods),
	}
	if b.ofKind != deploymentKind {
		planned.Needs += ", and updateStrategy.type OnDelete"
	}
	if planned.Pods > 0 {
		planned.ImageSupposed = optIn.ImageSupposed
		planned.plannedRollout = plannedRolloutOf(&optIn.Rollout)
	}
	return planned
}

func (o *plannedOptIn) introduction() []string {
	howTo := "to opt in to updates in place, it needs " + o.Needs
	if o.Pods == 0 {
		return []string{howTo}
	}
	change := "a change like this one"
	if o.ImageSupposed {
		change = "a new image"
	}
	cost := fmt.Sprintf("opting in replaces its %d pods once; after that, %s would give:", o.Pods, change)
	return []string{howTo, cost}
}
