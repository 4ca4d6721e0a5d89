package cli

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/kube/apiobject"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// planReport is what plan prints for one workload.
type planReport struct {
	// Kind is left out for a CloneSet.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	plannedRollout
	// Warnings name what is wrong with the workload, or is missing from the plan.
	Warnings []string `json:"warnings,omitempty"`
	// OptIn is set for a workload that has not opted in.
	OptIn *plannedOptIn `json:"optIn,omitempty"`
}

// plannedRollout is what happens to a workload's pods.
type plannedRollout struct {
	Changes []plannedChange `json:"changes"`
	Waves   []preview.Wave  `json:"waves"`
	// Steps are those of the RolloutPolicy, if the rollout takes any. The one after the last is that to all pods.
	Steps []berthv1alpha1.RolloutStep `json:"steps,omitempty"`
	// NotInPlace says why the workload's own controller replaces the pods.
	NotInPlace string `json:"notInPlace,omitempty"`
	// Held says why old pods are left as they are.
	Held string `json:"held,omitempty"`
	// Unchecked says why admission's answers are not part of the plan.
	Unchecked string `json:"unchecked,omitempty"`
	// Truncated says that there are more waves.
	Truncated bool `json:"truncated,omitempty"`

	// firstStep is the one at which the waves begin.
	firstStep int
}

// plannedChange is the old pods that share a route.
type plannedChange struct {
	preview.Route
	Pods []string `json:"pods"`
}

func newPlannedRollout(rollout *preview.Rollout, held string) plannedRollout {
	planned := plannedRollout{
		Changes:   groupByRoute(rollout.Pods),
		Waves:     rollout.Waves,
		Held:      held,
		Unchecked: rollout.Unchecked,
		Truncated: rollout.Truncated,
	}
	canary := rollout.Canary
	if canary == nil || !canary.Phase.InSteps() {
		return planned
	}
	switch {
	case canary.Phase == berthv1alpha1.CanaryHeld:
		planned.Held = canary.Cause + ", so no pod is updated"
	case canary.Phase.Stopped():
		planned.Held = "the steps have stopped, in the phase " + string(canary.Phase) + ", until kubectl berth retry"
	default:
		planned.Steps = canary.Steps
		planned.firstStep = int(canary.Step)
	}
	return planned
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
	const indent = "  "
	out.linef("%s %s/%s", cmp.Or(r.Kind, cloneSetKind.Kind), r.Namespace, r.Name)
	lines := r.lines()
	for _, warning := range r.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	if r.OptIn != nil {
		lines = append(lines, r.OptIn.introduction()...)
	}
	for _, line := range lines {
		out.linef(indent+"%s", line)
	}
	if r.OptIn != nil && r.OptIn.Pods > 0 {
		for _, line := range r.OptIn.lines() {
			out.linef(indent+indent+"%s", line)
		}
	}
}

func (r plannedRollout) lines() (lines []string) {
	if len(r.Changes) == 0 && len(r.Waves) == 0 {
		lines = append(lines, "no pod changes")
	}
	for _, change := range r.Changes {
		lines = append(lines, change.lines()...)
	}
	if r.NotInPlace != "" && len(r.Steps) == 0 {
		lines = append(lines, "its own controller replaces them, as it would without Berth")
	}
	if r.Held != "" {
		lines = append(lines, r.Held)
	}
	if r.Unchecked != "" {
		const doubt = "admission was not checked, so the controller may replace or refuse pods instead: "
		lines = append(lines, doubt+r.Unchecked)
	}
	lines = append(lines, r.linesOfStep(0, "")...)
	for step := r.firstStep; step > 0 && step <= len(r.Steps)+1 && len(r.Waves) > 0; step++ {
		lines = append(lines, fmt.Sprintf("step %d: %s", step, describeStep(r.Steps, step)))
		lines = append(lines, r.linesOfStep(step, "  ")...)
	}
	if r.Truncated {
		lines = append(lines, "later waves are not shown")
	}
	return lines
}

func (r plannedRollout) linesOfStep(step int, indent string) (lines []string) {
	for i, wave := range r.Waves {
		if wave.Step == step {
			lines = append(lines, fmt.Sprintf("%swave %d: %s", indent, i+1, describeWave(wave)))
		}
	}
	return lines
}

func (c plannedChange) lines() []string {
	method := fmt.Sprintf("%d pods: %s", len(c.Pods), strings.TrimSuffix(c.Method+": "+c.Cause, ": "))
	switch {
	case len(c.Restarts) > 0:
		return []string{method, "containers that restart: " + strings.Join(c.Restarts, ", ")}
	case c.Resizes:
		return []string{method, "resized, with no restart"}
	default:
		return []string{method}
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
