// Package crdfields lists the fields in Berth's CRD schemas, with values that Go's types cannot hold.
package crdfields

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Item stands in a path for an item of a list.
const Item = "[]"

// Schema is one served version of one kind.
type Schema struct {
	Kind, Plural, Version string
	// Fields are the spec, the status and all that is in them.
	Fields []Field
}

// Field is a place in an object. The path into a map takes the key "key".
type Field struct {
	Path   []string
	schema *property
}

type property struct {
	Type                 string               `json:"type"`
	Format               string               `json:"format"`
	IntOrString          bool                 `json:"x-kubernetes-int-or-string"`
	Untyped              bool                 `json:"x-kubernetes-preserve-unknown-fields"`
	Properties           map[string]*property `json:"properties"`
	AdditionalProperties *property            `json:"additionalProperties"`
	Items                *property            `json:"items"`
}

type definition struct {
	Spec struct {
		Names    struct{ Kind, Plural string }
		Versions []struct {
			Name   string
			Schema struct{ OpenAPIV3Schema property }
		}
	}
}

// Read returns the schemas of one group's CRDs in a directory.
func Read(directory, group string) ([]Schema, error) {
	paths, err := filepath.Glob(filepath.Join(directory, group+"_*.yaml"))
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no CRD", directory)
	}
	var schemas []Schema
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var crd definition
		err = yaml.Unmarshal(data, &crd)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, version := range crd.Spec.Versions {
			schema := Schema{Kind: crd.Spec.Names.Kind, Plural: crd.Spec.Names.Plural, Version: version.Name}
			for _, part := range []string{"spec", "status"} {
				fields := fieldsIn([]string{part}, version.Schema.OpenAPIV3Schema.Properties[part])
				schema.Fields = append(schema.Fields, fields...)
			}
			schemas = append(schemas, schema)
		}
	}
	return schemas, nil
}

// fieldsIn returns nothing for a nil schema, such as that of a RolloutPolicy's status.
func fieldsIn(path []string, schema *property) []Field {
	if schema == nil {
		return nil
	}
	children := map[string]*property{"key": schema.AdditionalProperties, Item: schema.Items}
	maps.Copy(children, schema.Properties)
	fields := []Field{{Path: path, schema: schema}}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		fields = append(fields, fieldsIn(slices.Concat(path, []string{name}), children[name])...)
	}
	return fields
}

func (f Field) String() string { return strings.Join(f.Path, ".") }

// BadValues returns values that look like the field's type, but on which its Go type fails or hangs.
func (f Field) BadValues() []any {
	nearlyWhole := json.Number("1.0000000001")
	beyondInt32 := json.Number("9999999999")
	beyondInt64 := json.Number("1e19")
	switch {
	case f.schema.IntOrString, f.schema.Format == "int32":
		return []any{beyondInt32, nearlyWhole, beyondInt64, json.Number("-2147483649")}
	case f.schema.Type == "integer":
		return []any{nearlyWhole, beyondInt64}
	case f.schema.Format == "date-time":
		return []any{"2024-01-01t00:00:00z", "2024-01-01T00:00:00+99:99", "2024-01-01"}
	case f.schema.Untyped: // a quantity
		return []any{"1e-999999999", "1e999999999", "1" + strings.Repeat("0", 2000), "lots"}
	default:
		return nil
	}
}

// OneOfEachType returns a value of each JSON type.
func OneOfEachType() []any {
	return []any{nil, true, 0.5, "text", []any{[]any{}}, map[string]any{"key": map[string]any{}}}
}

// Alone returns an object that has this field, with the value, and nothing else.
func (f Field) Alone(value any) map[string]any {
	object := map[string]any{}
	f.Set(object, value)
	return object
}

// Set gives the field a value in object, and makes the maps and lists on the way. Of a list it takes the first item.
func (f Field) Set(object map[string]any, value any) {
	set(object, f.Path, value)
}

func set(parent any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if path[0] == Item {
		list, _ := parent.([]any)
		if len(list) == 0 {
			list = []any{nil}
		}
		list[0] = set(list[0], path[1:], value)
		return list
	}
	object, _ := parent.(map[string]any)
	if object == nil {
		object = map[string]any{}
	}
	object[path[0]] = set(object[path[0]], path[1:], value)
	return object
}
