// Package jsonpatch builds RFC 6902 patches whose tests act as preconditions.
package jsonpatch

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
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

// Test requires path to hold value; nil requires it to be absent.
func (p *Patch) Test(path string, value any) *Patch {
	// A repeat would only cost the API server time.
	if !slices.ContainsFunc(p.tests, func(test operation) bool { return test.Path == path && reflect.DeepEqual(test.Value, value) }) {
		p.tests = append(p.tests, operation{"test", path, value})
	}
	return p
}

// Add sets an object's member, or inserts into a list.
func (p *Patch) Add(path string, value any) *Patch {
	p.changes = append(p.changes, operation{"add", path, value})
	return p
}

// Replace overwrites what is at path.
func (p *Patch) Replace(path string, value any) *Patch {
	p.changes = append(p.changes, operation{"replace", path, value})
	return p
}

// Remove deletes what is at path.
func (p *Patch) Remove(path string) *Patch {
	p.changes = append(p.changes, operation{"remove", path, nil})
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

// Client is a typed client of the resource T.
type Client[T any] interface {
	Patch(ctx context.Context, name string, patchType types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// Send applies a patch that For or Named began. A failed test is a Conflict error.
func Send[T any](ctx context.Context, client Client[T], patch *Patch, subresources ...string) (patched T, err error) {
	data, err := patch.Marshal()
	if err != nil {
		return patched, err
	}
	patched, err = client.Patch(ctx, patch.name, types.JSONPatchType, data, metav1.PatchOptions{}, subresources...)
	return patched, AsConflict(err, schema.GroupResource{Resource: "object"}, patch.name)
}

// AsConflict turns the API server's answer to a failed test into a Conflict. That answer
// is an Invalid error which, unlike one from validation or admission, names no object.
func AsConflict(err error, resource schema.GroupResource, name string) error {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) {
		return err
	}
	if details := status.Status().Details; details == nil || details.Name != "" || len(details.Causes) > 0 {
		return err
	}
	return apierrors.NewConflict(resource, name, errors.New("it changed since it was read"))
}
