package preview

import (
	"context"
	"errors"
	"math"
	"regexp"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
)

// Rollout is what the controller would do to bring a set's pods to its spec.
type Rollout struct {
	// Pods are the pods as they are before the rollout, sorted by name, each with its route to the spec's template.
	Pods []PodReport
	// Waves are the steps of the rollout, in order.
	Waves []Wave
	// Truncated says that there are more waves than were asked for.
	Truncated bool
	// Unchecked says why admission's answers are not part of the forecast, and is empty if they are. Without them,
	// the controller may replace or refuse pods that the forecast updates in place.
	Unchecked string
}

// Wave is what happens between one moment at which all pods are available and the next.
type Wave struct {
	// Create counts the new pods, also those that replace others.
	Create int `json:"create,omitempty"`
	// Update names the pods that are updated in place.
	Update []string `json:"update,omitempty"`
	// Recreate names the pods that are deleted for new ones to replace them.
	Recreate []string `json:"recreate,omitempty"`
	// Delete names the pods that are deleted for any other cause.
	Delete []string `json:"delete,omitempty"`
}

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

	now := time.Now()
	// The wave beyond the limit shows whether there are more. The bounds keep the sum from overflowing.
	maxWaves = min(max(maxWaves, 0), math.MaxInt-1)
	waves := plan.Forecast(input, now, maxWaves+1)
	return &Rollout{
		Pods:      reportPods(input, now),
		Waves:     exportWaves(waves[:min(len(waves), maxWaves)]),
		Truncated: len(waves) > maxWaves,
		Unchecked: unchecked,
	}, nil
}

// withTemplateRevision makes the revision of the set's template the update revision. If none holds the template yet,
// it makes up the one that the controller would store.
func withTemplateRevision(input plan.Snapshot) plan.Snapshot {
	template := podtemplate.Defaulted(&input.Set.Spec.Template)
	input.Update = input.History.Holding(template, input.Set.Status.UpdateRevision)
	if input.Update != nil {
		return input
	}
	input.Update = &revision.Revision{
		ControllerRevision: &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{Name: input.Set.Name + "-planned"},
			Revision:   input.History.NextNumber(),
		},
		Template: template,
	}
	input.History = input.History.With(input.Update)
	return input
}

// lacksObject matches the refusals that may pass once the objects that come with the set are applied too.
// Admission gives them the same status as a policy's refusal, so only the text tells them apart.
var lacksObject = regexp.MustCompile(`(?i)(serviceaccount|runtimeclass|namespaces) "[^"]*" not found|no PriorityClass`)

// askAdmission makes the controller's dry runs of pods, and adds their answers to the input. If they settle nothing,
// it returns the input as it is, and says why.
func askAdmission(
	ctx context.Context, client corev1client.CoreV1Interface, input plan.Snapshot,
) (informed plan.Snapshot, unchecked string) {
	var answers admission.Memory
	answers.Follow(input.Update, input.ClaimTemplates())
	check := answers.NewCheck(client, clock.RealClock{}, plan.TrialPods{Set: input.Set}, input.Update)

	// A rollout that is paused, or at its partition, would ask nothing.
	unheld := input
	unheld.Set = input.Set.DeepCopy()
	unheld.Set.Spec.UpdateStrategy.Paused = false
	unheld.Set.Spec.UpdateStrategy.Partition = nil
	check.AskAll(ctx, func() admission.Plan { return new(plan.Make(unheld.With(check), time.Now())) })

	informed = input.With(check)

	if lacksObject.MatchString(informed.Refusal) {
		return input, informed.Refusal
	}
	if informed.Refusal == "" && answers.Unanswered() != "" {
		return input, answers.Unanswered()
	}
	return informed, ""
}

func exportWaves(waves []plan.Wave) []Wave {
	var exported []Wave
	for _, wave := range waves {
		exported = append(exported, Wave{
			Create:   wave.Create,
			Update:   wave.Update,
			Recreate: wave.Recreate,
			Delete:   wave.Delete,
		})
	}
	return exported
}
