package podconfig

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// kubeletRefresh is how old a volume's files can get. The kubelet renews them at each sync of the pod, which by default
// comes every 60 to 90 seconds.
const kubeletRefresh = 2 * time.Minute

// Restarts is the content of berthv1alpha1.ConfigRestartsAnnotation: Berth's last restart of each container.
type Restarts map[string]Restart

// Restart says that any instance but one has configuration that is at least as new as a time.
type Restart struct {
	AsOf metav1.Time `json:"asOf"`
	// Replaces is the ID of the instance that was to stop.
	Replaces string `json:"replaces"`
}

// RestartsOf returns nothing if the annotation is garbled. The containers then count as older than they are.
func RestartsOf(pod *corev1.Pod) Restarts {
	var restarts Restarts
	text, found := pod.Annotations[berthv1alpha1.ConfigRestartsAnnotation]
	if !found || json.Unmarshal([]byte(text), &restarts) != nil {
		return nil
	}
	return restarts
}

// With returns the record with a restart of the container's present instance.
func (r Restarts) With(pod *corev1.Pod, container string, asOf time.Time) Restarts {
	restarts := Restarts{}
	maps.Copy(restarts, r)
	restarts[container] = Restart{
		AsOf:     apiobject.Timestamp(asOf),
		Replaces: podstate.ContainerStatus(pod, container).ContainerID,
	}
	return restarts
}

// Annotation returns the record as a pod stores it.
func (r Restarts) Annotation() string {
	text, _ := json.Marshal(r) // these types always encode
	return string(text)
}

// SpanOf returns when a container's latest instance read its configuration. It returns false if there has been none.
func (r Restarts) SpanOf(pod *corev1.Pod, container string) (span Span, started bool) {
	status := podstate.ContainerStatus(pod, container)
	start := startOf(status)
	return r.spanOf(pod, container, status.ContainerID, start), !start.IsZero()
}

// NextSpan returns the span that an instance of the container would get if it started now, with no new record.
func (r Restarts) NextSpan(pod *corev1.Pod, container string, now time.Time) Span {
	return r.spanOf(pod, container, "the next instance", now)
}

func (r Restarts) spanOf(pod *corev1.Pod, container, instanceID string, start time.Time) Span {
	// The first two are by the API server's clock. The third is by the node's, and leaves room for its error.
	limits := []time.Time{pod.CreationTimestamp.Time, scheduledAt(pod), start.Add(-kubeletRefresh)}
	if restart, found := r[container]; found && restart.Replaces != instanceID {
		limits = append(limits, restart.AsOf.Time)
	}
	from := slices.MaxFunc(limits, time.Time.Compare)
	if start.Before(from) {
		return Span{From: from, To: from}
	}
	return Span{From: from, To: start}
}

// Awaited returns the span of the instance that a recorded restart will give, if that has yet to start.
func (r Restarts) Awaited(pod *corev1.Pod, container string) (span Span, awaited bool) {
	restart, found := r[container]
	awaited = found && restart.Replaces == podstate.ContainerStatus(pod, container).ContainerID
	return Span{From: restart.AsOf.Time, To: restart.AsOf.Time}, awaited
}

func startOf(status *corev1.ContainerStatus) time.Time {
	switch {
	case status.State.Running != nil:
		return status.State.Running.StartedAt.Time
	case status.State.Terminated != nil:
		return status.State.Terminated.StartedAt.Time
	case status.LastTerminationState.Terminated != nil:
		return status.LastTerminationState.Terminated.StartedAt.Time
	default:
		return time.Time{}
	}
}

func scheduledAt(pod *corev1.Pod) time.Time {
	if !podstate.Is(pod, corev1.PodScheduled, corev1.ConditionTrue) {
		return time.Time{}
	}
	return podstate.Condition(pod, corev1.PodScheduled).LastTransitionTime.Time
}

// RefreshedAt returns when Berth last had the kubelet renew the pod's volumes; zero for never.
func RefreshedAt(pod *corev1.Pod) time.Time {
	at, _ := time.Parse(time.RFC3339, pod.Annotations[berthv1alpha1.ConfigRefreshedAnnotation]) // or zero
	return at
}
