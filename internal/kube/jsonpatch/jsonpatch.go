// Package jsonpatch builds RFC 6902 patches whose tests act as preconditions.
package jsonpatch

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Patch collects operations. All tests run before the first change.
type Patch struct {
	name           string
	tests, changes []operation
}

// For starts a patch that applies only to this object, not to a successor of the same name.
func For(object metav1.Object) *Patch {
	return Named(object.GetName()).Test("/metadata/uid", object.GetUID())
}

// Named starts a patch for whichever object has the name.
func Named(name string) *Patch { return &Patch{name: name} }

// AtVersion makes the patch apply only if the object has not changed at all.
func (p *Patch) AtVersion(resourceVersion string) *Patch {
	return p.Add("/metadata/resourceVersion", resourceVersion)
}

// AtGeneration makes the patch apply only if the spec has not changed. Some API servers give pods no generation.
func (p *Patch) AtGeneration(generation int64) *Patch {
	if generation == 0 {
		return p
	}
	return p.Test("/metadata/generation", generation)
}

// Test requires path to hold value; nil requires it to be absent. A repeated test is left out,
// since it would only cost the API server time.
func (p *Patch) Test(path string, value any) *Patch {
	isSame := func(test operation) bool { return test.Path == path && reflect.DeepEqual(test.Value, value) }
	if !slices.ContainsFunc(p.tests, isSame) {
		p.tests = append(p.tests, operation{Op: "test", Path: path, Value: value})
	}
	return p
}

// Add sets an object's member, or inserts into a list.
func (p *Patch) Add(path string, value any) *Patch {
	p.changes = append(p.changes, operation{Op: "add", Path: path, Value: value})
	return p
}

// Replace overwrites what is at path.
func (p *Patch) Replace(path string, value any) *Patch {
	p.changes = append(p.changes, operation{Op: "replace", Path: path, Value: value})
	return p
}

// Remove deletes what is at path.
func (p *Patch) Remove(path string) *Patch {
	p.changes = append(p.changes, operation{Op: "remove", Path: path})
	return p
}

// Marshal encodes the patch.
func (p *Patch) Marshal() ([]byte, error) {
	return json.Marshal(append(p.tests[:len(p.tests):len(p.tests)], p.changes...))
}

var escaper = strings.NewReplacer("~", "~0", "/", "~1")

// Member returns the path of a key in the object at path.
func Member(path, key string) string {
	return path + "/" + escaper.Replace(key)
}
