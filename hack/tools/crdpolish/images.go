package main

import (
	"cmp"
	"math"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// polishImageKind also adds v1beta1, which has the same fields and is the stored version.
func polishImageKind(crd *apiextensionsv1.CustomResourceDefinitionSpec) {
	alpha := &crd.Versions[0]
	root := alpha.Schema.OpenAPIV3Schema
	// The date-time format admits more than Go decodes, and one such object would stop an informer.
	walk("", root, func(_ string, s *schema) {
		if s.Format == "date-time" {
			s.Pattern = `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
		}
		if s.Format == "int32" {
			limitToInt32(s)
		}
	})
	switch crd.Names.Kind {
	case "ImagePullJob":
		polishJob(root, "image")
		edit(root, fixTermsOfPulls, "spec")
	case "ImageListPullJob":
		polishJob(root, "images")
	}

	beta := *alpha.DeepCopy()
	beta.Name = "v1beta1"
	beta.Storage = true
	alpha.Storage = false
	crd.Versions = append(crd.Versions, beta)
}

// limitToInt32 states the bounds, since API servers do not enforce the format.
func limitToInt32(s *schema) {
	s.Minimum = cmp.Or(s.Minimum, new(float64(math.MinInt32)))
	s.Maximum = cmp.Or(s.Maximum, new(float64(math.MaxInt32)))
}

// refuseFractions catches a number such as 1.0000000001, which is near enough for the type integer.
func refuseFractions(_ string, s *schema) {
	if s.Type == "integer" {
		rule := apiextensionsv1.ValidationRule{Rule: "type(self) == int", Message: "must be a whole number"}
		s.XValidations = append(s.XValidations, rule)
	}
}

// termsOfPulls are the fields that go into each node's task.
var termsOfPulls = []string{
	"pullSecrets",
	"pullPolicy",
	"imagePullPolicy",
	"sandboxConfig",
	"completionPolicy.type",
	"completionPolicy.activeDeadlineSeconds",
}

// polishJob refuses the edits that a finished job would ignore: all but its TTL.
func polishJob(root *schema, imageField string) {
	edit(root, labelSelector, "spec", "selector")
	edit(root, labelSelector, "spec", "podSelector")
	edit(root, func(spec *schema) { walk("", spec, refuseFractions) }, "spec")
	for _, field := range slices.Concat([]string{imageField, "selector", "podSelector", "parallelism"}, termsOfPulls) {
		root.XValidations = append(root.XValidations, apiextensionsv1.ValidationRule{
			Rule:      "!has(oldSelf.status) || !has(oldSelf.status.completionTime) || " + unchanged(".spec", field),
			Message:   "the job has ended; create a new one",
			FieldPath: ".spec." + field,
		})
	}
}

func fixTermsOfPulls(spec *schema) {
	for _, field := range append([]string{"image"}, termsOfPulls...) {
		spec.XValidations = append(spec.XValidations, apiextensionsv1.ValidationRule{
			Rule:      unchanged("", field),
			Message:   "is immutable; create a new job",
			FieldPath: "." + field,
		})
	}
}

// unchanged avoids optional values, whose comparison CEL cannot estimate the cost of.
func unchanged(parent, field string) string {
	rule := "(has(selfPATH) ? has(oldSelfPATH) && selfPATH == oldSelfPATH : !has(oldSelfPATH))"
	if field == "pullSecrets" { // typed clients drop an empty list
		rule = "(has(selfPATH) && size(selfPATH) > 0 ? has(oldSelfPATH) && selfPATH == oldSelfPATH" +
			" : !has(oldSelfPATH) || size(oldSelfPATH) == 0)"
	}
	return strings.ReplaceAll(rule, "PATH", parent+"."+field)
}
