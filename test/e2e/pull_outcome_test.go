package e2e

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

func TestListThatMatchesNoNodeHasNoSuccesses(t *testing.T) {
	s := simulated(t)
	images := []string{"web:v1", "web:v2", "web:v3"}
	s.newList(images)
	get(s.kubectl("", "wait", "--for=condition=Complete", "--timeout=2m", "imagelistpulljob/list"))(s)
	status := s.listJob("list").Status
	complete := meta.FindStatusCondition(status.Conditions, v1alpha1.JobComplete)
	if status.Succeeded != 0 || status.Completed != 3 || complete.Reason != v1alpha1.ReasonNoMatchingNodes {
		s.Errorf("the status is %+v", status)
	}
}

func TestNeverJobThatFailsEverywhereSaysSo(t *testing.T) {
	f := simulated(t).newFleet(2)
	j := f.newJob("keeper", "web:typo", forever, parallelism("2"))
	status := j.awaitCounts([4]int32{2, 0, 0, 2})
	f.must(containsAll(status.Message, "progress 0.0%", "2 of 2 nodes failed"))
	f.awaitMetrics(fmt.Sprintf(`berth_imagepulljob_failed_nodes{imagepulljob="keeper",namespace=%q} 2`, f.namespace))
}

func TestJobsThatEndedUnderOpenKruiseGetTheirConditions(t *testing.T) {
	t.Parallel()
	const times = `"startTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T00:01:00Z", `
	cases := map[string]struct{ kind, status, condition, reason string }{
		"pulled": {
			"imagepulljob", `"desired": 2, "succeeded": 2, "message": "job has completed"`,
			v1alpha1.JobComplete, v1alpha1.ReasonPulled,
		},
		"failed": {
			"imagepulljob", `"desired": 2, "succeeded": 1, "failed": 1, "message": "job has completed"`,
			v1alpha1.JobFailed, v1alpha1.ReasonPullFailed,
		},
		"late": {
			"imagepulljob", `"desired": 2, "failed": 2, "message": "job exceeds activeDeadlineSeconds"`,
			v1alpha1.JobFailed, v1alpha1.ReasonDeadlineExceeded,
		},
		"nowhere": {
			"imagepulljob", `"desired": 0, "message": "job has completed"`,
			v1alpha1.JobComplete, v1alpha1.ReasonNoMatchingNodes,
		},
		"list-pulled": {
			"imagelistpulljob", `"desired": 1, "completed": 1, "succeeded": 1`,
			v1alpha1.JobComplete, v1alpha1.ReasonPulled,
		},
		"list-failed": {
			"imagelistpulljob", `"desired": 1, "completed": 1, "failedImageStatuses": [{"name": "web:v1"}]`,
			v1alpha1.JobFailed, v1alpha1.ReasonPullFailed,
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			object := c.kind + "/list"
			// A job that never ends is left alone once it has reported, so the status can be replaced.
			if c.kind == "imagepulljob" {
				s.newJob("list", "web:v1", forever).awaitStored()
			} else {
				s.newList([]string{"web:v1"}, forever, onNodes(cluster.RealNodeName), parallelism("0"))
			}
			patch := `[{"op": "add", "path": "/status", "value": {` + times + c.status + `}}]`
			get(s.kubectl("", "patch", object, "--subresource=status", "--type=json", "-p", patch))(s)

			s.eventually(func() error {
				const fields = `jsonpath={.status.conditions[?(@.status=="True")]['type','reason']} ` +
					`{.status.completionTime}`
				got := get(s.kubectl("", "get", object, "-o", fields))(s)
				return containsAll(got, c.condition+" "+c.reason+" 2026-01-01T00:01:00Z")
			})
		})
	}
}
