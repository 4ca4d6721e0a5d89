package cli

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const deploymentAsYAML = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers: [{name: web, image: "web:v1"}]
`

func deploymentWith(oldAndNew ...string) string {
	return strings.NewReplacer(oldAndNew...).Replace(deploymentAsYAML)
}

func TestPlanOfADeploymentThatHasNotOptedIn(t *testing.T) {
	const howTo = `to opt in to updates in place, it needs the label berth.dev/in-place: "true" in its pod template`
	tests := map[string]struct {
		input, flags string
		prepare      func(*cannedServer)
		fails        bool
		want         []string
	}{
		"a new image": {
			input: deploymentWith("web:v1", "web:v2"),
			want: []string{
				"Deployment default/web 4 pods: recreate: it has not opted in its own controller replaces them",
				howTo + " opting in replaces its 4 pods once; after that, a change like this one would give: " +
					"4 pods: in-place: spec.containers[0].image containers that restart: web wave 1: update web-0",
			},
		},
		"as JSON": {
			input: deploymentWith("web:v1", "web:v2"),
			flags: "-o json",
			want:  []string{`"kind": "Deployment"`, `"notInPlace": "it has not opted in", "optIn": {`, `"pods": 4`},
		},
		"no change, since containers are merged by name and keep their defaults": {
			input: deploymentAsYAML,
			want:  []string{"no pod changes " + howTo, "a new image would give: 4 pods: in-place"},
		},
		"a field that was applied last time goes": {
			input: deploymentAsYAML,
			prepare: func(c *cannedServer) {
				c.annotate(corev1.LastAppliedConfigAnnotation, `{"spec":{"template":{"spec":{"hostname":"a"}}}}`)
				c.deployment().Spec.Template.Spec.Hostname = "a"
				c.replicaSets[0].Spec.Template.Spec.Hostname = "a"
			},
			want: []string{"would give: 4 pods: recreate", "spec.hostname"},
		},
		"before Berth is installed": {
			input:   deploymentAsYAML,
			prepare: func(c *cannedServer) { c.refusals["rolloutstates"] = http.StatusNotFound },
			want:    []string{howTo},
		},
		"one that does not exist": {
			input: deploymentWith("{name: web}", "{name: new, namespace: default}"),
			want:  []string{"Deployment default/new", "wave 1: create 4 " + howTo},
		},
		"the label is added": {
			input: deploymentWith("labels: {app: web}", `labels: {app: web, berth.dev/in-place: "true"}`),
			want:  []string{"4 pods: recreate: its pods are from before it opted in"},
		},
		"the label is added where Berth does not serve it": {
			input:   deploymentWith("labels: {app: web}", `labels: {app: web, berth.dev/in-place: "true"}`),
			prepare: func(c *cannedServer) { c.refusals["rolloutstates"] = http.StatusNotFound },
			fails:   true,
			want:    []string{"lacks the RolloutState CRD"},
		},
		"the label lacks its quotes": {
			input: deploymentWith("labels: {app: web}", "labels: {app: web, berth.dev/in-place: true}"),
			fails: true,
			want:  []string{"document 1", "cannot unmarshal bool", "spec.template.metadata.labels"},
		},
		"an option has a bad value": {
			input: deploymentWith("{name: web}", "{name: web, annotations: {berth.dev/max-unavailable: one}}"),
			want:  []string{`warning: berth.dev/max-unavailable is "one"`},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := newServerWith(t, deploymentKind, optedOut("v1"))
			c.addRunningPods()
			if test.prepare != nil {
				test.prepare(c)
			}
			c.expectWithInput(test.input, "plan -f - "+test.flags, !test.fails, test.want...)
		})
	}
}

func TestPlanPassesOverWhatHasNotOptedInBesideACloneSet(t *testing.T) {
	c := newCannedServer(t)
	c.refusals["deployments"] = http.StatusForbidden
	set := "---\n" + newSet(1, "") + "\n---\n"
	c.expectWithInput(set+deploymentAsYAML, "plan -f -", true, "wave 1: create 1 passed over deployment/web")
	c.expectWithInput(set+deploymentWith("apps/v1", "apps/v1beta1"), "plan -f -", true, "passed over")

	labelled := deploymentWith("labels: {app: web}", `labels: {berth.dev/in-place: "true"}`)
	c.expectWithInput(set+labelled, "plan -f -", false, "document 2")
}

func TestJSONOfACloneSetHasOnlyTheReleasedKeys(t *testing.T) {
	expectKeys := func(output string, want ...string) {
		t.Helper()
		var object map[string]any
		err := json.Unmarshal([]byte(strings.Trim(output, "[]\n")), &object)
		if got := slices.Sorted(maps.Keys(object)); !slices.Equal(got, want) {
			t.Errorf("the keys are %q, want %q: %v", got, want, err)
		}
	}
	status, _ := newCannedServer(t).run("", "status", "web", "-o", "json")
	expectKeys(status, "name", "pods", "replicas", "status")
	plan, _ := newCannedServer(t).run(newSet(1, ""), "plan", "-f", "-", "-o", "json")
	expectKeys(plan, "changes", "name", "namespace", "waves")
}
