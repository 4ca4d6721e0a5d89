package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// decisionPatience is how long the controller may take to see a spec, and again to act on a decision.
const decisionPatience = 20 * time.Second

// decision is one run of promote, abort or retry.
type decision struct {
	action berthv1alpha1.DecisionAction
	// revision and step are what the user has seen; zero values for whatever is under way.
	revision string
	step     int32
}

func (s *session) promoteCommand() *cobra.Command {
	d := &decision{action: berthv1alpha1.Promote}
	cmd := s.decisionCommand("promote KIND/NAME", "Pass the canary step, or lift the partition", d)
	full := cmd.Flags().Bool("full", false, "Go to all pods, with no further step or check.")
	cmd.PreRun = func(*cobra.Command, []string) {
		if *full {
			d.action = berthv1alpha1.PromoteFully
		}
	}
	return cmd
}

func (s *session) abortCommand() *cobra.Command {
	const short = "Return the canary pods to the stable revision"
	return s.decisionCommand("abort KIND/NAME", short, &decision{action: berthv1alpha1.Abort})
}

func (s *session) retryCommand() *cobra.Command {
	const short = "Begin the steps of a failed or aborted rollout again"
	return s.decisionCommand("retry KIND/NAME", short, &decision{action: berthv1alpha1.Retry})
}

func (s *session) decisionCommand(use, short string, d *decision) *cobra.Command {
	run := func(ctx context.Context, w workload, _ []string) error { return s.decide(ctx, w, *d) }
	cmd := s.commandOnWorkload(use, short, run)
	cmd.Flags().StringVar(&d.revision, "revision", "", "Do nothing unless this revision is the one that rolls out.")
	cmd.Flags().Int32Var(&d.step, "step", 0, "Do nothing unless the rollout is at this step.")
	return cmd
}

func (s *session) decide(ctx context.Context, w workload, d decision) error {
	if _, named := policyOf(w); !named {
		return s.decideOnPartition(ctx, w, d, errors.New("names no RolloutPolicy, and has no partition"))
	}
	state, err := s.awaitState(ctx, w, "see the latest spec", func(state *berthv1alpha1.RolloutState) bool {
		return state.Status.Canary != nil && state.Status.WorkloadGeneration >= w.GetGeneration()
	})
	if err != nil {
		return err
	}
	seen := state.Status.Canary
	if !seen.Phase.InSteps() {
		return s.decideOnPartition(ctx, w, d, fmt.Errorf("is in no rollout with steps: its phase is %s", seen.Phase))
	}
	if d.promotes() && seen.PastSteps() && !seen.Phase.Stopped() && w.partition().exists() {
		return s.decideOnPartition(ctx, w, d, nil)
	}
	if err := d.refusal(seen); err != nil {
		return fmt.Errorf("%s %w", nameOfWorkload(w), err)
	}

	// The CRD refuses this if the rollout has moved on since it was read.
	stored := berthv1alpha1.Decision{Action: d.action, Run: seen.Run, Step: seen.Step}
	patch := jsonpatch.For(state).Add("/spec/decision", stored)
	if _, err := jsonpatch.Send(ctx, s.rollouts.BerthV1alpha1().RolloutStates(w.GetNamespace()), patch); err != nil {
		return err
	}
	state, err = s.awaitState(ctx, w, "act on the stored decision", func(state *berthv1alpha1.RolloutState) bool {
		return d.isSettled(seen, state.Status.Canary)
	})
	if err != nil {
		return err
	}
	e, err := d.outcome(seen, state.Status.Canary)
	if err != nil {
		return fmt.Errorf("%s %w", nameOfWorkload(w), err)
	}
	return s.printEdit(w, e)
}

// awaitState returns the workload's RolloutState once that shows what the controller is awaited to do.
func (s *session) awaitState(
	ctx context.Context, w workload, awaited string, shows func(*berthv1alpha1.RolloutState) bool,
) (latest *berthv1alpha1.RolloutState, err error) {
	client := s.rollouts.BerthV1alpha1().RolloutStates(w.GetNamespace())
	err = withTimeout(ctx, decisionPatience, "the controller to "+awaited, func(ctx context.Context) error {
		return follow(ctx, client, stateNameOf(w), func(state *berthv1alpha1.RolloutState) bool {
			latest = state
			return metav1.IsControlledBy(state, w) && shows(state)
		})
	})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s has no RolloutState; see kubectl berth status", nameOfWorkload(w))
	}
	return latest, err
}

func (d decision) promotes() bool {
	return d.action == berthv1alpha1.Promote || d.action == berthv1alpha1.PromoteFully
}

// checkRevision returns an error that lacks its subject, as the next two do.
func (d decision) checkRevision(name string) error {
	if d.revision != "" && revision.Hash(d.revision) != revision.Hash(name) {
		return fmt.Errorf("rolls out revision %s, not %s", name, d.revision)
	}
	return nil
}

func (d decision) refusal(seen *berthv1alpha1.CanaryStatus) error {
	if err := d.checkRevision(seen.Revision); err != nil {
		return err
	}
	switch stopped := seen.Phase.Stopped(); {
	case d.step != 0 && d.step != seen.Step:
		return fmt.Errorf("is at %s, not at step %d", seen.StepName(), d.step)
	case d.action == berthv1alpha1.Retry && !stopped:
		return fmt.Errorf("has not failed: it is at %s", seen.StepName())
	case d.promotes() && stopped:
		return fmt.Errorf("has stopped, in the phase %s; run kubectl berth retry first", seen.Phase)
	case d.action != berthv1alpha1.Promote:
		return nil
	case seen.PastSteps():
		return errors.New("has passed its last step")
	case seen.Phase == berthv1alpha1.CanaryHeld:
		return errors.New("is held: " + seen.Cause)
	case seen.ReachedAt == nil:
		return fmt.Errorf("has only %d of the %d pods of %s; wait for them, or pass all steps with --full",
			seen.AvailablePods, seen.WantedPods, seen.StepName())
	default:
		return nil
	}
}

// isSettled reports whether the decision has been carried out, or no longer can be.
func (d decision) isSettled(seen, now *berthv1alpha1.CanaryStatus) bool {
	if now == nil || now.Run != seen.Run || now.Step != seen.Step || !now.Phase.InSteps() {
		return true
	}
	if d.action == berthv1alpha1.Abort {
		return now.Phase == berthv1alpha1.CanaryAborted
	}
	return d.promotes() && now.Phase.Stopped()
}

func (d decision) outcome(seen, now *berthv1alpha1.CanaryStatus) (edit, error) {
	sameRevision := now != nil && now.Revision == seen.Revision
	if d.action == berthv1alpha1.Retry && sameRevision {
		return edit{outcome: "begins the steps of revision " + now.Revision + " again"}, nil
	}
	where := "revision " + seen.Revision + " at " + seen.StepName()
	switch {
	case !sameRevision, now.Run != seen.Run, now.Phase == berthv1alpha1.CanaryBypassed:
		return edit{}, errors.New("has changed meanwhile; see kubectl berth status")
	case d.action == berthv1alpha1.Abort && seen.Revision == seen.StableRevision:
		note := "configuration cannot be rolled back, so the restarted pods keep it until you edit it back"
		return edit{outcome: "aborted at " + seen.StepName(), notes: []string{note}}, nil
	case d.action == berthv1alpha1.Abort:
		note := "the template stays as it is; kubectl berth undo takes that back too"
		return edit{outcome: "aborted: " + where, notes: []string{note}}, nil
	case now.Phase.Stopped():
		return edit{}, errors.New("has failed meanwhile: " + now.Cause)
	}
	e := edit{outcome: "promoted: " + where}
	if d.action == berthv1alpha1.PromoteFully {
		e.outcome += ", to all pods"
	}
	if len(seen.Checks) > 0 && seen.Phase != berthv1alpha1.CanaryAwaitingPromotion {
		e.notes = []string{"warning: its checks had not passed that step yet"}
	}
	return e, nil
}
