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
	small := newSet(1, "")
	long := strings.Repeat("a", 100_000)
	tests := map[string]struct{ input, want string }{
		"replicas at the limit": {
			input: newSet(10_000, ""),
			want:  "wave 1: create 10000",
		},
		"replicas beyond the limit": {
			input: newSet(10_001, ""),
			want:  "10001 pods, and plan takes at most 10000",
		},
		"many large pods": {
			input: newSet(5000, long),
			want:  "plan takes at most 256 MiB",
		},
		"Lists at the limit": {
			input: inLists(8, small),
			want:  "wave 1: create 1",
		},
		"Lists beyond the limit": {
			input: inLists(9, small),
			want:  "Lists are nested more than 8 deep",
		},
		"too many sets": {
			input: strings.Repeat("---\n"+small+"\n", 501),
			want:  "plan takes at most 500",
		},
		"a large file": {
			input: small + "\n" + strings.Repeat("# "+long+"\n", 90),
			want:  "plan takes at most 8 MiB",
		},
		"a few aliases": {
			input: "---\n" + small + "\n---\n{apiVersion: &a v1, kind: *a}",
			want:  "wave 1: create 1",
		},
		"aliases that make a file large": {
			input: "{apiVersion: v1, kind: A, a: &a " + long + ", b: [" + strings.Repeat("*a, ", 100) + "]}",
			want:  "aliases are expanded",
		},
		"an alias within itself": {
			input: "a: &a [*a]",
			want:  "aliases are expanded",
		},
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
