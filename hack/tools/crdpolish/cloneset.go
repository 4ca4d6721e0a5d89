package main

import (
	"math"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func polishCloneSetSpec(spec *schema) {
	edit(spec, countOrPercentage, "scaleStrategy", "maxUnavailable")
	for _, field := range []string{"partition", "maxUnavailable", "maxSurge"} {
		edit(spec, countOrPercentage, "updateStrategy", field)
	}
	edit(spec, labelSelector, "selector")
	edit(spec, selectorLimits, "selector")
	edit(spec, embeddedCoreType, "volumeClaimTemplates")
	edit(spec, podTemplate, "template")
}

func countOrPercentage(s *schema) {
	s.MaxLength = new(int64(11))
	s.XValidations = apiextensionsv1.ValidationRules{{
		Rule:    `type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^[0-9]{1,7}%$')`,
		Message: `must be a whole number from 0 to 2147483647, or a whole percentage such as "20%"`,
	}}
}

func labelSelector(s *schema) {
	edit(s, func(expressions *schema) {
		edit(expressions.Items.Schema, oneOf("In", "NotIn", "Exists", "DoesNotExist"), "operator")
	}, "matchExpressions")
}

// selectorLimits bounds what every sync matches against every pod.
func selectorLimits(s *schema) {
	edit(s, func(labels *schema) { labels.MaxProperties = new(int64(100)) }, "matchLabels")
	edit(s, func(expressions *schema) {
		expressions.MaxItems = new(int64(100))
		edit(expressions.Items.Schema, func(values *schema) { values.MaxItems = new(int64(100)) }, "values")
	}, "matchExpressions")
}

func podTemplate(template *schema) {
	embeddedCoreType(template)
	template.Required = []string{"spec"}
	edit(template, func(pod *schema) {
		pod.Required = []string{"containers"}
		delete(pod.Properties, "ephemeralContainers")
		edit(pod, func(s *schema) { s.MinItems = new(int64(1)) }, "containers")
		edit(pod, oneOf("Always"), "restartPolicy")
		pod.XValidations = apiextensionsv1.ValidationRules{{
			Rule:      "!has(self.activeDeadlineSeconds)",
			Message:   "a CloneSet's pods run until they are deleted",
			FieldPath: ".activeDeadlineSeconds",
			Reason:    new(apiextensionsv1.FieldValueForbidden),
		}}
	}, "spec")
}

// Pod validation allows a repeated key in most keyed lists (env, ports), but not in these.
var uniquelyNamedLists = map[string]bool{"containers": true, "initContainers": true, "volumes": true}

// embeddedCoreType makes the schema accept all that a Deployment does and store it as
// written. Pod validation judges the rest.
func embeddedCoreType(root *schema) {
	description := root.Description
	walk("", root, func(_ string, s *schema) {
		s.Description = firstSentence(s.Description)
		s.Default = nil
		s.Required = nil
		s.Enum = nil
		s.XValidations = nil
	})
	walk("", root, func(name string, s *schema) {
		switch {
		case name == "metadata" && s.Properties != nil:
			objectMeta(s)
		case s.XIntOrString && s.Pattern != "":
			quantity(s)
		case s.XIntOrString:
			s.Minimum = new(float64(math.MinInt32))
			s.Maximum = new(float64(math.MaxInt32))
		case s.XListType != nil && uniquelyNamedLists[name]:
			s.Items.Schema.Required = s.XListMapKeys
		case s.XListType != nil:
			s.XListType = new("atomic")
			s.XListMapKeys = nil
		}
	})
	root.Description = description
}

// objectMeta adds the fields that tools leave in exported manifests.
func objectMeta(s *schema) {
	s.Properties["creationTimestamp"] = schema{Type: "string", Format: "date-time", Nullable: true}
	s.Properties["generateName"] = schema{Type: "string"}
}

// quantity accepts a string or any number (cpu: 0.5). A structural schema cannot name
// such a union, so it goes without a type and rules out objects, lists and booleans.
func quantity(s *schema) {
	*s = schema{
		Description:            s.Description,
		XPreserveUnknownFields: new(true),
		// Parsing takes time in proportion to the exponent.
		Pattern:   `^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$`,
		MaxLength: new(int64(64)),
		// No object and no list can meet these bounds.
		MinProperties: new(int64(1)),
		MaxProperties: new(int64(0)),
		MinItems:      new(int64(1)),
		MaxItems:      new(int64(0)),
		Not:           &schema{Enum: []apiextensionsv1.JSON{{Raw: []byte("true")}, {Raw: []byte("false")}}},
	}
}

func oneOf(values ...string) func(*schema) {
	return func(s *schema) {
		for _, value := range values {
			s.Enum = append(s.Enum, apiextensionsv1.JSON{Raw: []byte(`"` + value + `"`)})
		}
	}
}

// firstSentence keeps the CRD under the 256 KiB that client-side apply can record.
func firstSentence(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if sentence, _, found := strings.Cut(text, ". "); found {
		return sentence + "."
	}
	return text
}
