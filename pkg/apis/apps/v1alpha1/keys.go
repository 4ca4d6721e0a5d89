package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Pod labels.
const (
	// InstanceIDLabel holds the random suffix of a CloneSet pod's name.
	InstanceIDLabel = "apps.kruise.io/cloneset-instance-id"
	// SpecifiedDeleteLabel, with any value, asks for the pod to be deleted within the budget.
	SpecifiedDeleteLabel = "apps.kruise.io/specified-delete"
	// LifecycleStateLabel holds the pod's LifecycleState.
	LifecycleStateLabel = "lifecycle.apps.kruise.io/state"
	// RestartingLabel shows the node's daemon the pods whose containers restart. With "true" it has some to stop.
	// With "kubelet" the kubelet stops them, and the daemon reports when they have exited.
	RestartingLabel = "berth.dev/restarting"
	// OpenGatesLabel asks the admission policy to open a new pod's readiness gates. Its first update removes it.
	OpenGatesLabel = "berth.dev/open-gates"
)

// Pod annotations.
const (
	// LifecycleTimestampAnnotation is when LifecycleStateLabel last changed, in RFC 3339.
	LifecycleTimestampAnnotation = "lifecycle.apps.kruise.io/timestamp"
	// InPlaceUpdateStateAnnotation records the pod's latest in-place update.
	InPlaceUpdateStateAnnotation = "apps.kruise.io/inplace-update-state"
	// InPlaceUpdateGraceAnnotation holds a change that waits for its grace period to end.
	InPlaceUpdateGraceAnnotation = "apps.kruise.io/inplace-update-grace"
	// RestartedAtAnnotation, set or changed in a template, restarts the containers in place.
	RestartedAtAnnotation = "berth.dev/restarted-at"
	// AbandonedUpdateAnnotation names the revision to which an in-place update could not complete, and why.
	// Removing it lets Berth try again.
	AbandonedUpdateAnnotation = "berth.dev/abandoned-update"
	// LaunchPriorityAnnotation set to "Ordered" starts each container once the one before it is ready.
	LaunchPriorityAnnotation = "apps.kruise.io/container-launch-priority"
	// LaunchProgressAnnotation is the lowest priority that has been let start.
	LaunchProgressAnnotation = "berth.dev/launch-progress"
	// LaunchCompletedAnnotation is "true" once all containers have been let start.
	LaunchCompletedAnnotation = "apps.kruise.io/container-launch-priority-completed"
	// SurgeAnnotation marks a pod that exists only for the length of an in-place rollout.
	SurgeAnnotation = "berth.dev/surge"
	// FailedPredecessorsAnnotation counts the pods that failed, one after another, in this pod's place.
	FailedPredecessorsAnnotation = "berth.dev/failed-predecessors"
)

// ExcludePreparingDeleteLabel set to "true" on a CloneSet replaces pods while a preDelete hook still holds them.
const ExcludePreparingDeleteLabel = "apps.kruise.io/cloneset-scaling-exclude-preparing-delete"

// CloneSet annotations.
const (
	// PVCRetentionAnnotation set to "Retain" hands a recreated pod's claims to its replacement.
	PVCRetentionAnnotation = "berth.dev/pvc-retention"
	// NoDrainContainersAnnotation lists, with commas, the containers that may restart while their pod is in service.
	NoDrainContainersAnnotation = "berth.dev/no-drain-containers"
	// RestartOnAnnotation lists, with commas, more template annotations whose change restarts the containers.
	RestartOnAnnotation = "berth.dev/restart-on-annotations"
	// PartitionRollbackAnnotation set to "true" returns pods to the current revision when the partition rises.
	PartitionRollbackAnnotation = "berth.dev/partition-rollback"
	// AutoRollbackAnnotation set to "true" returns pods to the last available revision
	// when the progress deadline passes.
	AutoRollbackAnnotation = "berth.dev/auto-rollback"
	// PullFirstAnnotation set to "false" drains pods without waiting for their nodes to have the new image.
	PullFirstAnnotation = "berth.dev/pull-first"
	// KeepManagedFieldsAnnotation set to "true" exempts the set's pods from the controller's --clear-managed-fields.
	KeepManagedFieldsAnnotation = "berth.dev/keep-managed-fields"
	// ImagePreDownloadParallelismAnnotation is how many nodes pull at once: a number, or a percentage of replicas.
	ImagePreDownloadParallelismAnnotation = "apps.kruise.io/image-predownload-parallelism"
	// ImagePreDownloadTimeoutAnnotation is the seconds for one attempt to pull.
	ImagePreDownloadTimeoutAnnotation = "apps.kruise.io/image-predownload-timeout-seconds"
	// ImagePreDownloadMinUpdatedReadyAnnotation is how many updated pods must be ready before
	// nodes beyond the next wave pull: a number, or a percentage of replicas.
	ImagePreDownloadMinUpdatedReadyAnnotation = "apps.kruise.io/image-predownload-min-updated-ready-pods"
)

// Keys of the image kinds.
const (
	// RetryFailedAnnotation set to "true" makes a Never job try its failed nodes again with backoff, not daily.
	RetryFailedAnnotation = "berth.dev/retry-failed"
	// RefreshAnnotation is the seconds after which a Never job asks the registry again, in the place of its daily
	// repeat. "0" means never.
	RefreshAnnotation = "berth.dev/refresh-seconds"
	// HeadStartAnnotation is the most seconds for which a job's first node pulls alone. The default is 3.
	HeadStartAnnotation = "berth.dev/head-start-seconds"
	// PlacementAnnotation limits a job to the nodes that a pod could be scheduled on. It holds, as JSON, that pod's
	// nodeName, nodeSelector, affinity and tolerations.
	PlacementAnnotation = "berth.dev/placement"
	// RuntimeHandlerAnnotation, in a job's sandboxConfig, names the runtime handler that the image is pulled for.
	RuntimeHandlerAnnotation = "io.containerd.cri.runtime-handler"
	// StartupTaint is the key of a taint that a node may register with. Berth removes it once the images of the
	// Never jobs are there.
	StartupTaint = "startup-taint.cluster-autoscaler.kubernetes.io/berth"
	// SecretCopiesFinalizer holds an ImagePullJob until the copies of its pull secrets are released.
	SecretCopiesFinalizer = "apps.kruise.io/deletion-protection"
	// FakeNodeImageLabel, with any value, keeps a NodeImage that has no node.
	FakeNodeImageLabel = "apps.kruise.io/fake-nodeimage"
	// DefaultDaemonNamespace holds the copies of pull secrets.
	DefaultDaemonNamespace = "kruise-daemon-config"
)

// Readiness gates, present on every CloneSet pod.
const (
	// InPlaceUpdateReady is False from the start of an in-place update to its completion.
	InPlaceUpdateReady corev1.PodConditionType = "InPlaceUpdateReady"
	// KruisePodReady is False while a controller holds the pod out of service.
	KruisePodReady corev1.PodConditionType = "KruisePodReady"
)

// LifecycleState is a value of LifecycleStateLabel.
type LifecycleState string

// The lifecycle states. Only a Normal pod counts as available.
const (
	LifecycleStatePreparingNormal LifecycleState = "PreparingNormal"
	LifecycleStateNormal          LifecycleState = "Normal"
	LifecycleStatePreparingUpdate LifecycleState = "PreparingUpdate"
	LifecycleStateUpdating        LifecycleState = "Updating"
	LifecycleStateUpdated         LifecycleState = "Updated"
	LifecycleStatePreparingDelete LifecycleState = "PreparingDelete"
)
