package sim

import (
	"encoding/json"
	"reflect"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var members = map[string]string{"metadata": "ObjectMeta", "spec": "Spec", "status": "Status", "data": "Data", "revision": "Revision"}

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
	if document, err = patch.Apply(document); err != nil {
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{Code: 422, Reason: metav1.StatusReasonInvalid, Details: &metav1.StatusDetails{}}}
	}

	shallow := reflect.New(reflect.TypeOf(stored).Elem())
	shallow.Elem().Set(reflect.ValueOf(stored).Elem())
	next := shallow.Interface().(object)
	var results map[string]json.RawMessage
	if err := json.Unmarshal(document, &results); err != nil {
		return nil, err
	}
	for name, result := range results {
		if target := member(next, members[name]); changed[name] && writable(stored, name, subresource) {
			target.SetZero()
			if err := json.Unmarshal(result, target.Addr().Interface()); err != nil {
				return nil, apierrors.NewBadRequest(err.Error())
			}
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
