package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// RolloutStateStatus is the state of a workload's rollout. Terminating and finished pods are not counted.
type RolloutStateStatus struct {
	// The workload's generation that this status describes.
	// +optional
	WorkloadGeneration int64 `json:"workloadGeneration,omitempty"`

	// The number of pods that the workload should have.
	// +optional
	DesiredReplicas int32 `json:"desiredReplicas"`
	// The number of pods.
	// +optional
	Replicas int32 `json:"replicas"`
	// Pods that serve.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`
	// Pods that have been ready for minReadySeconds.
	// +optional
	AvailableReplicas int32 `json:"availableReplicas"`
	// Pods on the update revision.
	// +optional
	UpdatedReplicas int32 `json:"updatedReplicas"`
	// Available pods on the update revision.
	// +optional
	UpdatedAvailableReplicas int32 `json:"updatedAvailableReplicas"`

	// The ControllerRevision of the workload's template.
	// +optional
	UpdateRevision string `json:"updateRevision,omitempty"`
	// The last revision on which all pods were available.
	// +optional
	LastAvailableRevision string `json:"lastAvailableRevision,omitempty"`
	// The update revision, while it is given up by an automatic rollback.
	// +optional
	RolledBackRevision string `json:"rolledBackRevision,omitempty"`
	// When the rollout under way began or last advanced.
	// +optional
	LastProgressTime *metav1.Time `json:"lastProgressTime,omitempty"`
	// Why a Deployment's update revision is, or was, left to an ordinary rolling update.
	// +optional
	NotInPlace string `json:"notInPlace,omitempty"`
	// Set while the workload follows its configuration.
	// +optional
	Configuration *ConfigurationStatus `json:"configuration,omitempty"`
	// Set while the workload names a RolloutPolicy.
	// +optional
	Canary *CanaryStatus `json:"canary,omitempty"`

	// Progressing always exists; the others only while they are true.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// UnmarshalJSON leaves the status empty if it cannot be decoded, since a failure would stop an informer for every
// RolloutState. The controller then writes it again.
func (s *RolloutStateStatus) UnmarshalJSON(data []byte) error {
	type plain RolloutStateStatus
	if decodes := utiljson.Unmarshal(data, (*plain)(s)) == nil; !decodes {
		*s = RolloutStateStatus{}
	}
	return nil
}

// The types of a RolloutState's conditions.
const (
	// ConditionProgressing is False while something stops the workload from reaching its spec.
	ConditionProgressing = "Progressing"
	// ConditionReconciling exists while the workload is on its way to its spec.
	ConditionReconciling = "Reconciling"
	// ConditionStalled exists while Progressing is False, and repeats its reason.
	ConditionStalled = "Stalled"
	// ConditionInvalidAnnotation exists while an option has a bad value.
	ConditionInvalidAnnotation = "InvalidAnnotation"
	// ConditionNoAdmissionPolicy exists while Berth can do less because its admission policies are not in force.
	ConditionNoAdmissionPolicy = "NoAdmissionPolicy"
)

// Reasons of the Progressing condition while it is True.
const (
	// ReasonComplete says that all pods run the template and are available.
	ReasonComplete = "Complete"
	// ReasonUpdating says that Berth updates the pods, or waits for them.
	ReasonUpdating = "Updating"
	// ReasonPaused says that a user has paused the rollout.
	ReasonPaused = "Paused"
	// ReasonRollingUpdate says that a Deployment's own controller replaces the pods.
	ReasonRollingUpdate = "RollingUpdate"
)

// Reasons of the Progressing condition while it is False. It also has those of a CloneSet's, such as ImageNotFound.
const (
	// ReasonInvalidStrategy says that a StatefulSet or DaemonSet lacks updateStrategy.type OnDelete.
	ReasonInvalidStrategy = "InvalidStrategy"
	// ReasonInvalidBudget says that the budget is zero, or that it or the grace period has a bad value.
	ReasonInvalidBudget = "InvalidBudget"
)
