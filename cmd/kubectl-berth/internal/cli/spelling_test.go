package cli

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
)

func asJSON(t *testing.T, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestUndoWritesTheTemplateAsItWasWritten(t *testing.T) {
	// Each is the spec of a template.
	tests := map[string]struct{ earlier, stored string }{
		"no default is added": {
			earlier: `{containers: [{name: a, image: "a:1", ports: [{containerPort: 80}],
				readinessProbe: {httpGet: {port: 80}}}], volumes: [{name: v, configMap: {name: c}}]}`,
			stored: `{containers: [{name: a, image: "a:2"}]}`,
		},
		"a default that the user spells out stays": {
			earlier: `{dnsPolicy: ClusterFirst, containers: [{name: a, image: "a:1", imagePullPolicy: Always}]}`,
			stored:  `{dnsPolicy: ClusterFirst, containers: [{name: a, image: "a:2", imagePullPolicy: Always}]}`,
		},
		"a quantity keeps its form in a container that moves": {
			earlier: `{containers: [{name: b, image: b}, {name: a, image: a, resources: {limits: {cpu: 0.5}}}]}`,
			stored:  `{containers: [{name: a, image: a, resources: {limits: {cpu: 0.5}}}]}`,
		},
		"a deprecated field stays": {
			earlier: `{serviceAccount: s, containers: [{name: a, image: "a:1"}]}`,
			stored:  `{serviceAccount: s, containers: [{name: a, image: "a:2"}]}`,
		},
		"a value that is the default only of the other image stays": {
			earlier: `{containers: [{name: a}], initContainers: [{name: i, image: "i:1", imagePullPolicy: Always}]}`,
			stored:  `{containers: [{name: a}], initContainers: [{name: i, image: "i:latest"}]}`,
		},
		"an empty value that means something stays": {
			earlier: `{automountServiceAccountToken: false, terminationGracePeriodSeconds: 0, containers: [{name: a}]}`,
			stored:  `{containers: [{name: a}]}`,
		},
		"what cannot be decoded goes": {
			earlier: `{containers: [{name: a, resources: {limits: {cpu: "1"}}}]}`,
			stored:  `{containers: [{name: a, resources: {limits: {cpu: "1e-999999999"}}}]}`,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			want := asJSON(t, "spec: "+test.earlier)
			var template corev1.PodTemplateSpec
			if err := json.Unmarshal(want, &template); err != nil {
				t.Fatal(err)
			}
			target := &revision.Revision{Template: podtemplate.Defaulted(&template)}
			spelled, err := spellLike(target, asJSON(t, "spec: "+test.stored))
			if err != nil {
				t.Fatal(err)
			}
			got, err := json.Marshal(spelled)
			if diff := cmp.Diff(string(want), string(got)); diff != "" || err != nil {
				t.Errorf("%v: %s", err, diff)
			}
		})
	}
}
