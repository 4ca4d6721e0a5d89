package v1alpha1

import (
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
)

// RolloutState shows the rollout of a Deployment, StatefulSet or DaemonSet that has opted in, or of a CloneSet that
// names a RolloutPolicy. Berth makes it, and the workload owns it.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="!has(self.spec.decision) || (has(oldSelf.spec.decision) && self.spec.decision == oldSelf.spec.decision) || (self.spec.decision.run == self.?status.canary.run.orValue('none') && self.spec.decision.step == self.?status.canary.step.orValue(0))",message="the decision is not about the run and the step that are under way"
// +kubebuilder:printcolumn:name=DESIRED,type=integer,JSONPath=.status.desiredReplicas
// +kubebuilder:printcolumn:name=UPDATED,type=integer,JSONPath=.status.updatedReplicas
// +kubebuilder:printcolumn:name=AVAILABLE,type=integer,JSONPath=.status.availableReplicas
// +kubebuilder:printcolumn:name=STEP,type=integer,JSONPath=.status.canary.step
// +kubebuilder:printcolumn:name=CANARY,type=string,JSONPath=.status.canary.phase
// +kubebuilder:printcolumn:name=REASON,type=string,JSONPath=`.status.conditions[?(@.type=="Progressing")].reason`
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=MESSAGE,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Progressing")].message`
type RolloutState struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which workload this is about, and what a user has decided.
	// +required
	Spec RolloutStateSpec `json:"spec"`
	// How far its rollout has come.
	// +optional
	Status RolloutStateStatus `json:"status,omitzero"`
}

// RolloutStateList is a list of RolloutStates.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
type RolloutStateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RolloutState `json:"items"`
}

// RolloutStateSpec names a workload, and holds a user's decision.
type RolloutStateSpec struct {
	// The workload, in the same namespace.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the workload cannot be changed"
	// +required
	Workload WorkloadReference `json:"workload"`
	// The latest word of kubectl berth promote, abort or retry.
	// +optional
	Decision *Decision `json:"decision,omitempty"`
}

// UnmarshalJSON leaves the spec empty if it cannot be decoded, since a failure would stop an informer for every
// RolloutState. The controller goes by the state's name and owner.
func (s *RolloutStateSpec) UnmarshalJSON(data []byte) error {
	type plain RolloutStateSpec
	if decodes := utiljson.Unmarshal(data, (*plain)(s)) == nil; !decodes {
		*s = RolloutStateSpec{}
	}
	return nil
}

// WorkloadReference names a workload.
type WorkloadReference struct {
	// The workload's kind.
	// +kubebuilder:validation:Enum=CloneSet;Deployment;StatefulSet;DaemonSet
	Kind string `json:"kind"`
	// The workload's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// StateName returns the name of the workload's RolloutState, such as deployment-web. A name that would be too long
// is cut, and ends in a hash.
func (w WorkloadReference) StateName() string {
	name := strings.ToLower(w.Kind) + "-" + w.Name
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", digest[:8])
	return strings.TrimRight(name[:validation.DNS1123SubdomainMaxLength-len(suffix)], ".-") + suffix
}
