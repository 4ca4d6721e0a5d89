package workload

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	appslisters "k8s.io/client-go/listers/apps/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/process/metrics"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	rolloutslisters "github.com/berth-project/berth/pkg/client/rollouts/listers/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
)

type reportFunc = func(value float64, labels ...string)

// registerMetrics returns those that a sync counts in. The gauges are read from the caches at each scrape.
func registerMetrics(
	registerer prometheus.Registerer,
	states rolloutslisters.RolloutStateLister,
	deployments appslisters.DeploymentLister,
) (podwriter.Metrics, error) {
	r := &metrics.Registration{Registerer: registerer}
	forEachState := func(read func(*berthv1alpha1.RolloutState, reportFunc)) func(reportFunc) {
		return func(report reportFunc) {
			all, _ := states.List(labels.Everything()) // a lister does not fail
			for _, state := range all {
				// A second state that someone has made for the same workload would fail the scrape.
				workload := state.Spec.Workload
				if state.Name == workload.StateName() && apiobject.Kind(workload.Kind).IsBuiltIn() {
					read(state, report)
				}
			}
		}
	}
	r.GaugeAtScrape("workload_replicas", "Pods of a workload that has opted in, by state.",
		[]string{"namespace", "kind", "workload", "state"}, forEachState(reportReplicas))
	r.GaugeAtScrape("workload_stalled", "1 while the Progressing condition of a workload's RolloutState is False.",
		[]string{"namespace", "kind", "workload", "reason"}, forEachState(reportStall))
	r.GaugeAtScrape("deployment_held", "1 while a Deployment is paused for Berth.",
		[]string{"namespace", "deployment"}, func(report reportFunc) { reportHolds(deployments, report) })
	podMetrics := podwriter.RegisterMetrics(r)
	return podMetrics, r.Err
}

func reportReplicas(state *berthv1alpha1.RolloutState, report reportFunc) {
	counts := map[string]int32{
		"desired":           state.Status.DesiredReplicas,
		"total":             state.Status.Replicas,
		"ready":             state.Status.ReadyReplicas,
		"available":         state.Status.AvailableReplicas,
		"updated":           state.Status.UpdatedReplicas,
		"updated_available": state.Status.UpdatedAvailableReplicas,
	}
	if configuration := state.Status.Configuration; configuration != nil {
		counts["stale_configuration"] = configuration.StalePods
	}
	for name, count := range counts {
		report(float64(count), state.Namespace, state.Spec.Workload.Kind, state.Spec.Workload.Name, name)
	}
}

func reportStall(state *berthv1alpha1.RolloutState, report reportFunc) {
	if stalled := meta.FindStatusCondition(state.Status.Conditions, berthv1alpha1.ConditionStalled); stalled != nil {
		report(1, state.Namespace, state.Spec.Workload.Kind, state.Spec.Workload.Name, stalled.Reason)
	}
}

func reportHolds(deployments appslisters.DeploymentLister, report reportFunc) {
	all, _ := deployments.List(labels.Everything()) // a lister does not fail
	for _, d := range all {
		if plan.Describe(d).Held() {
			report(1, d.Namespace, d.Name)
		}
	}
}
