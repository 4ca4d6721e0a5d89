package cloneset

import (
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
)

// registerMetrics returns those that a sync counts in. The gauges are read from the cache at each scrape.
func registerMetrics(registerer prometheus.Registerer, lister berthlisters.CloneSetLister) (podwriter.Metrics, error) {
	r := &metrics.Registration{Registerer: registerer}
	forEachSet := func(read func(*v1alpha1.CloneSet, reportFunc)) func(reportFunc) {
		return func(report reportFunc) {
			sets, _ := lister.List(labels.Everything()) // a lister does not fail
			for _, set := range sets {
				read(set, report)
			}
		}
	}
	r.GaugeAtScrape("cloneset_replicas", "Pods of a CloneSet, by state.",
		[]string{"namespace", "cloneset", "state"}, forEachSet(reportReplicas))
	r.GaugeAtScrape("cloneset_stalled", "1 while a CloneSet's Progressing condition is False.",
		[]string{"namespace", "cloneset", "reason"}, forEachSet(reportStall))
	podMetrics := podwriter.RegisterMetrics(r)
	return podMetrics, r.Err
}

type reportFunc = func(value float64, labels ...string)

func reportReplicas(set *v1alpha1.CloneSet, report reportFunc) {
	counts := map[string]int32{
		"desired":           ptr.Deref(set.Spec.Replicas, 1),
		"total":             set.Status.Replicas,
		"ready":             set.Status.ReadyReplicas,
		"available":         set.Status.AvailableReplicas,
		"updated":           set.Status.UpdatedReplicas,
		"updated_available": set.Status.UpdatedAvailableReplicas,
	}
	if configuration := set.Status.Configuration; configuration != nil {
		counts["stale_configuration"] = configuration.StalePods
	}
	for state, count := range counts {
		report(float64(count), set.Namespace, set.Name, state)
	}
}

func reportStall(set *v1alpha1.CloneSet, report reportFunc) {
	progressing := set.Status.Condition(v1alpha1.CloneSetConditionProgressing)
	if progressing != nil && progressing.Status == corev1.ConditionFalse {
		report(1, set.Namespace, set.Name, progressing.Reason)
	}
}
