package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/kube/apierror"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func policyOf(w metav1.Object) (name string, named bool) {
	name, named = w.GetAnnotations()[berthv1alpha1.RolloutPolicyAnnotation]
	return name, named
}

// kinded is a workload, or the part of one that the built-in kinds share.
type kinded interface {
	metav1.Object
	kind() *kind
}

func stateNameOf(w kinded) string {
	return berthv1alpha1.WorkloadReference{Kind: w.kind().Kind, Name: w.GetName()}.StateName()
}

// stableRevisionOfSteps names the revision that a rollout in steps comes from, or returns "".
func (s *session) stableRevisionOfSteps(ctx context.Context, w workload) (string, error) {
	if _, named := policyOf(w); !named {
		return "", nil
	}
	states := s.rollouts.BerthV1alpha1().RolloutStates(w.GetNamespace())
	state, err := states.Get(ctx, stateNameOf(w), metav1.GetOptions{})
	if err != nil {
		return "", apierror.IgnoreNotFound(err)
	}
	if canary := state.Status.Canary; canary != nil && canary.Run != "" && canary.Revision != canary.StableRevision {
		return canary.StableRevision, nil
	}
	return "", nil
}

// policyFor returns the policy that the workload would have once the documents are applied, or nil.
func (s *session) policyFor(
	ctx context.Context, w workload, documents []document,
) (*berthv1alpha1.RolloutPolicySpec, error) {
	name, _ := policyOf(w)
	if name == "" {
		return nil, nil
	}
	for _, doc := range documents {
		if doc.name != name || cmp.Or(doc.namespace, s.namespace) != w.GetNamespace() {
			continue
		}
		if doc.mistake != nil {
			return nil, doc.mistake
		}
		_, applied, err := s.dryRunApply(ctx, doc)
		if err != nil {
			return nil, fmt.Errorf("its policy, in %s: %w", doc.place, err)
		}
		return &applied.(*berthv1alpha1.RolloutPolicy).Spec, nil
	}
	live, err := s.rollouts.BerthV1alpha1().RolloutPolicies(w.GetNamespace()).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("its policy: %w", err)
	}
	return &live.Spec, nil
}

// describeStep returns a text such as "50%, pause 5m, manual". The number is from 1.
func describeStep(steps []berthv1alpha1.RolloutStep, number int) string {
	if number > len(steps) {
		return "all pods"
	}
	step := steps[number-1]
	parts := []string{step.Pods.String()}
	if step.Pods.Type == intstr.Int {
		parts[0] += " pods"
	}
	if step.Pods == intstr.FromInt32(1) {
		parts[0] = "1 pod"
	}
	if step.Pause != "" {
		parts = append(parts, "pause "+step.Pause)
	}
	if step.Manual {
		parts = append(parts, "manual")
	}
	return strings.Join(parts, ", ")
}

// drawSteps shows the latest run through the steps, and its measurements. argument names the workload.
func drawSteps(out *textWriter, canary *berthv1alpha1.CanaryStatus, argument string) {
	if canary == nil || len(canary.Steps) == 0 {
		return
	}
	out.linef("STEP\tOF POLICY %s\tSTATE", canary.Policy)
	for number := 1; number <= len(canary.Steps)+1; number++ {
		mark, state := markOfStep(canary, number)
		out.linef("%s %d\t%s\t%s", mark, number, describeStep(canary.Steps, number), state)
	}
	out.linef("")
	drawMeasurements(out, canary.Checks)
	if canary.Phase == berthv1alpha1.CanaryAwaitingPromotion {
		out.linef("To go on: kubectl berth promote %s --revision %s --step %d\n",
			argument, canary.Revision, canary.Step)
	}
}

func markOfStep(canary *berthv1alpha1.CanaryStatus, number int) (mark, state string) {
	current := int(canary.Step)
	switch {
	case number < current, canary.PastSteps() && canary.Phase == berthv1alpha1.CanaryComplete:
		return "[x]", "passed"
	case !canary.Phase.InSteps():
		return "[-]", "skipped"
	case number > current:
		return "[ ]", ""
	case canary.Phase.Stopped():
		return "[!]", string(canary.Phase)
	default:
		return "[>]", fmt.Sprintf("%s, %d/%d available", canary.Phase, canary.AvailablePods, canary.WantedPods)
	}
}

func drawMeasurements(out *textWriter, checks []berthv1alpha1.CheckStatus) {
	if len(checks) == 0 {
		return
	}
	out.linef("CHECK\tAT\tSTEP\tRESULT\tVALUE\tDETAIL")
	for _, check := range checks {
		for _, m := range check.Measurements {
			at := m.At.Format("15:04:05")
			out.linef("%s\t%s\t%d\t%s\t%s\t%s", check.Name, at, m.Step, m.Result, cmp.Or(m.Value, "-"), m.Message)
		}
		if len(check.Measurements) == 0 {
			out.linef("%s\t-\t-\tnone yet\t-\t", check.Name)
		}
	}
	out.linef("")
}
