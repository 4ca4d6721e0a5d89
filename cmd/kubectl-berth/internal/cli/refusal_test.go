package cli

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestRefusalKeepsItsCauseAndOnlyAShortValue(t *testing.T) {
	long := strings.Repeat(`": `, longestEchoedValue)
	tests := map[string]struct {
		cause *field.Error
		want  string
	}{
		"a whole patch": {field.Invalid(field.NewPath("patch"), long, "unknown field"), "unknown field"},
		"a long object": {
			field.Invalid(field.NewPath("spec", "selector"), map[string]string{"a": long}, "field is immutable"),
			"spec.selector: field is immutable",
		},
		"a short value": {
			field.Invalid(field.NewPath("spec", "replicas"), -1, "is negative"),
			"spec.replicas: Invalid value: -1: is negative",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			refusal := errors.NewInvalid(schema.GroupKind{Kind: "Deployment"}, "web", field.ErrorList{test.cause})
			if got := withCauseFirst(refusal).Error(); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
