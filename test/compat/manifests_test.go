package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/test/programs"
)

// crd is as much of a CustomResourceDefinition as clients depend on.
type crd struct {
	Spec struct {
		Scope string
		Names struct {
			Kind, Plural           string
			ShortNames, Categories []string
		}
		Versions []struct {
			Name         string
			Served       bool
			Subresources map[string]json.RawMessage
			Schema       struct{ OpenAPIV3Schema schema }
		}
	}
}

type schema struct {
	Type                        string
	Default                     json.RawMessage
	Enum                        []json.RawMessage
	Required                    []string
	Properties                  map[string]schema
	Items, AdditionalProperties *schema
}

// crdFields reads each kind's names and subresources, and each field's type, default, named values and optionality.
func crdFields(t *testing.T, tree programs.Tree) sets.Set[string] {
	files, err := filepath.Glob(filepath.Join(tree.Source, "manifests", "crds", "*.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	facts := sets.New[string]()
	for _, file := range files {
		spec := readYAML[crd](t, file).Spec
		resource := spec.Names.Plural
		facts.Insert(fmt.Sprintf("%s is the %s kind %s", resource, spec.Scope, spec.Names.Kind))
		for _, name := range slices.Concat(spec.Names.ShortNames, spec.Names.Categories) {
			facts.Insert(resource + " answers to " + name)
		}
		for _, version := range spec.Versions {
			if !version.Served {
				continue
			}
			prefix := resource + " " + version.Name + " "
			for name, settings := range version.Subresources {
				facts.Insert(fmt.Sprintf("%s/%s %s", prefix, name, settings))
			}
			addFields(facts, prefix, version.Schema.OpenAPIV3Schema)
		}
	}
	return facts
}

func addFields(facts sets.Set[string], path string, s schema) {
	facts.Insert(path + " is of type " + s.Type)
	if s.Default != nil {
		facts.Insert(fmt.Sprintf("%s defaults to %s", path, s.Default))
	}
	for _, value := range s.Enum {
		facts.Insert(fmt.Sprintf("%s may be %s", path, value))
	}
	for name, field := range s.Properties {
		if !slices.Contains(s.Required, name) {
			facts.Insert(path + "." + name + " is optional")
		}
		addFields(facts, path+"."+name, field)
	}
	if s.Items != nil {
		addFields(facts, path+"[]", *s.Items)
	}
	if s.AdditionalProperties != nil {
		addFields(facts, path+".*", *s.AdditionalProperties)
	}
}

func chartValues(t *testing.T, tree programs.Tree) sets.Set[string] {
	facts := sets.New[string]()
	addValues(facts, "", readYAML[map[string]any](t, filepath.Join(tree.Source, "charts", "berth", "values.yaml")))
	return facts
}

func addValues(facts sets.Set[string], path string, values map[string]any) {
	for name, value := range values {
		facts.Insert(path + "." + name)
		if nested, ok := value.(map[string]any); ok {
			addValues(facts, path+"."+name, nested)
		}
	}
}

func readYAML[T any](t *testing.T, path string) T {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var value T
	err = yaml.Unmarshal(data, &value)
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return value
}
