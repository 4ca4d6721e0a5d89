package imagepulljob

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
)

func registerMetrics(registerer prometheus.Registerer, lister berthlisters.ImagePullJobLister) error {
	r := &metrics.Registration{Registerer: registerer}
	r.GaugeAtScrape("imagepulljobs", "ImagePullJobs, by state.", []string{"state"}, func(report func(float64, ...string)) {
		jobs, _ := lister.List(labels.Everything())
		counts := map[string]float64{"running": 0, "complete": 0, "failed": 0}
		for _, job := range jobs {
			switch {
			case job.Status.CompletionTime == nil:
				counts["running"]++
			case job.Status.Failed > 0 || meta.IsStatusConditionTrue(job.Status.Conditions, v1alpha1.JobFailed):
				counts["failed"]++
			default:
				counts["complete"]++
			}
		}
		for state, count := range counts {
			report(count, state)
		}
	})
	r.GaugeAtScrape("imagepulljob_failed_nodes", "Nodes on which an ImagePullJob that never ends has failed.",
		[]string{"namespace", "imagepulljob"}, func(report func(float64, ...string)) {
			jobs, _ := lister.List(labels.Everything())
			for _, job := range jobs {
				if unfinished(job) && job.Spec.CompletionPolicy.Type == v1alpha1.Never {
					report(float64(job.Status.Failed), job.Namespace, job.Name)
				}
			}
		})
	return r.Err
}
