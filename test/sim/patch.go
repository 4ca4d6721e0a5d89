package sim

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// members maps an object's top-level JSON members to its Go fields.
var members = map[string]string{
	"metadata": "ObjectMeta",
	"spec":     "Spec",
	"status":   "Status",
	"data":     "Data",
	"revision": "Revision",
}

// patcher returns what a patch to a subresource makes of an object.
type patcher func(stored object, data []byte, subresource string) (object, error)

var patchTypes = map[types.PatchType]patcher{types.JSONPatchType: patched, types.StrategicMergePatchType: merged}

// patched applies a JSON patch with the API server's library. To save time, only the
// top-level members that the patch names are encoded.
func patched(stored object, data []byte, subresource string) (object, error) {
	patch, err := jsonpatch.DecodePatch(data)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	named, changed := map[string]any{}, map[string]bool{}
	for _, operation := range patch {
		path, _ := operation.Path()
		name, _, _ := strings.Cut(path[1:], "/")
		named[name] = member(stored, members[name]).Addr().Interface()
		changed[name] = changed[name] || operation.Kind() != "test"
	}
	document, err := json.Marshal(named)
	if err != nil {
		return nil, err
	}
	document, err = patch.Apply(document)
	if err != nil {
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
			Code:    422,
			Reason:  metav1.StatusReasonInvalid,
			Details: &metav1.StatusDetails{},
		}}
	}
	var results map[string]json.RawMessage
	if err := json.Unmarshal(document, &results); err != nil {
		return nil, err
	}
	maps.DeleteFunc(results, func(name string, _ json.RawMessage) bool {
		return !changed[name] || !writable(stored, name, subresource)
	})
	return withMembers(stored, results)
}

// merged is patched for a strategic merge patch.
func merged(stored object, data []byte, subresource string) (object, error) {
	var parts map[string]json.RawMessage
	if err := json.Unmarshal(data, &parts); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	results := map[string]json.RawMessage{}
	for name, part := range parts {
		if !writable(stored, name, subresource) {
			continue
		}
		original := member(stored, members[name]).Addr().Interface()
		document, err := json.Marshal(original)
		if err != nil {
			return nil, err
		}
		results[name], err = strategicpatch.StrategicMergePatch(document, part, original)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	}
	return withMembers(stored, results)
}

// withMembers returns a shallow copy of an object, with some top-level members replaced.
func withMembers(stored object, replacements map[string]json.RawMessage) (object, error) {
	shallow := reflect.New(reflect.TypeOf(stored).Elem())
	shallow.Elem().Set(reflect.ValueOf(stored).Elem())
	next := shallow.Interface().(object)
	for name, replacement := range replacements {
		target := member(next, members[name])
		target.SetZero()
		if err := json.Unmarshal(replacement, target.Addr().Interface()); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	}
	return next, nil
}

// writable leaves all metadata open to a status write: pods allow that, and others need its resourceVersion.
func writable(stored object, name, subresource string) bool {
	_, isPod := stored.(*corev1.Pod)
	switch subresource {
	case "status":
		return name == "status" || name == "metadata"
	case "resize":
		return isPod && name == "spec"
	default:
		return name != "status"
	}
}
