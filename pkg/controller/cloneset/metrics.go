package cloneset

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

type updateMetrics struct {
	updates      *prometheus.CounterVec
	outOfService prometheus.Observer
}

func registerMetrics(registerer prometheus.Registerer, lister berthlisters.CloneSetLister) (updateMetrics, error) {
	r := &metrics.Registration{Registerer: registerer}
	sets := func() []*v1alpha1.CloneSet {
		all, _ := lister.List(labels.Everything())
		return all
	}
	r.GaugeAtScrape("cloneset_replicas", "Pods of a CloneSet, by state.", []string{"namespace", "cloneset", "state"}, func(report func(float64, ...string)) {
		for _, set := range sets() {
			s := &set.Status
			for state, count := range map[string]int32{
				"desired": ptr.Deref(set.Spec.Replicas, 1), "total": s.Replicas, "ready": s.ReadyReplicas, "available": s.AvailableReplicas,
				"updated": s.UpdatedReplicas, "updated_available": s.UpdatedAvailableReplicas,
			} {
				report(float64(count), set.Namespace, set.Name, state)
			}
		}
	})
	r.GaugeAtScrape("cloneset_stalled", "1 while a CloneSet's Progressing condition is False.", []string{"namespace", "cloneset", "reason"}, func(report func(float64, ...string)) {
		for _, set := range sets() {
			if c := set.Status.Condition(v1alpha1.CloneSetConditionProgressing); c != nil && c.Status == corev1.ConditionFalse {
				report(1, set.Namespace, set.Name, c.Reason)
			}
		}
	})
	m := updateMetrics{
		updates: r.Counter("pod_updates_total", "Pod updates, by method and outcome.", "method", "outcome"),
		outOfService: metrics.Register(r, prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "berth_pod_out_of_service_seconds", Help: "Time for which an in-place update kept a pod's gate closed.", Buckets: prometheus.ExponentialBuckets(1, 2, 11),
		})),
	}
	return m, r.Err
}

// count takes a conflict or a vanished pod for no outcome at all.
func (m updateMetrics) count(method, outcome string, err error) {
	if err == nil {
		m.updates.WithLabelValues(method, outcome).Inc()
	} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		m.updates.WithLabelValues(method, "failed").Inc()
	}
}

// advanced counts an update once its completion is stored.
func (m updateMetrics) advanced(before *corev1.Pod, result inplace.Result, err error, now time.Time) {
	if err == nil && result.Phase != inplace.PhaseIdle {
		return
	}
	m.count("in_place", "completed", err)
	if gate := podstate.Condition(before, v1alpha1.InPlaceUpdateReady); err == nil && gate != nil && gate.Status == corev1.ConditionFalse {
		m.outOfService.Observe(now.Sub(gate.LastTransitionTime.Time).Seconds())
	}
}
