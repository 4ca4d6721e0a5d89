package imagepulljob

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
)

// The values of the label "state".
const (
	stateRunning  = "running"
	stateComplete = "complete"
	stateFailed   = "failed"
)

func registerMetrics(registerer prometheus.Registerer, jobs berthlisters.ImagePullJobLister) error {
	gauges := jobGauges{jobs: jobs}
	r := &metrics.Registration{Registerer: registerer}
	r.GaugeAtScrape("imagepulljobs", "ImagePullJobs, by state.", []string{"state"}, gauges.reportStates)
	r.GaugeAtScrape("imagepulljob_failed_nodes", "Nodes on which an ImagePullJob that never ends has failed.",
		[]string{"namespace", "imagepulljob"}, gauges.reportFailedNodes)
	return r.Err
}

// jobGauges reads the cached jobs at each scrape.
type jobGauges struct {
	jobs berthlisters.ImagePullJobLister
}

func (g jobGauges) reportStates(report func(value float64, labels ...string)) {
	jobs, _ := g.jobs.List(labels.Everything())
	counts := map[string]float64{stateRunning: 0, stateComplete: 0, stateFailed: 0}
	for _, job := range jobs {
		counts[stateLabel(job)]++
	}
	for state, count := range counts {
		report(count, state)
	}
}

func stateLabel(job *v1alpha1.ImagePullJob) string {
	switch {
	case job.Status.CompletionTime == nil:
		return stateRunning
	case job.Status.Failed > 0 || meta.IsStatusConditionTrue(job.Status.Conditions, v1alpha1.JobFailed):
		return stateFailed
	default:
		return stateComplete
	}
}

func (g jobGauges) reportFailedNodes(report func(value float64, labels ...string)) {
	jobs, _ := g.jobs.List(labels.Everything())
	for _, job := range jobs {
		if unfinished(job) && job.Spec.CompletionPolicy.Type == v1alpha1.Never {
			report(float64(job.Status.Failed), job.Namespace, job.Name)
		}
	}
}
