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
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// dryRunApply returns the set as kubectl apply would leave it, validated and defaulted by the API server.
func (s *session) dryRunApply(ctx context.Context, doc document) (*v1alpha1.CloneSet, error) {
	if s.namespaceGiven && doc.namespace != "" && doc.namespace != s.namespace {
		return nil, fmt.Errorf("its namespace %s is not the --namespace %s", doc.namespace, s.namespace)
	}
	namespace := cmp.Or(doc.namespace, s.namespace)
	client := s.berth.AppsV1alpha1().CloneSets(namespace)
	live, err := client.Get(ctx, doc.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return s.dryRunCreate(ctx, namespace, doc)
	}
	if err != nil {
		return nil, err
	}
	patch, err := applyPatch(live, doc)
	if err != nil {
		return nil, err
	}
	return client.Patch(ctx, doc.name, types.MergePatchType, patch, metav1.PatchOptions{
		DryRun:          []string{metav1.DryRunAll},
		FieldValidation: metav1.FieldValidationStrict,
	})
}

// dryRunCreate sends the document as it was written. The typed client would drop the misspelled fields that the API
// server is to find.
func (s *session) dryRunCreate(ctx context.Context, namespace string, doc document) (*v1alpha1.CloneSet, error) {
	created := &v1alpha1.CloneSet{}
	err := s.berth.AppsV1alpha1().RESTClient().Post().
		Namespace(namespace).
		Resource("clonesets").
		Param("dryRun", metav1.DryRunAll).
		Param("fieldValidation", metav1.FieldValidationStrict).
		Body([]byte(doc.raw)).
		Do(ctx).
		Into(created)
	return created, err
}

// applyPatch returns the patch that kubectl apply would send: it sets what the document has, and removes what was
// last applied and the document lacks.
func applyPatch(live *v1alpha1.CloneSet, doc document) ([]byte, error) {
	current, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	original, err := lastApplied(live)
	if err != nil {
		return nil, err
	}
	return jsonmergepatch.CreateThreeWayJSONMergePatch(original, doc.raw, current)
}

// lastApplied returns the labels, annotations and spec that kubectl apply has recorded on the set.
//
// The record also has a namespace and an empty map of annotations, even if the file had neither. Those are left out,
// since the patch would remove them.
func lastApplied(live *v1alpha1.CloneSet) ([]byte, error) {
	var record struct {
		Metadata struct {
			Labels      map[string]string `json:"labels,omitempty"`
			Annotations map[string]string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec json.RawMessage `json:"spec,omitempty"`
	}
	// A set that has no record gets an empty one, which removes nothing.
	_ = json.Unmarshal([]byte(live.Annotations[corev1.LastAppliedConfigAnnotation]), &record)
	return json.Marshal(record)
}
