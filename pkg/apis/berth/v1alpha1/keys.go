package v1alpha1

import corev1 "k8s.io/api/core/v1"

// InPlaceLabel set to "true" in the pod template of a Deployment, StatefulSet or DaemonSet opts it in.
const InPlaceLabel = "berth.dev/in-place"

// InPlacePending is the value of InPlaceLabel that Berth gives to the pods from before their workload opted in.
// It brings them into Berth's cache until they are replaced.
const InPlacePending = "pending"

// OptsIn reports whether a pod template has InPlaceLabel.
func OptsIn(template *corev1.PodTemplateSpec) bool { return template.Labels[InPlaceLabel] == "true" }

// Annotations that users set on a workload that has opted in.
const (
	// MaxUnavailableAnnotation is the budget: a count, or a percentage that is rounded up.
	// The default is a Deployment's own maxUnavailable, and 1 for the other kinds.
	MaxUnavailableAnnotation = "berth.dev/max-unavailable"
	// GracePeriodAnnotation is the seconds for which a pod is out of service before a container restarts.
	GracePeriodAnnotation = "berth.dev/grace-period-seconds"
	// ProgressDeadlineAnnotation is the seconds without progress after which a rollout has failed.
	// The default is a Deployment's own progressDeadlineSeconds, and 600 for the other kinds.
	ProgressDeadlineAnnotation = "berth.dev/progress-deadline-seconds"
	// PausedAnnotation set to "true" starts no further update.
	PausedAnnotation = "berth.dev/paused"
)

// Annotations that users set on such a workload, or on a CloneSet.
const (
	// FollowConfigAnnotation set to "true" restarts a container when the content of a ConfigMap or Secret that it uses
	// changes.
	FollowConfigAnnotation = "berth.dev/follow-config"
	// IgnoreConfigAnnotation lists the objects to leave out, such as "configmap/rules,secret/tls".
	IgnoreConfigAnnotation = "berth.dev/ignore-config"
	// ConfigSettleAnnotation is the seconds that must pass after an edit before a sound pod restarts. The default is 5.
	ConfigSettleAnnotation = "berth.dev/config-settle-seconds"
	// RolloutPolicyAnnotation names the RolloutPolicy, in the same namespace, by whose steps changes roll out.
	RolloutPolicyAnnotation = "berth.dev/rollout-policy"
)

// KeepWarmAnnotation set to "true" on a workload of any kind, opted in or not, keeps its images on the nodes where its
// pods could run.
const KeepWarmAnnotation = "berth.dev/keep-warm"

// Annotations by which kubectl berth restart asks for a restart.
const (
	// RestartContainerSuffix, after a container's name, is a key in a pod template. A new value restarts that one.
	RestartContainerSuffix = ".restart.berth.dev/at"
	// RecreatedAtAnnotation is a key in a pod template. A new value replaces the pods.
	RecreatedAtAnnotation = "berth.dev/recreated-at"
	// RestartRequestAnnotation on a pod asks for a restart of that pod alone, until Berth begins it.
	RestartRequestAnnotation = "berth.dev/restart-request"
)

// TrackLabel is on the pods of a workload that names a RolloutPolicy. Its value is one of those below.
const (
	TrackLabel = "berth.dev/track"

	TrackCanary = "canary"
	TrackStable = "stable"
)

// Keys that Berth sets.
const (
	// HeldAnnotation set to "true" on a paused Deployment says that the pause is Berth's, and not a user's.
	// For a moment after Helm's write, the Deployment is not paused yet, and the value starts with "pending-".
	HeldAnnotation = "berth.dev/held"
	// RevisionLabel names the ControllerRevision of a Deployment's pod that was updated in place. A pod of another
	// kind has it only during an update.
	RevisionLabel = "berth.dev/revision"
	// TemplateSinceLabel is when the pods got a ReplicaSet's template, in Unix seconds. After an update in place, the
	// ReplicaSet's own age does not tell.
	TemplateSinceLabel = "berth.dev/template-since"
	// ConfigRefreshedAnnotation is when Berth last had the kubelet renew a pod's volumes, in RFC 3339.
	ConfigRefreshedAnnotation = "berth.dev/config-refreshed"
	// ConfigRestartsAnnotation records a pod's last restarts for new configuration.
	ConfigRestartsAnnotation = "berth.dev/config-restarts"
	// CanaryAnnotation records when a canary pod was first ready, and how often it had restarted by then.
	CanaryAnnotation = "berth.dev/canary"
	// WarmRecordAnnotation, on the ImageListPullJob that keeps a workload warm, says which images are whose.
	WarmRecordAnnotation = "berth.dev/warm-record"
	// SupersededAtAnnotation is when a ReplicaSet last gave up the template of this ControllerRevision, in RFC 3339.
	SupersededAtAnnotation = "berth.dev/superseded-at"
)
