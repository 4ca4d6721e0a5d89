package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/quantities"
)

// dryRunApply returns the object as it is, or nil, and as kubectl apply would leave it, validated and defaulted by the
// API server.
func (s *session) dryRunApply(ctx context.Context, doc document) (live, applied apiobject.Object, err error) {
	if s.namespaceGiven && doc.namespace != "" && doc.namespace != s.namespace {
		return nil, nil, fmt.Errorf("its namespace %s is not the --namespace %s", doc.namespace, s.namespace)
	}
	namespace := cmp.Or(doc.namespace, s.namespace)
	client := s.clientFor(doc.kind, namespace)
	live, err = client.Get(ctx, doc.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		applied, err = s.dryRunCreate(ctx, namespace, doc)
		return nil, applied, withCauseFirst(err)
	}
	if err != nil {
		return nil, nil, err
	}
	patchType, patch, err := applyPatch(live, doc)
	if err != nil {
		return nil, nil, err
	}
	applied, err = client.Patch(ctx, doc.name, patchType, patch, metav1.PatchOptions{
		DryRun:          []string{metav1.DryRunAll},
		FieldValidation: metav1.FieldValidationStrict,
	})
	return live, applied, withCauseFirst(err)
}

// dryRunCreate sends the document as it was written. The typed client would drop the misspelled fields that the API
// server is to find.
func (s *session) dryRunCreate(ctx context.Context, namespace string, doc document) (apiobject.Object, error) {
	created := doc.kind.newObject()
	err := s.clientFor(doc.kind, namespace).GetClient().Post().
		Namespace(namespace).
		Resource(doc.kind.resource().Resource).
		Param("dryRun", metav1.DryRunAll).
		Param("fieldValidation", metav1.FieldValidationStrict).
		Body([]byte(doc.raw)).
		Do(ctx).
		Into(created)
	return created, err
}

// applyPatch returns the patch that kubectl apply would send: it sets what the document has, and removes what was
// last applied and the document lacks. Only for a built-in kind does it merge lists, such as containers by name.
func applyPatch(live apiobject.Object, doc document) (types.PatchType, []byte, error) {
	current, err := json.Marshal(live)
	if err != nil {
		return "", nil, err
	}
	original, err := lastApplied(live)
	if err != nil {
		return "", nil, err
	}
	if !doc.kind.isBuiltIn() {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(original, doc.raw, current)
		return types.MergePatchType, patch, err
	}

	if err := quantities.Check(doc.raw); err != nil {
		return "", nil, err
	}
	// For a value of the wrong type, neither the merge nor the API server's answer to a patch says where it is.
	if err := utiljson.Unmarshal(doc.raw, doc.kind.newObject()); err != nil {
		return "", nil, err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(live)
	if err != nil {
		return "", nil, err
	}
	const overwrite = true
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, doc.raw, current, schema, overwrite)
	return types.StrategicMergePatchType, patch, err
}

// lastApplied returns the labels, annotations, spec and data that kubectl apply has recorded on the object.
//
// The record also has a namespace and an empty map of annotations, even if the file had neither. Those are left out,
// since the patch would remove them.
func lastApplied(live metav1.Object) ([]byte, error) {
	var record struct {
		Metadata struct {
			Labels      map[string]string `json:"labels,omitempty"`
			Annotations map[string]string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec       json.RawMessage `json:"spec,omitempty"`
		Data       json.RawMessage `json:"data,omitempty"`
		BinaryData json.RawMessage `json:"binaryData,omitempty"`
	}
	// An object that has no record gets an empty one, which removes nothing.
	_ = json.Unmarshal([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &record)
	return json.Marshal(record)
}
