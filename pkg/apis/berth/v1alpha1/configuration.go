package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ConfigurationStatus is what Berth remembers of the ConfigMaps and Secrets that a workload follows.
type ConfigurationStatus struct {
	// Pods with a container that may have started with other content than its ConfigMaps and Secrets have now.
	// +optional
	StalePods int32 `json:"stalePods"`
	// When Berth began to follow the workload's configuration.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// What the containers use.
	// +listType=atomic
	// +optional
	Sources []ConfigurationSource `json:"sources,omitempty"`
}

// ConfigurationSource is one key of a ConfigMap or Secret, or all of them.
type ConfigurationSource struct {
	// ConfigMap or Secret.
	Kind string `json:"kind"`
	// The object's name.
	Name string `json:"name"`
	// The key, or empty for all.
	// +optional
	Key string `json:"key,omitempty"`
	// The contents that pods may run, oldest first. There are none if the source is not followed.
	// +listType=atomic
	// +optional
	Versions []ConfigurationVersion `json:"versions,omitempty"`
}

// ConfigurationVersion is the content that a source had for a time.
type ConfigurationVersion struct {
	// Tells contents apart; empty if the content is not known. A Secret's is keyed, so it tests no guess.
	// +optional
	Digest string `json:"digest,omitempty"`
	// When Berth first saw the content; unset if it is as old as any pod.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// The object was immutable, so a kubelet that has read it does not read it again.
	// +optional
	Immutable bool `json:"immutable,omitempty"`
}

// ConditionConfigurationUnavailable exists while a followed ConfigMap or Secret is missing or cannot be read.
// A CloneSet has it too.
const ConditionConfigurationUnavailable = "ConfigurationUnavailable"

// ReasonImmutableConfiguration says that an immutable object was made anew with other content, which no restart gives.
const ReasonImmutableConfiguration = "ImmutableConfiguration"
