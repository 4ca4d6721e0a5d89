package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// CloneSetStatus is the observed state of a CloneSet. Terminating and finished pods are not counted.
type CloneSetStatus struct {
	// The generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// The number of pods.
	Replicas int32 `json:"replicas"`
	// Pods that are ready and not being updated.
	ReadyReplicas int32 `json:"readyReplicas"`
	// Pods that have been ready for minReadySeconds.
	AvailableReplicas int32 `json:"availableReplicas"`

	// Pods on the update revision.
	UpdatedReplicas int32 `json:"updatedReplicas"`
	// Ready pods on the update revision.
	UpdatedReadyReplicas int32 `json:"updatedReadyReplicas"`
	// Available pods on the update revision.
	// +optional
	UpdatedAvailableReplicas int32 `json:"updatedAvailableReplicas"`
	// The number of pods that the partition lets onto the update revision.
	// +optional
	ExpectedUpdatedReplicas int32 `json:"expectedUpdatedReplicas"`

	// The ControllerRevision of the template.
	// +optional
	UpdateRevision string `json:"updateRevision,omitempty"`
	// The last revision on which all pods were ready or, once no pod runs that, one that pods do run.
	// +optional
	CurrentRevision string `json:"currentRevision,omitempty"`
	// The last revision on which all pods were available.
	// +optional
	LastAvailableRevision string `json:"lastAvailableRevision,omitempty"`
	// The update revision, while it is given up by an automatic rollback.
	// +optional
	RolledBackRevision string `json:"rolledBackRevision,omitempty"`
	// When the rollout or scaling under way began or last advanced.
	// +optional
	LastProgressTime *metav1.Time `json:"lastProgressTime,omitempty"`
	// How often a new revision's name was already taken.
	// +optional
	CollisionCount *int32 `json:"collisionCount,omitempty"`
	// Set while the set follows its configuration.
	// +optional
	Configuration *berthv1alpha1.ConfigurationStatus `json:"configuration,omitempty"`

	// Available and Progressing always exist; the others only while they are true.
	// +listType=atomic
	// +optional
	Conditions []CloneSetCondition `json:"conditions,omitempty"`

	// The selector as a string, for the scale subresource.
	// +optional
	LabelSelector string `json:"labelSelector,omitempty"`
}

// CloneSetConditionType names a CloneSet condition.
type CloneSetConditionType string

const (
	// CloneSetConditionAvailable is True while at most maxUnavailable pods are missing, and at least one serves.
	CloneSetConditionAvailable CloneSetConditionType = "Available"
	// CloneSetConditionProgressing is False while something stops the set from reaching its spec.
	CloneSetConditionProgressing CloneSetConditionType = "Progressing"
	// CloneSetConditionReconciling exists while the set is on its way to its spec. Helm and Flux wait on it.
	CloneSetConditionReconciling CloneSetConditionType = "Reconciling"
	// CloneSetConditionStalled exists while Progressing is False, and repeats its reason for Helm and Flux.
	CloneSetConditionStalled CloneSetConditionType = "Stalled"
	// CloneSetConditionFailedScale exists while pods cannot be created or deleted.
	CloneSetConditionFailedScale CloneSetConditionType = "FailedScale"
	// CloneSetConditionFailedUpdate exists while pods cannot be updated.
	CloneSetConditionFailedUpdate CloneSetConditionType = "FailedUpdate"
	// CloneSetConditionInvalidAnnotation exists while an option has a bad value, and so takes its default.
	CloneSetConditionInvalidAnnotation CloneSetConditionType = "InvalidAnnotation"
)

// Reasons of the Available condition.
const (
	ReasonMinimumReplicasAvailable   = "MinimumReplicasAvailable"
	ReasonMinimumReplicasUnavailable = "MinimumReplicasUnavailable"
)

// Reasons of the Progressing condition while it is True.
const (
	ReasonCloneSetAvailable          = "CloneSetAvailable"
	ReasonCloneSetPaused             = "CloneSetPaused"
	ReasonProgressPartitionAvailable = "ProgressPartitionAvailable"
	ReasonWaitingForPodDeletion      = "WaitingForPodDeletion"
	ReasonRevertHeldByPartition      = "RevertHeldByPartition"
	ReasonCloneSetUpdated            = "CloneSetUpdated"
)

// Reasons of the Progressing condition while it is False, and of the failure conditions.
const (
	ReasonInvalidSpec              = "InvalidSpec"
	ReasonInPlaceUpdateNotPossible = "InPlaceUpdateNotPossible"
	ReasonImageNotFound            = "ImageNotFound"
	ReasonProgressDeadlineExceeded = "ProgressDeadlineExceeded"
	ReasonRolledBack               = "RolledBack"
	ReasonFailedUpdate             = "FailedUpdate"
	ReasonPodStalled               = "PodStalled"
	ReasonPodEdited                = "PodEdited"
	ReasonScaleUpLimited           = "ScaleUpLimited"
	ReasonFailedCreate             = "FailedCreate"
	ReasonFailedDelete             = "FailedDelete"
	ReasonFailedUpdatePodInPlace   = "FailedUpdatePodInPlace"
	ReasonFailedUpdatePodReCreate  = "FailedUpdatePodReCreate"
)

// CloneSetCondition is one aspect of a CloneSet's state.
type CloneSetCondition struct {
	// The aspect.
	Type CloneSetConditionType `json:"type"`
	// True or False.
	Status corev1.ConditionStatus `json:"status"`
	// The generation that this condition describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// When the status or the reason last changed.
	// +optional
	LastUpdateTime metav1.Time `json:"lastUpdateTime,omitzero"`
	// When the status last changed.
	// +optional
	LastTransitionTime metav1.Time `json:"lastTransitionTime,omitzero"`
	// The cause, for programs.
	// +optional
	Reason string `json:"reason,omitempty"`
	// The cause, for people.
	// +optional
	Message string `json:"message,omitempty"`
}

// Condition returns the condition of the given type, or nil.
func (s *CloneSetStatus) Condition(conditionType CloneSetConditionType) *CloneSetCondition {
	for i := range s.Conditions {
		if s.Conditions[i].Type == conditionType {
			return &s.Conditions[i]
		}
	}
	return nil
}
