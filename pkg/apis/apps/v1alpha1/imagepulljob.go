package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ImagePullJob pulls one image onto chosen nodes.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=TOTAL,type=integer,JSONPath=.status.desired
// +kubebuilder:printcolumn:name=ACTIVE,type=integer,JSONPath=.status.active
// +kubebuilder:printcolumn:name=SUCCEED,type=integer,JSONPath=.status.succeeded
// +kubebuilder:printcolumn:name=FAILED,type=integer,JSONPath=.status.failed
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=IMAGE,type=string,JSONPath=.spec.image
// +kubebuilder:printcolumn:name=MESSAGE,type=string,JSONPath=.status.message
type ImagePullJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to pull, and where. Only the selectors, parallelism and the TTL can be changed.
	// +required
	Spec ImagePullJobSpec `json:"spec"`
	// How far the nodes have come.
	// +optional
	Status ImagePullJobStatus `json:"status,omitzero"`
}

// ImagePullJobList is a list of ImagePullJobs.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
type ImagePullJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ImagePullJob `json:"items"`
}

// ImagePullJobSpec is the desired state of an ImagePullJob.
type ImagePullJobSpec struct {
	// The image, by tag or by digest.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image"`

	ImagePullJobTemplate `json:",inline"`

	// DecodeError is set when the stored spec does not fit these types. The other fields are then incomplete.
	DecodeError string `json:"-"`
}

// ImagePullJobTemplate is all of a job's spec but its image.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.selector) && has(self.podSelector))",message="may not be set together with selector",fieldPath=".podSelector"
// +kubebuilder:validation:XValidation:rule="!has(self.completionPolicy.activeDeadlineSeconds) || self.completionPolicy.activeDeadlineSeconds >= self.pullPolicy.timeoutSeconds",message="may not be less than pullPolicy.timeoutSeconds, which defaults to 600",fieldPath=".completionPolicy.activeDeadlineSeconds"
type ImagePullJobTemplate struct {
	// Docker config Secrets in the job's namespace.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=atomic
	// +optional
	PullSecrets []string `json:"pullSecrets,omitempty"`

	// Chooses nodes by name or by label. With neither this nor podSelector, all nodes are chosen.
	// +optional
	Selector *ImagePullJobNodeSelector `json:"selector,omitempty"`

	// Chooses the nodes that run these pods of the job's namespace.
	// +optional
	PodSelector *ImagePullJobPodSelector `json:"podSelector,omitempty"`

	// How many nodes pull at once. Unset means 1, and 0 pauses the job.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^[0-9]{1,9}$')",message="must be a whole number from 0 to 2147483647"
	// +optional
	Parallelism *intstr.IntOrString `json:"parallelism,omitempty"`

	// How long and how often a node tries.
	// +kubebuilder:default={timeoutSeconds: 600, backoffLimit: 3}
	// +optional
	PullPolicy *PullPolicy `json:"pullPolicy,omitempty"`

	// Whether and when the job ends.
	// +kubebuilder:default={type: "Always"}
	// +optional
	CompletionPolicy CompletionPolicy `json:"completionPolicy,omitzero"`

	// Passed to the container runtime with each pull. At most 32 KiB as JSON.
	// +optional
	SandboxConfig *SandboxConfig `json:"sandboxConfig,omitempty"`

	// Always asks the registry even if the node has the tag.
	// +kubebuilder:default=IfNotPresent
	// +kubebuilder:validation:Enum=Always;IfNotPresent
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
}

// ImagePullJobNodeSelector chooses nodes. An empty one chooses all.
//
// +kubebuilder:validation:XValidation:rule="!has(self.names) || !(has(self.matchLabels) || has(self.matchExpressions))",message="names may not be set together with matchLabels or matchExpressions"
// +structType=atomic
type ImagePullJobNodeSelector struct {
	// Node names. An empty list chooses none.
	// +kubebuilder:validation:MaxItems=10000
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	// +optional
	Names []string `json:"names,omitzero"`

	metav1.LabelSelector `json:",inline"`
}

// ImagePullJobPodSelector chooses pods.
type ImagePullJobPodSelector struct {
	metav1.LabelSelector `json:",inline"`
}

// PullPolicy bounds one node's attempts.
type PullPolicy struct {
	// The time for one attempt.
	// +kubebuilder:default=600
	// +kubebuilder:validation:Minimum=1
	// +optional
	TimeoutSeconds *int32 `json:"timeoutSeconds,omitempty"`

	// Retries after the first attempt.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=0
	// +optional
	BackoffLimit *int32 `json:"backoffLimit,omitempty"`
}

// CompletionPolicyType says whether a job ends.
//
// +kubebuilder:validation:Enum=Always;Never
type CompletionPolicyType string

const (
	// Always ends the job when every node has succeeded or failed.
	Always CompletionPolicyType = "Always"
	// Never keeps the image on the chosen nodes, present and future.
	Never CompletionPolicyType = "Never"
)

// CompletionPolicy says whether and when a job ends.
//
// +kubebuilder:validation:XValidation:rule="self.type == 'Always' || !(has(self.activeDeadlineSeconds) || has(self.ttlSecondsAfterFinished))",message="activeDeadlineSeconds and ttlSecondsAfterFinished need type Always"
type CompletionPolicy struct {
	// Always or Never.
	// +kubebuilder:default=Always
	// +optional
	Type CompletionPolicyType `json:"type,omitempty"`

	// After this long, the nodes that have not finished count as failed.
	// +kubebuilder:validation:Minimum=1
	// +optional
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds,omitempty"`

	// The job is deleted this long after it ends.
	// +kubebuilder:validation:Minimum=0
	// +optional
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
}

// SandboxConfig is passed to the container runtime with a pull.
type SandboxConfig struct {
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ImagePullJobStatus is the observed state of an ImagePullJob.
type ImagePullJobStatus struct {
	JobProgress `json:",inline"`

	// The number of chosen nodes.
	Desired int32 `json:"desired"`
	// Nodes that hold one of the parallelism slots.
	// +optional
	Active int32 `json:"active"`
	// Nodes that have the image.
	// +optional
	Succeeded int32 `json:"succeeded"`
	// Nodes that gave up.
	// +optional
	Failed int32 `json:"failed"`

	// The progress, and what the job waits for.
	// +optional
	Message string `json:"message,omitempty"`
	// The first 1000 failed nodes, by name.
	// +listType=atomic
	// +optional
	FailedNodes []string `json:"failedNodes,omitempty"`
	// Why the first 10 of them failed.
	// +listType=atomic
	// +optional
	Errors []NodeError `json:"errors,omitempty"`
	// What the nodes that have the image hold, the commonest 10 first. A tag that has moved can give several.
	// +listType=atomic
	// +optional
	Digests []DigestCount `json:"digests,omitempty"`
}

// DigestCount is how many nodes hold one content of an image.
type DigestCount struct {
	// The digest by which the registry serves it.
	Digest string `json:"digest"`
	// The number of nodes.
	Nodes int32 `json:"nodes"`
}

// JobProgress is what both kinds of job report of their life.
type JobProgress struct {
	// The generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// When the controller first saw the job.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`
	// When the job ended, well or badly.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
	// Complete and Failed, of which exactly one is True at the end, and InvalidAnnotation.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The conditions of both kinds of job.
const (
	// JobComplete is True once the job has ended with no failure.
	JobComplete = "Complete"
	// JobFailed is True once the job has ended with any failure.
	JobFailed = "Failed"
	// JobInvalidAnnotation exists while one of the job's annotations has a bad value.
	JobInvalidAnnotation = "InvalidAnnotation"
)

// Reasons of a job's conditions. InvalidSpec is one too.
const (
	ReasonRunning          = "Running"
	ReasonPulled           = "Pulled"
	ReasonNoMatchingNodes  = "NoMatchingNodes"
	ReasonPullFailed       = "PullFailed"
	ReasonDeadlineExceeded = "DeadlineExceeded"
)

// NodeError is why one node failed.
type NodeError struct {
	// The node's name.
	Node string `json:"node"`
	// The kind of failure.
	// +optional
	Reason PullFailureReason `json:"reason,omitempty"`
	// The last error.
	// +optional
	Message string `json:"message,omitempty"`
}
