package cli

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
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
			err := json.Unmarshal(want, &template)
			if err != nil {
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

func TestFieldsGoBackToThoseWhoApply(t *testing.T) {
	// Each maps a manager to its fields within the spec. All but the plugin and kubectl-edit apply.
	type owners map[string]string
	const (
		selector  = `"f:selector":{}`
		partition = `"f:updateStrategy":{"f:partition":{}}`
		paused    = `"f:updateStrategy":{"f:paused":{}}`
		replicas  = `"f:replicas":{}`
	)
	tests := map[string]struct{ before, after, want owners }{
		"nobody applies": {
			before: owners{"kubectl-edit": selector},
			after:  owners{"kubectl-edit": selector, fieldManager: partition},
		},
		"a new field goes to the applier of the whole set": {
			before: owners{"scaler": replicas, "helm": selector},
			after:  owners{"scaler": replicas, "helm": selector, fieldManager: partition},
			want:   owners{"scaler": replicas, "helm": selector + "," + partition, fieldManager: ""},
		},
		"an applier of a part gets no new field": {
			before: owners{"scaler": replicas, "kubectl-edit": selector},
			after:  owners{"scaler": replicas, "kubectl-edit": selector, fieldManager: partition},
		},
		"an applier that lost its only field gets it back": {
			before: owners{"canary": partition, "helm": selector},
			after:  owners{"helm": selector, fieldManager: partition},
			want:   owners{"canary": partition, "helm": selector, fieldManager: ""},
		},
		"a pause stays the plugin's": {
			before: owners{"helm": selector},
			after:  owners{"helm": selector, fieldManager: paused},
		},
	}
	entriesOf := func(o owners) (entries []metav1.ManagedFieldsEntry) {
		for manager, fields := range o {
			entry := metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationApply}
			if manager == fieldManager || manager == "kubectl-edit" {
				entry.Operation = metav1.ManagedFieldsOperationUpdate
			}
			entry.FieldsV1 = metav1.NewFieldsV1("{}")
			if fields != "" {
				entry.FieldsV1 = metav1.NewFieldsV1(`{"f:spec":{` + fields + `}}`)
			}
			entries = append(entries, entry)
		}
		return entries
	}
	byManager := func(entries []metav1.ManagedFieldsEntry) map[string]string {
		fields := map[string]string{}
		for _, entry := range entries {
			fields[entry.Manager] = entry.FieldsV1.GetRawString()
		}
		return fields
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			set := &v1alpha1.CloneSet{ObjectMeta: metav1.ObjectMeta{ManagedFields: entriesOf(test.after)}}
			set.Spec.UpdateStrategy.Paused = true
			got, err := withFieldsHandedBack(entriesOf(test.before), set)
			if diff := cmp.Diff(byManager(entriesOf(test.want)), byManager(got)); diff != "" || err != nil {
				t.Errorf("%v: %s", err, diff)
			}
		})
	}
}
