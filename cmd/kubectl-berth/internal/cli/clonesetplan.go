package cli

import (
	"context"

	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

func (c cloneSet) validate() error { return preview.Validate(&c.Spec) }

func (c cloneSet) podsToForecast() int {
	return int(max(ptr.Deref(c.Spec.Replicas, 1), c.Status.Replicas))
}

func (c cloneSet) plan(ctx context.Context, o *observer, input forecastInput) (*planReport, error) {
	observed, err := c.observe(ctx, o)
	if err != nil {
		return nil, err
	}
	c.Status.Configuration = input.edits.supposedIn(c, &c.Spec.Template, c.Status.Configuration)
	snapshot := c.snapshot(observed)
	snapshot.Policy = input.policy
	rollout, err := preview.Forecast(ctx, o.kube.CoreV1(), snapshot, input.maxWaves)
	if err != nil {
		return nil, err
	}
	return &planReport{
		Namespace:      c.Namespace,
		Name:           c.Name,
		plannedRollout: newPlannedRollout(rollout, whyOldPodsStay(&c.Spec.UpdateStrategy)),
	}, nil
}
