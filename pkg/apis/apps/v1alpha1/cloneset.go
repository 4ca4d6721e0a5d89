package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// CloneSet keeps a number of identical pods running and can update them in place.
//
// +genclient
// +genclient:method=GetScale,verb=get,subresource=scale,result=k8s.io/api/autoscaling/v1.Scale
// +genclient:method=UpdateScale,verb=update,subresource=scale,input=k8s.io/api/autoscaling/v1.Scale,result=k8s.io/api/autoscaling/v1.Scale
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=clone,categories=all
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.labelSelector
// +kubebuilder:printcolumn:name=DESIRED,type=integer,JSONPath=.spec.replicas
// +kubebuilder:printcolumn:name=UPDATED,type=integer,JSONPath=.status.updatedReplicas
// +kubebuilder:printcolumn:name=UPDATED_READY,type=integer,JSONPath=.status.updatedReadyReplicas
// +kubebuilder:printcolumn:name=UPDATED_AVAILABLE,type=integer,JSONPath=.status.updatedAvailableReplicas
// +kubebuilder:printcolumn:name=READY,type=integer,JSONPath=.status.readyReplicas
// +kubebuilder:printcolumn:name=TOTAL,type=integer,JSONPath=.status.replicas
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=REASON,type=string,JSONPath=`.status.conditions[?(@.type=="Progressing")].reason`
// +kubebuilder:printcolumn:name=CONTAINERS,type=string,priority=1,JSONPath=`.spec.template.spec.containers[*].name`
// +kubebuilder:printcolumn:name=IMAGES,type=string,priority=1,JSONPath=`.spec.template.spec.containers[*].image`
// +kubebuilder:printcolumn:name=SELECTOR,type=string,priority=1,JSONPath=.status.labelSelector
type CloneSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The pods that should run, and how to get there.
	// +required
	Spec CloneSetSpec `json:"spec"`
	// The pods that do run, and what holds them back. It has a default because Helm and Flux take an
	// object with no status for ready.
	// +kubebuilder:default={observedGeneration: 0, replicas: 0, readyReplicas: 0, availableReplicas: 0, updatedReplicas: 0, updatedReadyReplicas: 0, conditions: {{type: "Reconciling", status: "True", reason: "NotObserved", message: "the controller has not seen this CloneSet yet"}}}
	// +optional
	Status CloneSetStatus `json:"status,omitzero"`
}

// CloneSetList is a list of CloneSets.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
type CloneSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []CloneSet `json:"items"`
}

// CloneSetSpec is the desired state of a CloneSet.
//
// +kubebuilder:validation:XValidation:rule="!has(self.progressDeadlineSeconds) || self.progressDeadlineSeconds == 2147483647 || self.progressDeadlineSeconds > (has(self.minReadySeconds) ? self.minReadySeconds : 0)",message="must be greater than minReadySeconds",fieldPath=".progressDeadlineSeconds"
// +kubebuilder:validation:XValidation:rule="self.replicas == 0 || !(string(self.updateStrategy.maxUnavailable).matches('^0+%?$') && string(self.updateStrategy.maxSurge).matches('^0+%?$'))",message="maxUnavailable and maxSurge may not both be 0",fieldPath=".updateStrategy.maxUnavailable"
type CloneSetSpec struct {
	// The number of pods to run, up to the 150,000 that a Kubernetes cluster holds.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=150000
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`

	// Selects the set's pods. It must match the template's labels and cannot be changed.
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="selector must not be empty"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="selector is immutable"
	Selector *metav1.LabelSelector `json:"selector"`

	// Describes the pods. A container without an imagePullPolicy gets Always.
	Template corev1.PodTemplateSpec `json:"template"`

	// Claims of which every pod gets its own copy.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates,omitempty"`

	// How pods are added and removed.
	// +kubebuilder:default={}
	// +optional
	ScaleStrategy CloneSetScaleStrategy `json:"scaleStrategy,omitzero"`

	// How pods move to a new template.
	// +kubebuilder:default={type: "ReCreate", partition: 0, maxUnavailable: "20%", maxSurge: 0}
	// +optional
	UpdateStrategy CloneSetUpdateStrategy `json:"updateStrategy,omitzero"`

	// How many revisions to keep besides those in use.
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=0
	// +optional
	RevisionHistoryLimit *int32 `json:"revisionHistoryLimit,omitempty"`

	// How long a pod must be ready before it counts as available.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`

	// How long the set may go without progress before it reports a failure: ten minutes if unset, and
	// no limit if 2147483647.
	// +kubebuilder:validation:Minimum=0
	// +optional
	ProgressDeadlineSeconds *int32 `json:"progressDeadlineSeconds,omitempty"`

	// Hooks by which other controllers hold a pod before it serves, is updated or is deleted.
	// +optional
	Lifecycle *Lifecycle `json:"lifecycle,omitempty"`

	// DecodeError is set, and Template is empty, when the stored spec does not fit these types.
	DecodeError string `json:"-"`
}

// CloneSetScaleStrategy governs adding and removing pods.
type CloneSetScaleStrategy struct {
	// Pods to delete. They are replaced unless replicas drops too. Names are removed once their pods are gone.
	// +kubebuilder:validation:MaxItems=10000
	// +listType=set
	// +optional
	PodsToDelete []string `json:"podsToDelete,omitempty"`

	// No pod is created while this many are unavailable: a number, or a percentage of replicas, rounded up.
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// Gives the replacement of a lost pod new claims instead of the lost pod's.
	// +optional
	DisablePVCReuse bool `json:"disablePVCReuse,omitempty"`
}

// CloneSetUpdateStrategyType is the way in which pods reach a new template.
//
// +kubebuilder:validation:Enum=ReCreate;InPlaceIfPossible;InPlaceOnly;OnDelete
type CloneSetUpdateStrategyType string

const (
	// RecreateCloneSetUpdateStrategyType replaces pods.
	RecreateCloneSetUpdateStrategyType CloneSetUpdateStrategyType = "ReCreate"
	// InPlaceIfPossibleCloneSetUpdateStrategyType replaces pods only if the change cannot go in place.
	InPlaceIfPossibleCloneSetUpdateStrategyType CloneSetUpdateStrategyType = "InPlaceIfPossible"
	// InPlaceOnlyCloneSetUpdateStrategyType reports a change that cannot go in place and leaves the pods alone.
	InPlaceOnlyCloneSetUpdateStrategyType CloneSetUpdateStrategyType = "InPlaceOnly"
	// OnDeleteCloneSetUpdateStrategyType uses the new template only for pods that are created anyway.
	OnDeleteCloneSetUpdateStrategyType CloneSetUpdateStrategyType = "OnDelete"
)

// CloneSetUpdateStrategy governs rollouts.
//
// +kubebuilder:validation:XValidation:rule="self.type != 'InPlaceOnly' || string(self.maxSurge).matches('^0+%?$')",message="must be 0 when type is InPlaceOnly",fieldPath=".maxSurge"
type CloneSetUpdateStrategy struct {
	// ReCreate, InPlaceIfPossible, InPlaceOnly or OnDelete.
	// +kubebuilder:default=ReCreate
	// +optional
	Type CloneSetUpdateStrategyType `json:"type,omitempty"`

	// How many pods stay on old revisions: a number, or a percentage of replicas, rounded up.
	// +kubebuilder:default=0
	// +optional
	Partition *intstr.IntOrString `json:"partition,omitempty"`

	// How many pods may be out of service: a number, or a percentage of replicas,
	// rounded down if there is a surge and up if not.
	// +kubebuilder:default="20%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// How many pods may run beyond replicas: a number, or a percentage of replicas, rounded up.
	// +kubebuilder:default=0
	// +optional
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`

	// Starts no more updates. Those under way finish, and scaling goes on.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// Updates some pods before others.
	// +optional
	PriorityStrategy *UpdatePriorityStrategy `json:"priorityStrategy,omitempty"`

	// Spreads the pods with these labels evenly over the rollout.
	// +kubebuilder:validation:MaxItems=100
	// +listType=map
	// +listMapKey=key
	// +listMapKey=value
	// +optional
	ScatterStrategy []UpdateScatterTerm `json:"scatterStrategy,omitempty"`

	// Settings for in-place updates.
	// +optional
	InPlaceUpdateStrategy *InPlaceUpdateStrategy `json:"inPlaceUpdateStrategy,omitempty"`
}

// InPlaceUpdateStrategy holds the settings for in-place updates.
type InPlaceUpdateStrategy struct {
	// How long a pod is out of service before its containers restart.
	// +kubebuilder:validation:Minimum=0
	// +optional
	GracePeriodSeconds int32 `json:"gracePeriodSeconds,omitempty"`
}

// UpdatePriorityStrategy orders a rollout by pod labels.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.weightPriority) && size(self.weightPriority) > 0 && has(self.orderPriority) && size(self.orderPriority) > 0)",message="only one of weightPriority and orderPriority may be set"
type UpdatePriorityStrategy struct {
	// Pods with an earlier key go first, then those whose value ends in the larger number.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	OrderPriority []UpdatePriorityOrderTerm `json:"orderPriority,omitempty"`

	// Pods with the higher sum of matching weights go first.
	// +kubebuilder:validation:MaxItems=1000
	// +listType=atomic
	// +optional
	WeightPriority []UpdatePriorityWeightTerm `json:"weightPriority,omitempty"`
}

// UpdatePriorityOrderTerm names a label to order by.
type UpdatePriorityOrderTerm struct {
	// The label's key.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	OrderedKey string `json:"orderedKey"`
}

// UpdatePriorityWeightTerm gives a weight to the pods that it selects.
type UpdatePriorityWeightTerm struct {
	// From 0 to 100.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Weight int32 `json:"weight"`

	// Selects the pods.
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="matchSelector must not be empty"
	MatchSelector metav1.LabelSelector `json:"matchSelector"`
}

// UpdateScatterTerm is one label.
type UpdateScatterTerm struct {
	// The label's key.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	Key string `json:"key"`
	// The label's value.
	Value string `json:"value"`
}

// Lifecycle holds the hooks of a pod's life.
type Lifecycle struct {
	// A new pod is not available until it has all of the hook's labels and finalizers.
	// +optional
	PreNormal *LifecycleHook `json:"preNormal,omitempty"`
	// A pod is not updated in place while it has any of the hook's labels or finalizers.
	// +optional
	InPlaceUpdate *LifecycleHook `json:"inPlaceUpdate,omitempty"`
	// A pod is not deleted while it has any of the hook's labels or finalizers.
	// +optional
	PreDelete *LifecycleHook `json:"preDelete,omitempty"`
}

// LifecycleHook names the marks that another controller puts on a pod.
type LifecycleHook struct {
	// Labels, with their values.
	// +kubebuilder:validation:MaxProperties=100
	// +optional
	LabelsHandler map[string]string `json:"labelsHandler,omitempty"`
	// Finalizers.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	FinalizersHandler []string `json:"finalizersHandler,omitempty"`
	// Takes the pod out of service while the hook holds it.
	// +optional
	MarkPodNotReady bool `json:"markPodNotReady,omitempty"`
}
