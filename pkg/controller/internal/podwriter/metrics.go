package podwriter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// The values of the labels of berth_pod_updates_total.
const (
	methodInPlace  = "in_place"
	methodRecreate = "recreate"

	outcomeStarted   = "started"
	outcomeCompleted = "completed"
	outcomeFailed    = "failed"
)

// Metrics count the updates of pods.
type Metrics struct {
	updates      *prometheus.CounterVec
	outOfService prometheus.Observer
}

// RegisterMetrics leaves any error in r.
func RegisterMetrics(r *metrics.Registration) Metrics {
	return Metrics{
		updates: r.Counter("pod_updates_total", "Pod updates, by method and outcome.", "method", "outcome"),
		outOfService: metrics.Register(r, prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "berth_pod_out_of_service_seconds",
			Help:    "Time for which an in-place update kept a pod's gate closed.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 11),
		})),
	}
}

// count takes a conflict or a vanished pod for no outcome at all, and any other error for a failure.
func (m Metrics) count(method, outcome string, err error) {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return
	}
	if err != nil {
		outcome = outcomeFailed
	}
	m.updates.WithLabelValues(method, outcome).Inc()
}

// countStep counts an in-place update if this step has failed, or has stored its completion.
func (m Metrics) countStep(before *corev1.Pod, result inplace.Result, err error, now time.Time) {
	if err != nil {
		m.count(methodInPlace, outcomeFailed, err)
		return
	}
	if result.Phase != inplace.PhaseIdle {
		return
	}
	m.count(methodInPlace, outcomeCompleted, nil)
	gate := podstate.Condition(before, v1alpha1.InPlaceUpdateReady)
	if gate != nil && gate.Status == corev1.ConditionFalse {
		m.outOfService.Observe(now.Sub(gate.LastTransitionTime.Time).Seconds())
	}
}
