package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// RolloutPolicy has the canary steps of the workloads in its namespace that name it in berth.dev/rollout-policy.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=STEPS,type=string,JSONPath=.spec.steps
// +kubebuilder:printcolumn:name=ON-FAILURE,type=string,JSONPath=.spec.onFailure
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
type RolloutPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The steps, and what judges them.
	// +required
	Spec RolloutPolicySpec `json:"spec"`
}

// RolloutPolicyList is a list of RolloutPolicies.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
type RolloutPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RolloutPolicy `json:"items"`
}

// RolloutPolicySpec is the steps, and what judges them.
type RolloutPolicySpec struct {
	// After the last step, all pods are updated. A rollout keeps the steps that it began with.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	// +required
	Steps []RolloutStep `json:"steps"`
	// These must pass at each step, beside the check that updated pods stay ready and do not restart.
	// +kubebuilder:validation:MaxItems=10
	// +listType=map
	// +listMapKey=name
	// +optional
	Checks []Check `json:"checks,omitempty"`
	// What a failed step leads to. A rollout of configuration always pauses.
	// +kubebuilder:default=Rollback
	// +optional
	OnFailure FailureAction `json:"onFailure,omitempty"`

	// DecodeError says why the stored spec could not be decoded. The other fields are then empty.
	DecodeError string `json:"-"`
}

// UnmarshalJSON never fails, since that would stop an informer for every RolloutPolicy. See DecodeError.
func (s *RolloutPolicySpec) UnmarshalJSON(data []byte) error {
	type plain RolloutPolicySpec
	if problem := utiljson.Unmarshal(data, (*plain)(s)); problem != nil {
		*s = RolloutPolicySpec{DecodeError: problem.Error()}
	}
	return nil
}

// RolloutStep is one stop on the way to all pods.
type RolloutStep struct {
	// How many pods are updated: a count, or a percentage of the replicas that there are when the step begins.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^([0-9]|[1-9][0-9]|100)%$`
	// +kubebuilder:validation:XValidation:rule="type(self) == string || (self >= 0 && self <= 150000)",message="must be a count from 0 to 150000, or a percentage"
	// +required
	Pods intstr.IntOrString `json:"pods"`
	// How long those pods must be available before the next step, such as 90s, 5m or 1h30m.
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[hms]){1,3}$`
	// +optional
	Pause string `json:"pause,omitempty"`
	// Wait for kubectl berth promote.
	// +optional
	Manual bool `json:"manual,omitempty"`
}

// FailureAction is what a failed step leads to.
//
// +kubebuilder:validation:Enum=Rollback;Pause
type FailureAction string

const (
	// RollbackOnFailure returns the updated pods to the stable revision.
	RollbackOnFailure FailureAction = "Rollback"
	// PauseOnFailure leaves them as they are.
	PauseOnFailure FailureAction = "Pause"
)

// Check is a measurement that is repeated while a rollout has canary pods.
type Check struct {
	// Names the check in statuses and events.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +required
	Name string `json:"name"`
	// What to ask the Prometheus that the operator has given Berth.
	// +required
	Prometheus PrometheusCheck `json:"prometheus"`
}

// PrometheusCheck is an instant query whose values must all lie within bounds.
//
// +kubebuilder:validation:XValidation:rule="has(self.min) || has(self.max)",message="needs min, max or both"
type PrometheusCheck struct {
	// PromQL, in which ${namespace}, ${workload}, ${canaryPods}, ${stablePods} and ${elapsed} are replaced.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +required
	Query string `json:"query"`
	// The least value that passes, as a decimal number in quotes.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]{1,2})?$`
	// +optional
	Min string `json:"min,omitempty"`
	// The greatest value that passes, as a decimal number in quotes.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]{1,2})?$`
	// +optional
	Max string `json:"max,omitempty"`
	// The time between measurements, and for which a pod is ready before it is measured.
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[hms]){1,3}$`
	// +optional
	Interval string `json:"interval,omitempty"`
	// How many measurements may fail in one step. One more fails the step.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10
	// +optional
	FailureLimit int32 `json:"failureLimit,omitempty"`
}
