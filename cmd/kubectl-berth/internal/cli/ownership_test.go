package cli

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// owners maps a manager to its fields within the spec. All but the plugin and kubectl-edit apply.
type owners map[string]string

func (o owners) entries() []metav1.ManagedFieldsEntry {
	var entries []metav1.ManagedFieldsEntry
	for manager, fields := range o {
		entry := metav1.ManagedFieldsEntry{
			Manager:   manager,
			Operation: metav1.ManagedFieldsOperationApply,
			FieldsV1:  metav1.NewFieldsV1("{}"),
		}
		if manager == fieldManager || manager == "kubectl-edit" {
			entry.Operation = metav1.ManagedFieldsOperationUpdate
		}
		if fields != "" {
			entry.FieldsV1 = metav1.NewFieldsV1(`{"f:spec":{` + fields + `}}`)
		}
		entries = append(entries, entry)
	}
	return entries
}

func fieldsByManager(entries []metav1.ManagedFieldsEntry) map[string]string {
	fields := map[string]string{}
	for _, entry := range entries {
		fields[entry.Manager] = entry.FieldsV1.GetRawString()
	}
	return fields
}

func TestFieldsGoBackToThoseWhoApply(t *testing.T) {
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
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			set := &v1alpha1.CloneSet{ObjectMeta: metav1.ObjectMeta{ManagedFields: test.after.entries()}}
			set.Spec.UpdateStrategy.Paused = true
			got, err := withFieldsHandedBack(test.before.entries(), cloneSet{set})
			if diff := cmp.Diff(fieldsByManager(test.want.entries()), fieldsByManager(got)); diff != "" || err != nil {
				t.Errorf("%v: %s", err, diff)
			}
		})
	}
}

func TestADeploymentsPauseNeverGoesToAnApplier(t *testing.T) {
	const selector, paused = `"f:selector":{}`, `"f:paused":{}`
	before := owners{"helm": selector}
	after := owners{"helm": selector, fieldManager: paused}
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{ManagedFields: after.entries()}}
	got, err := withFieldsHandedBack(before.entries(), workloadOf(d))
	if got != nil || err != nil {
		t.Errorf("the fields are %v: %v", fieldsByManager(got), err)
	}
}
