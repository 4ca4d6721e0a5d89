package v1alpha1

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CanaryStatus is how far a workload has come in the steps of its RolloutPolicy.
type CanaryStatus struct {
	// The RolloutPolicy's name.
	// +optional
	Policy string `json:"policy,omitempty"`
	// What the rollout is doing, or how it ended.
	// +optional
	Phase CanaryPhase `json:"phase,omitempty"`
	// Why it has failed, is held or takes no steps.
	// +optional
	Cause string `json:"cause,omitempty"`

	// The ControllerRevision of the pods beyond the step, to which a failure returns the others.
	// +optional
	StableRevision string `json:"stableRevision,omitempty"`
	// A digest of the followed configuration, as all pods last had it.
	// +optional
	StableConfiguration string `json:"stableConfiguration,omitempty"`

	// Tells this pass through the steps from any other, also of the same revision.
	// +optional
	Run string `json:"run,omitempty"`
	// The ControllerRevision that is rolled out.
	// +optional
	Revision string `json:"revision,omitempty"`
	// A digest of the followed configuration that is rolled out.
	// +optional
	Configuration string `json:"configuration,omitempty"`
	// The policy's steps, as they were when the first pod was updated.
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	// +optional
	Steps []RolloutStep `json:"steps,omitempty"`
	// The policy's onFailure.
	// +optional
	OnFailure FailureAction `json:"onFailure,omitempty"`
	// The pods that had the revision before the run began. They keep it, whatever the step.
	// +optional
	InheritedPods int32 `json:"inheritedPods,omitempty"`

	// The step under way, from 1. The one after the last is that to all pods.
	// +optional
	Step int32 `json:"step,omitempty"`
	// When the step began.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// The replicas at that time. A percentage is of no more than these.
	// +optional
	StartReplicas int32 `json:"startReplicas,omitempty"`
	// The canary pods that the step calls for.
	// +optional
	WantedPods int32 `json:"wantedPods,omitempty"`
	// The canary pods that are available.
	// +optional
	AvailablePods int32 `json:"availablePods,omitempty"`
	// Since when the step has had its pods. Its pause runs from then.
	// +optional
	ReachedAt *metav1.Time `json:"reachedAt,omitempty"`
	// The policy's checks.
	// +listType=atomic
	// +optional
	Checks []CheckStatus `json:"checks,omitempty"`

	// Shows an edit of this record, after which the steps begin again.
	// +optional
	Checksum string `json:"checksum,omitempty"`
}

// CanaryPhase is what a rollout in steps is doing, or how it ended.
type CanaryPhase string

// The phases of a rollout that is on its way.
const (
	// CanaryUpdating waits for the step's pods.
	CanaryUpdating CanaryPhase = "Updating"
	// CanaryPausing waits for the end of the step's pause.
	CanaryPausing CanaryPhase = "Pausing"
	// CanaryChecking waits for every check to pass after that.
	CanaryChecking CanaryPhase = "Checking"
	// CanaryInconclusive waits for a check that has given no value.
	CanaryInconclusive CanaryPhase = "Inconclusive"
	// CanaryAwaitingPromotion waits for a user.
	CanaryAwaitingPromotion CanaryPhase = "AwaitingPromotion"
	// CanaryHeld waits for a policy that is missing or invalid.
	CanaryHeld CanaryPhase = "Held"
)

// The phases of one that has stopped until it is retried, or the workload changes.
const (
	// CanaryFailed has left the canary pods as they are.
	CanaryFailed CanaryPhase = "Failed"
	// CanaryRolledBack returns them to the stable revision.
	CanaryRolledBack CanaryPhase = "RolledBack"
	// CanaryAborted does so at a user's wish.
	CanaryAborted CanaryPhase = "Aborted"
)

// The phases in which no step holds a pod back.
const (
	// CanaryIdle has needed no steps.
	CanaryIdle CanaryPhase = "Idle"
	// CanaryPromoted goes to all pods unchecked, at a user's wish.
	CanaryPromoted CanaryPhase = "Promoted"
	// CanaryBypassed has had its pods replaced by a Deployment's own controller.
	CanaryBypassed CanaryPhase = "Bypassed"
	// CanaryComplete has reached all pods.
	CanaryComplete CanaryPhase = "Complete"
)

// Stopped reports whether the rollout has failed or was aborted.
func (p CanaryPhase) Stopped() bool {
	return p == CanaryFailed || p == CanaryRolledBack || p == CanaryAborted
}

// InSteps reports whether the rollout is on its way or has stopped.
func (p CanaryPhase) InSteps() bool {
	return p != "" && p != CanaryIdle && p != CanaryPromoted && p != CanaryBypassed && p != CanaryComplete
}

// PastSteps reports whether the run is on its way to all pods. One that has no steps yet is not.
func (s *CanaryStatus) PastSteps() bool { return len(s.Steps) > 0 && int(s.Step) > len(s.Steps) }

// StepName returns a text such as "step 1 of 2".
func (s *CanaryStatus) StepName() string {
	if s.PastSteps() {
		return "the step to all pods"
	}
	return fmt.Sprintf("step %d of %d", s.Step, max(len(s.Steps), 1))
}

// CheckStatus is what one check has measured in a run.
type CheckStatus struct {
	// The check's name.
	Name string `json:"name"`
	// Of the check's definition. An edit of that begins the measurements again.
	// +optional
	Digest string `json:"digest,omitempty"`
	// The last few, and all that have failed in this step; oldest first.
	// +listType=atomic
	// +optional
	Measurements []Measurement `json:"measurements,omitempty"`
}

// Latest returns the last measurement, or the zero value.
func (s CheckStatus) Latest() Measurement {
	if len(s.Measurements) == 0 {
		return Measurement{}
	}
	return s.Measurements[len(s.Measurements)-1]
}

// Measurement is one answer to a check's query.
type Measurement struct {
	// When the query was sent.
	At metav1.Time `json:"at"`
	// The step that was under way.
	Step int32 `json:"step"`
	// Passed, Failed or Inconclusive.
	Result MeasurementResult `json:"result"`
	// The value. Of several, it is the one that is furthest out of bounds, or nearest to that.
	// +optional
	Value string `json:"value,omitempty"`
	// Why it has not passed.
	// +optional
	Message string `json:"message,omitempty"`
}

// MeasurementResult is how a measurement counts.
type MeasurementResult string

const (
	// MeasurementPassed has all its values within the bounds.
	MeasurementPassed MeasurementResult = "Passed"
	// MeasurementFailed has one that is not.
	MeasurementFailed MeasurementResult = "Failed"
	// MeasurementInconclusive has no data, NaN or an error. It neither passes nor fails a step.
	MeasurementInconclusive MeasurementResult = "Inconclusive"
)

// Decision is a user's word on one step of one run. It applies to no other.
type Decision struct {
	// What to do.
	// +required
	Action DecisionAction `json:"action"`
	// status.canary.run, as the user saw it.
	// +kubebuilder:validation:MaxLength=63
	// +required
	Run string `json:"run"`
	// status.canary.step, as the user saw it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=21
	// +required
	Step int32 `json:"step"`
}

// DecisionAction is what a user has decided.
//
// +kubebuilder:validation:Enum=Promote;PromoteFully;Abort;Retry
type DecisionAction string

const (
	// Promote passes the step.
	Promote DecisionAction = "Promote"
	// PromoteFully passes all steps, and ends the checks.
	PromoteFully DecisionAction = "PromoteFully"
	// Abort returns the canary pods to the stable revision.
	Abort DecisionAction = "Abort"
	// Retry begins the steps of a stopped rollout again.
	Retry DecisionAction = "Retry"
)

// Reasons that steps give the Progressing condition, also a CloneSet's, while it is True.
const (
	// ReasonStepPaused says that a step waits for the end of its pause, or for its checks.
	ReasonStepPaused = "StepPaused"
	// ReasonChecksInconclusive says that a check has no data, gives NaN or cannot reach its server.
	ReasonChecksInconclusive = "ChecksInconclusive"
	// ReasonAwaitingPromotion says that a manual step waits for a user.
	ReasonAwaitingPromotion = "AwaitingPromotion"
)

// Reasons that steps give it while it is False. A rollback after a failed step has the reason RolledBack.
const (
	// ReasonInvalidRolloutPolicy says that the policy is missing or cannot be used.
	ReasonInvalidRolloutPolicy = "InvalidRolloutPolicy"
	// ReasonStepFailed says that a step has failed, and that its pods stay as they are.
	ReasonStepFailed = "StepFailed"
	// ReasonAborted says that a user has aborted the rollout.
	ReasonAborted = "Aborted"
	// ReasonStepsNotPossible says that a Deployment's change needs a rolling update, which takes no steps, or that
	// broken old pods keep a step's pod from restarting.
	ReasonStepsNotPossible = "StepsNotPossible"
)
