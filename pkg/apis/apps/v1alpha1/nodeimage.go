package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeImage holds the pulls that one node is asked for, and its daemon's answers. It has the node's name.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=DESIRED,type=integer,JSONPath=.status.desired
// +kubebuilder:printcolumn:name=PULLING,type=integer,JSONPath=.status.pulling
// +kubebuilder:printcolumn:name=SUCCEED,type=integer,JSONPath=.status.succeeded
// +kubebuilder:printcolumn:name=FAILED,type=integer,JSONPath=.status.failed
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=CAN_PULL,type=boolean,priority=1,JSONPath=.status.daemon.canPull
// +kubebuilder:printcolumn:name=DAEMON,type=string,priority=1,JSONPath=.status.daemon.message
type NodeImage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The pulls.
	// +optional
	Spec NodeImageSpec `json:"spec"`
	// The daemon's answers.
	// +optional
	Status NodeImageStatus `json:"status,omitzero"`
}

// NodeImageList is a list of NodeImages.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
type NodeImageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeImage `json:"items"`
}

// NodeImageSpec is the pulls that a node is asked for.
type NodeImageSpec struct {
	// The pulls, by image name without a tag.
	// +kubebuilder:validation:MaxProperties=256
	// +kubebuilder:validation:XValidation:rule="!('' in self)",message="an image name must not be empty"
	// +optional
	Images map[string]ImageSpec `json:"images,omitempty"`

	// DecodeError is set when the stored spec does not fit these types. Images is then incomplete.
	DecodeError string `json:"-"`
}

// ImageSpec is the pulls of one image name.
type ImageSpec struct {
	// Secrets in the daemon's namespace. One that a tag lists serves only that tag.
	// +listType=atomic
	// +optional
	PullSecrets []ReferenceObject `json:"pullSecrets,omitempty"`

	// One pull for each tag or digest.
	// +kubebuilder:validation:MaxItems=1024
	// +listType=map
	// +listMapKey=tag
	Tags []ImageTagSpec `json:"tags"`

	// Passed to the runtime for the tags that have no claims.
	// +optional
	SandboxConfig *SandboxConfig `json:"sandboxConfig,omitempty"`
}

// ReferenceObject names a Secret.
type ReferenceObject struct {
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// +optional
	Name string `json:"name,omitempty"`
	// "batch" for a copy that jobs share.
	// +optional
	Mode string `json:"mode,omitempty"`
}

// ImageTagSpec is one pull.
type ImageTagSpec struct {
	// A tag, or a digest such as sha256:….
	// +kubebuilder:validation:MinLength=1
	Tag string `json:"tag"`

	// When this version was asked for. The controller fills it in.
	// +optional
	CreatedAt *metav1.Time `json:"createdAt,omitempty"`

	// How long the node tries, and how long the entry stays.
	// +required
	PullPolicy *ImageTagPullPolicy `json:"pullPolicy,omitempty"`

	// The entry goes with the last of the ImagePullJobs listed here.
	// +listType=atomic
	// +optional
	OwnerReferences []corev1.ObjectReference `json:"ownerReferences,omitempty"`

	// A change starts a new pull.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Version int64 `json:"version,omitempty"`

	// Anything but IfNotPresent asks the registry even if the node has the tag.
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// The Secrets of the job that this version pulls for.
	// +listType=atomic
	// +optional
	PullSecrets []ReferenceObject `json:"pullSecrets,omitempty"`

	// The sandbox config of the job that this version pulls for.
	// +optional
	SandboxConfig *SandboxConfig `json:"sandboxConfig,omitempty"`

	// How each owner stands to the pull. An owner without a claim shares the current version's result.
	// +listType=atomic
	// +optional
	Claims []PullClaim `json:"claims,omitempty"`
}

// ImageTagPullPolicy bounds a pull and its entry.
type ImageTagPullPolicy struct {
	PullPolicy `json:",inline"`

	// The entry is removed this long after its pull ends.
	// +kubebuilder:validation:Minimum=0
	// +required
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`

	// The time for all attempts together.
	// +optional
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds,omitempty"`
}

// PullClaim lets jobs with different timeouts and credentials share one entry.
type PullClaim struct {
	// The owner's UID.
	UID types.UID `json:"uid"`
	// When the owner asked.
	Since metav1.Time `json:"since"`
	// The running pull is another job's. This owner takes its success, but gets its own pull after a failure.
	// +optional
	Waiting bool `json:"waiting,omitempty"`
	// The waiting owner gets its own pull even after a success, because the tag may have moved.
	// +optional
	NeedsOwnPull bool `json:"needsOwnPull,omitempty"`
	// How often the owner has asked again.
	// +optional
	Renewals int32 `json:"renewals,omitempty"`
	// The owner's result, kept when a later version began for another owner.
	// +optional
	Result *PullResult `json:"result,omitempty"`
	// The failure that the owner is now retrying.
	// +optional
	LastFailure *PullResult `json:"lastFailure,omitempty"`
}

// ImagePullPhase is how far a pull has come.
type ImagePullPhase string

// The phases of a pull.
const (
	ImagePhaseWaiting   ImagePullPhase = "Waiting"
	ImagePhasePulling   ImagePullPhase = "Pulling"
	ImagePhaseSucceeded ImagePullPhase = "Succeeded"
	ImagePhaseFailed    ImagePullPhase = "Failed"
)

// PullFailureReason is the kind of a failure.
type PullFailureReason string

const (
	// PullNotFound means that the registry says the image does not exist.
	PullNotFound PullFailureReason = "NotFound"
	// PullDenied means that the registry refused the credentials, or their absence.
	PullDenied PullFailureReason = "Denied"
	// PullThrottled means that the registry answered 429 Too Many Requests.
	PullThrottled PullFailureReason = "Throttled"
	// PullTimedOut means that a timeout or a deadline passed.
	PullTimedOut PullFailureReason = "TimedOut"
	// PullNodeUnavailable means that the node or its daemon did not take the pull.
	PullNodeUnavailable PullFailureReason = "NodeUnavailable"
	// PullError is any other failure.
	PullError PullFailureReason = "Error"
)

// PullResult is a pull's phase and, once it has ended, how.
type PullResult struct {
	// Waiting, Pulling, Succeeded or Failed.
	Phase ImagePullPhase `json:"phase"`
	// The kind of failure. A pull that has not ended has one only while it is Throttled.
	// +optional
	Reason PullFailureReason `json:"reason,omitempty"`
	// The reason is NotFound, but nothing showed that the registry would reveal the image to these credentials.
	// +optional
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// The last error.
	// +optional
	Message string `json:"message,omitempty"`
	// When the pull ended.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
}

// NodeImageStatus is a daemon's answers.
type NodeImageStatus struct {
	// The number of tags in the spec.
	Desired int32 `json:"desired"`
	// +optional
	Waiting int32 `json:"waiting"`
	// +optional
	Pulling int32 `json:"pulling"`
	// +optional
	Succeeded int32 `json:"succeeded"`
	// +optional
	Failed int32 `json:"failed"`

	// The pulls, by image name.
	// +mapType=atomic
	// +optional
	ImageStatuses map[string]ImageStatus `json:"imageStatuses,omitempty"`

	// Absent until a daemon has run on the node.
	// +optional
	Daemon *DaemonStatus `json:"daemon,omitempty"`

	// The IDs of containers that have exited to make way for a new image, which the kubelet has yet to report.
	// They stay until there are others.
	// +listType=atomic
	// +optional
	ExitedContainers []string `json:"exitedContainers,omitempty"`
}

// DaemonStatus is what a daemon says of itself. It is no heartbeat.
type DaemonStatus struct {
	// Whether the container runtime answers.
	CanPull bool `json:"canPull"`
	// Whether the daemon restarts containers for in-place updates.
	// +optional
	RestartsContainers bool `json:"restartsContainers,omitempty"`
	// The runtime's name and version, or why it cannot be used.
	// +optional
	Message string `json:"message,omitempty"`
	// When canPull last changed.
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`
	// When the daemon last wrote this status: at least every 13 hours.
	LastReportTime metav1.Time `json:"lastReportTime"`
}

// ImageStatus is the answers for one image name.
type ImageStatus struct {
	// Sorted by tag.
	// +listType=atomic
	Tags []ImageTagStatus `json:"tags"`
}

// ImageTagStatus is the answer for one pull.
type ImageTagStatus struct {
	// The tag or digest.
	Tag string `json:"tag"`
	// The spec's version that this answers.
	// +optional
	Version int64 `json:"version,omitempty"`

	PullResult `json:",inline"`

	// 100 after a success; runtimes report nothing in between.
	// +optional
	Progress int32 `json:"progress,omitempty"`
	// When the pull stopped waiting.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`
	// The image name and the digest, which together can be pulled. An image that came from no registry has the
	// runtime's ID in the digest's place.
	// +optional
	ImageID string `json:"imageID,omitempty"`
	// The digest by which the registry serves what the node holds under this tag.
	// +optional
	Digest string `json:"digest,omitempty"`
	// The image was pulled, and has since been removed from the node.
	// +optional
	Missing bool `json:"missing,omitempty"`
	// The image is missing, and the node's disk is too full to pull it again.
	// +optional
	DiskFull bool `json:"diskFull,omitempty"`
}
