package preview

import (
	"context"
	"errors"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
)

// Rollout is what would be done to bring a workload's pods to its spec. Beside the fields of a CloneSet's, which are
// Pods, Waves, Truncated and Unchecked, it has three that tell a person:
//
//   - NotInPlace: why the workload's own controller replaces the pods. There are then no waves.
//   - Held: why old pods are left as they are.
//   - Problems: which annotations have bad values.
type Rollout = plan.Outlook

// OptIn is what a workload would gain by opting in.
type OptIn struct {
	// Rollout is what would be done if the workload had opted in before its pods were made, and were not paused.
	Rollout
	// ImageSupposed says that the spec leaves the pods' template as it is, and so Rollout is that of a new image.
	ImageSupposed bool
}

// Forecast works out the rollout of the workload's spec, up to maxWaves waves. The spec need not be stored yet, but
// must be as the answer to a dry run has it: with defaults and, for a Deployment, the admission policy's hold. The
// forecast supposes that every pull and start succeeds, and that a wave's pods get ready together. OptIn is nil if the
// workload has opted in.
//
// The client serves only for dry runs of pods. Forecast fails if the API server refuses the template's pod.
func Forecast(
	ctx context.Context, client corev1client.CoreV1Interface, snapshot Snapshot, maxWaves int,
) (*Rollout, *OptIn, error) {
	input := snapshot.forPlanner()
	if !berthv1alpha1.OptsIn(input.Workload.Template) {
		optIn, err := forecastOptIn(ctx, client, input.OptedIn(), maxWaves)
		if err != nil {
			return nil, nil, err
		}
		return new(plan.Forecast(input, time.Now(), maxWaves)), optIn, nil
	}

	asIs := func(p *plan.Plan) admission.Plan { return p }
	informed, unchecked, err := askAdmission(ctx, client, input, asIs)
	if err != nil {
		return nil, nil, err
	}
	outlook := plan.Forecast(informed, time.Now(), maxWaves)
	outlook.Unchecked = unchecked
	return &outlook, nil, nil
}

func forecastOptIn(
	ctx context.Context, client corev1client.CoreV1Interface, supposed plan.Snapshot, maxWaves int,
) (*OptIn, error) {
	withoutTrials := func(p *plan.Plan) admission.Plan { return creationsOnly{p} }
	informed, unchecked, err := askAdmission(ctx, client, supposed, withoutTrials)
	if err != nil {
		return nil, err
	}
	optIn := &OptIn{ImageSupposed: !informed.HasOldPods(time.Now())}
	if optIn.ImageSupposed {
		informed = informed.WithAnotherImage()
	}
	optIn.Rollout = plan.Forecast(informed, time.Now(), maxWaves)
	optIn.Unchecked = unchecked
	return optIn, nil
}

// creationsOnly asks for no dry run of an update, since the pods that it would be made on do not exist.
type creationsOnly struct{ *plan.Plan }

func (p creationsOnly) Questions() rollout.Questions {
	questions := p.Plan.Questions()
	questions.Trials = nil
	return questions
}

// askAdmission adds the answers of the controller's dry runs to the input. If they settle nothing, it returns the input
// as it is, and says why.
func askAdmission(
	ctx context.Context, client corev1client.CoreV1Interface, input plan.Snapshot,
	asking func(*plan.Plan) admission.Plan,
) (informed plan.Snapshot, unchecked string, err error) {
	// A rollout that is paused, or at a step, would ask nothing.
	resumed := input.Resumed().WithoutSteps()
	makePlan := func(answers rollout.Answerer) admission.Plan {
		return asking(new(plan.Make(resumed.With(answers), time.Now())))
	}
	answers, unchecked := admission.Preview(ctx, client, input, input.Update(), makePlan)
	if unchecked != "" {
		return input, unchecked, nil
	}
	if refusal := answers.Refusal(); refusal != "" {
		return input, "", errors.New(refusal)
	}
	return input.With(answers), "", nil
}
