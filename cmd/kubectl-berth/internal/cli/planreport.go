package cli

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// planReport is what plan prints for one CloneSet.
type planReport struct {
	Namespace string          `json:"namespace"`
	Name      string          `json:"name"`
	Changes   []plannedChange `json:"changes"`
	Waves     []preview.Wave  `json:"waves"`
	// Held says why old pods are left as they are.
	Held string `json:"held,omitempty"`
	// Unchecked says why admission's answers are not part of the plan.
	Unchecked string `json:"unchecked,omitempty"`
	// Truncated says that there are more waves.
	Truncated bool `json:"truncated,omitempty"`
}

// plannedChange is the old pods that share a route.
type plannedChange struct {
	preview.Route
	Pods []string `json:"pods"`
}

func newPlanReport(set *v1alpha1.CloneSet, rollout *preview.Rollout) *planReport {
	return &planReport{
		Namespace: set.Namespace,
		Name:      set.Name,
		Changes:   groupByRoute(rollout.Pods),
		Waves:     rollout.Waves,
		Held:      whyOldPodsStay(&set.Spec.UpdateStrategy),
		Unchecked: rollout.Unchecked,
		Truncated: rollout.Truncated,
	}
}

func groupByRoute(pods []preview.PodReport) []plannedChange {
	var changes []plannedChange
	for _, pod := range pods {
		if pod.Next == nil {
			continue
		}
		sameRoute := func(change plannedChange) bool { return reflect.DeepEqual(change.Route, *pod.Next) }
		i := slices.IndexFunc(changes, sameRoute)
		if i < 0 {
			i = len(changes)
			changes = append(changes, plannedChange{Route: *pod.Next})
		}
		changes[i].Pods = append(changes[i].Pods, pod.Name)
	}
	return changes
}

func (r *planReport) describe(out *textWriter) {
	out.linef("CloneSet %s/%s", r.Namespace, r.Name)
	if len(r.Changes) == 0 && len(r.Waves) == 0 {
		out.linef("  no pod changes")
	}
	for _, change := range r.Changes {
		change.describe(out)
	}
	if r.Held != "" {
		out.linef("  %s", r.Held)
	}
	if r.Unchecked != "" {
		out.linef("  admission was not checked, so the controller may replace or refuse pods instead: %s", r.Unchecked)
	}
	for i, wave := range r.Waves {
		out.linef("  wave %d: %s", i+1, describeWave(wave))
	}
	if r.Truncated {
		out.linef("  later waves are not shown")
	}
}

func (c plannedChange) describe(out *textWriter) {
	out.linef("  %d pods: %s", len(c.Pods), strings.TrimSuffix(c.Method+": "+c.Cause, ": "))
	if len(c.Restarts) > 0 {
		out.linef("  containers that restart: %s", strings.Join(c.Restarts, ", "))
	} else if c.Resizes {
		out.linef("  resized, with no restart")
	}
}

// describeWave returns a text such as "recreate web-a, web-b; create 2".
func describeWave(wave preview.Wave) string {
	var parts []string
	if len(wave.Update) > 0 {
		parts = append(parts, "update "+apiobject.SampleNames(wave.Update))
	}
	if len(wave.Recreate) > 0 {
		parts = append(parts, "recreate "+apiobject.SampleNames(wave.Recreate))
	}
	if len(wave.Delete) > 0 {
		parts = append(parts, "delete "+apiobject.SampleNames(wave.Delete))
	}
	if wave.Create > 0 {
		parts = append(parts, fmt.Sprint("create ", wave.Create))
	}
	return strings.Join(parts, "; ")
}
