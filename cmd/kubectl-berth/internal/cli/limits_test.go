package cli

import (
	"fmt"
	"strings"
	"testing"
)

// newSet is a CloneSet in one line of YAML that the canned server does not have.
func newSet(replicas int, argument string) string {
	return fmt.Sprintf(`{apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, metadata: {name: new}, `+
		`spec: {replicas: %d, selector: {matchLabels: {app: new}}, template: {metadata: {labels: {app: new}}, `+
		`spec: {containers: [{name: web, image: "web:v1", args: [%q]}]}}}}`, replicas, argument)
}

func inLists(depth int, item string) string {
	return strings.Repeat("{apiVersion: v1, kind: List, items: [", depth) + item + strings.Repeat("]}", depth)
}

func TestPlanRefusesWhatIsBeyondItsLimits(t *testing.T) {
	small, long := newSet(1, ""), strings.Repeat("a", 100_000)
	tests := map[string]struct{ input, want string }{
		"replicas at the limit":     {newSet(10_000, ""), "wave 1: create 10000"},
		"replicas beyond the limit": {newSet(10_001, ""), "10001 pods, and plan takes at most 10000"},
		"many large pods":           {newSet(5000, long), "plan takes at most 256 MiB"},
		"Lists at the limit":        {inLists(8, small), "wave 1: create 1"},
		"Lists beyond the limit":    {inLists(9, small), "Lists are nested more than 8 deep"},
		"too many sets":             {strings.Repeat("---\n"+small+"\n", 501), "plan takes at most 500"},
		"a large file":              {small + "\n" + strings.Repeat("# "+long+"\n", 90), "plan takes at most 8 MiB"},
		"a few aliases":             {"---\n" + small + "\n---\n{apiVersion: &a v1, kind: *a}", "wave 1: create 1"},
		"aliases that make a file large": {
			"{apiVersion: v1, kind: A, a: &a " + long + ", b: [" + strings.Repeat("*a, ", 100) + "]}",
			"aliases are expanded",
		},
		"an alias within itself": {"a: &a [*a]", "aliases are expanded"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			output, _ := newCannedServer(t).run(test.input, "plan", "-f", "-")
			if !strings.Contains(output, test.want) {
				t.Errorf("want %q in %.300q", test.want, output)
			}
		})
	}
}
