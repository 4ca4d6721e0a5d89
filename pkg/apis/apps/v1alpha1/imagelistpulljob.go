package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ImageListPullJob runs one ImagePullJob for each of several images.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=TOTAL,type=integer,JSONPath=.status.desired
// +kubebuilder:printcolumn:name=SUCCEEDED,type=integer,JSONPath=.status.succeeded
// +kubebuilder:printcolumn:name=COMPLETED,type=integer,JSONPath=.status.completed
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=IMAGES,type=string,JSONPath=.spec.images
type ImageListPullJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to pull, and where. Parallelism and the deadline apply to each image.
	// +required
	Spec ImageListPullJobSpec `json:"spec"`
	// How far the images have come.
	// +optional
	Status ImageListPullJobStatus `json:"status,omitzero"`
}

// ImageListPullJobList is a list of ImageListPullJobs.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
type ImageListPullJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ImageListPullJob `json:"items"`
}

// ImageListPullJobSpec is the desired state of an ImageListPullJob.
type ImageListPullJobSpec struct {
	// The images, by tag or by digest.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=255
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=set
	Images []string `json:"images"`

	ImagePullJobTemplate `json:",inline"`

	// DecodeError is set when the stored spec does not fit these types. The other fields are then incomplete.
	DecodeError string `json:"-"`
}

// ImageListPullJobStatus is the observed state of an ImageListPullJob.
type ImageListPullJobStatus struct {
	JobProgress `json:",inline"`

	// The number of images.
	Desired int32 `json:"desired"`
	// Images that some node is pulling.
	// +optional
	Active int32 `json:"active"`
	// Images on which every node has succeeded or failed.
	// +optional
	Completed int32 `json:"completed"`
	// Images that some node was chosen for, and on which every node has succeeded.
	// +optional
	Succeeded int32 `json:"succeeded"`

	// The images that failed on any node.
	// +listType=atomic
	// +optional
	FailedImageStatuses []FailedImageStatus `json:"failedImageStatuses,omitempty"`

	// The images that some node has, among those whose jobs never end.
	// +listType=atomic
	// +optional
	PulledImages []string `json:"pulledImages,omitempty"`

	// The images for which no node matched. They count as completed, and not as succeeded.
	// +listType=atomic
	// +optional
	UnmatchedImages []string `json:"unmatchedImages,omitempty"`

	// The images whose jobs have ended, and so are not run again once they are deleted.
	// +listType=atomic
	// +optional
	FinishedImages []string `json:"finishedImages,omitempty"`
	// A digest of the spec, less its images, under which they ended.
	// +optional
	TemplateHash string `json:"templateHash,omitempty"`
}

// FailedImageStatus is an image that failed on some node.
type FailedImageStatus struct {
	// The name of the image's job.
	// +optional
	ImagePullJob string `json:"imagePullJob,omitempty"`
	// The image.
	// +optional
	Name string `json:"name,omitempty"`
	// What went wrong.
	// +optional
	Message string `json:"message,omitempty"`
}
