package cli

import (
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// namedTemplate is one side of a diff.
type namedTemplate struct {
	name     string
	template *corev1.PodTemplateSpec
}

// diffTemplates returns the lines of a unified diff of two templates' YAML, or none if they are equal.
func diffTemplates(from, to namedTemplate) ([]string, error) {
	before, err := yaml.Marshal(from.template)
	if err != nil {
		return nil, err
	}
	after, err := yaml.Marshal(to.template)
	if err != nil {
		return nil, err
	}
	diff, err := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{
		FromFile: from.name,
		A:        difflib.SplitLines(strings.TrimSuffix(string(before), "\n")),
		ToFile:   to.name,
		B:        difflib.SplitLines(strings.TrimSuffix(string(after), "\n")),
		Context:  3,
	})
	if err != nil || diff == "" {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(diff, "\n"), "\n"), nil
}
