package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/sim"
)

// In this history the step's pod is the only one that serves, and must restart. A quarter of an hour later comes the
// user's way out.
const impasse = `seed 4
2s %s image=unready
0s take-steps 1:5s,50%%:manual Rollback checked
0s use variable
6s %s image=v1
1s config 2
15m0s %s
`

func TestTheWaysOutOfAStepThatLeavesNoMove(t *testing.T) {
	kinds := []struct{ name, create, edit, complete string }{
		{"CloneSet", "set web", "set web", "CloneSet is available"},
		{"Deployment", "workload deployment", "edit", "All pods are updated and available"},
		{"StatefulSet", "workload statefulset", "edit", "All pods are updated and available"},
	}
	for _, kind := range kinds {
		waysOut := map[string]string{
			"a higher maxUnavailable": kind.edit + " unavailable=100%",
			"a full promotion":        "decide PromoteFully",
		}
		for name, wayOut := range waysOut {
			t.Run(kind.name+" with "+name, func(t *testing.T) {
				expectImpasseAndThen(t, fmt.Sprintf(impasse, kind.create, kind.edit, wayOut), kind.complete)
			})
		}
	}
}

func expectImpasseAndThen(t *testing.T, text, message string) {
	t.Helper()
	history, err := sim.Parse(text)
	if err != nil {
		t.Fatal(err)
	}

	trace := sim.Trace(history)

	if err := sim.Run(history); err != nil {
		t.Fatal(err)
	}
	reportedAt := slices.IndexFunc(trace, says(berthv1alpha1.ReasonStepsNotPossible))
	if reportedAt < 0 {
		t.Fatal("no status says that the step cannot be reached")
	}
	if !slices.ContainsFunc(trace[reportedAt:], says(message)) {
		t.Errorf("no later status says %q", message)
	}
}

func says(text string) func(line string) bool {
	return func(line string) bool { return strings.Contains(line, text) }
}
