package preview

import (
	"context"
	"errors"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-project/berth/internal/pod/podtemplate"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
	"github.com/berth-project/berth/pkg/controller/internal/forecast"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Rollout is what the controller would do to bring a set's pods to its spec.
type Rollout = forecast.Rollout

// Wave is what happens between one moment at which all pods are available and the next.
type Wave = forecast.Wave

// Forecast works out the rollout of the set's spec, up to maxWaves waves. The spec need not be stored yet, but must
// have the CRD's defaults, as the answer to a dry run has. The forecast supposes that every pull, hook and start
// succeeds, and that a wave's pods get ready together. It holds a copy of every pod, and visits them all in each wave.
//
// The client serves only for the controller's dry runs of pods and their PersistentVolumeClaims. Forecast fails if
// [Validate] does, or if the API server refuses the template's pod.
func Forecast(
	ctx context.Context, client corev1client.CoreV1Interface, snapshot Snapshot, maxWaves int,
) (*Rollout, error) {
	if err := Validate(&snapshot.Set.Spec); err != nil {
		return nil, err
	}
	input := withTemplateRevision(snapshot.forPlanner())
	input, unchecked := askAdmission(ctx, client, input)
	if input.Refusal != "" {
		return nil, errors.New(input.Refusal)
	}

	outlook := plan.Forecast(input, time.Now(), maxWaves)
	outlook.Unchecked = unchecked
	return outlook, nil
}

// withTemplateRevision makes the revision of the set's template the update revision. If none holds the template yet,
// it makes up the one that the controller would store.
func withTemplateRevision(input plan.Snapshot) plan.Snapshot {
	template := podtemplate.Defaulted(&input.Set.Spec.Template)
	input.Update = input.History.Holding(template, input.Set.Status.UpdateRevision)
	if input.Update != nil {
		return input
	}
	input.Update = forecast.NextRevision(input.History, input.Set.Name+"-planned", template)
	input.History = input.History.With(input.Update)
	return input
}

// askAdmission makes the controller's dry runs of pods, and adds their answers to the input. If they settle nothing,
// it returns the input as it is, and says why.
func askAdmission(
	ctx context.Context, client corev1client.CoreV1Interface, input plan.Snapshot,
) (informed plan.Snapshot, unchecked string) {
	// A rollout that is paused, or at its partition or a step, would ask nothing.
	unheld := input
	unheld.Set = input.Set.DeepCopy()
	unheld.Set.Spec.UpdateStrategy.Paused = false
	unheld.Set.Spec.UpdateStrategy.Partition = nil
	delete(unheld.Set.Annotations, berthv1alpha1.RolloutPolicyAnnotation)
	makePlan := func(answers rollout.Answerer) admission.Plan {
		return new(plan.Make(unheld.With(answers), time.Now()))
	}

	answers, unchecked := admission.Preview(ctx, client, plan.TrialPods{Set: input.Set}, input.Update, makePlan)
	if unchecked != "" {
		return input, unchecked
	}
	return input.With(answers), ""
}
