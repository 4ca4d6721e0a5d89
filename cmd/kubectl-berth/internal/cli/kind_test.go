package cli

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestKindsAreSpelledAsForKubectl(t *testing.T) {
	spellings := map[*kind][]string{
		cloneSetKind:    {"web", "clone/web", "CloneSets/web", "cloneset.apps.kruise.io/web"},
		deploymentKind:  {"deploy/web", "Deployment/web", "deployments.apps/web", "deployment.v1.apps/web"},
		statefulSetKind: {"sts/web", "statefulset/web", "statefulsets/web"},
		daemonSetKind:   {"ds/web", "daemonset.apps/web", "daemonsets/web"},
		nil:             {"pod/web", "/web", "statefulset.apps.kruise.io/web"},
	}
	for want, args := range spellings {
		for _, arg := range args {
			got, name, err := parseArgument(arg)
			if got != want || (err == nil) != (name == "web") {
				t.Errorf("%s is the %v %q: %v", arg, got, name, err)
			}
		}
	}
}

func TestABareNameThatIsNoCloneSetGetsAHint(t *testing.T) {
	newServerWith(t, deploymentKind, optedIn("v1")).expect("status web", false, "as in deployment/web")
}

func TestCompletion(t *testing.T) {
	// Cobra ends with a directive: 4 forbids file names, and 6 a space too.
	tests := map[string]struct{ typed, want string }{
		"a CloneSet":            {"w", "web :4"},
		"a kind":                {"d", "deployment/ daemonset/ :6"},
		"a kind's objects":      {"deployment/", "deployment/web :4"},
		"the kind stays as is":  {"deploy/w", "deploy/web :4"},
		"no object of the name": {"deploy/x", ":4"},
		"an unknown kind":       {"pod/", ":4"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := newServerWith(t, deploymentKind, optedIn("v1"))
			delete(c.refusals, "clonesets")
			if got := c.complete(test.typed); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestCompletionOffersKindsWithoutTheCloneSetCRD(t *testing.T) {
	c := newCannedServer(t)
	c.refusals["clonesets"] = http.StatusNotFound
	if got, want := c.complete("s"), "statefulset/ :6"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func (c *cannedServer) complete(typed string) string {
	output, _ := c.runWith("", func(flags []string) []string {
		return slices.Concat([]string{"__complete", "undo"}, flags, []string{typed})
	})
	candidates, _, _ := strings.Cut(output, "Completion ended")
	return strings.Join(strings.Fields(candidates), " ")
}
