package cli

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/berth-project/berth/internal/pod/revision"
)

// spellLike returns a revision's template as JSON that differs from the stored template only where the meaning does.
//
// A revision has its defaults spelled out, and a set's template is stored as written. Writing the revision as it is
// would add protocol: TCP to every port, which a GitOps tool shows as drift and Helm as a conflict.
func spellLike(target *revision.Revision, stored json.RawMessage) (map[string]any, error) {
	template, err := runtime.DefaultUnstructuredConverter.ToUnstructured(target.Template)
	if err != nil {
		return nil, err
	}
	var model any
	if err := utiljson.Unmarshal(stored, &model); err != nil {
		return nil, err
	}

	// Asking the revision's own reader spares this a second list of the defaults.
	keepsMeaning := func() bool {
		data, err := json.Marshal(map[string]map[string]any{"spec": {"template": template}})
		if err != nil {
			return false
		}
		respelled := revision.Decode(&appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: data}})
		return respelled.Holds(target.Template)
	}
	respell(template, model, keepsMeaning)
	return template, nil
}

// respell changes node, a tree of decoded JSON, in place. Each member takes the form that it has in the model, or else
// is left out, if that keeps the meaning.
func respell(node, model any, keepsMeaning func() bool) {
	switch node := node.(type) {
	case map[string]any:
		modelMembers, _ := model.(map[string]any)
		respellMembers(node, modelMembers, keepsMeaning)
	case []any:
		modelItems, _ := model.([]any)
		for i, item := range node {
			respell(item, counterpart(item, i, modelItems), keepsMeaning)
		}
	}
}

func respellMembers(node, model map[string]any, keepsMeaning func() bool) {
	// What only the model has goes first: its serviceAccount can make the node's serviceAccountName needless.
	for _, name := range slices.Sorted(maps.Keys(model)) {
		if _, found := node[name]; found {
			continue
		}
		node[name] = model[name]
		if !keepsMeaning() {
			delete(node, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(node)) {
		respellMember(node, model, name, keepsMeaning)
	}
}

// respellMember tries the model's value, then no value at all, and failing both respells the parts of its own value.
func respellMember(node, model map[string]any, name string, keepsMeaning func() bool) {
	original := node[name]
	if modelValue, found := model[name]; found {
		node[name] = modelValue
		if reflect.DeepEqual(original, modelValue) || keepsMeaning() {
			return
		}
	}
	delete(node, name)
	if keepsMeaning() {
		return
	}
	node[name] = original
	respell(original, model[name], keepsMeaning)
}

// counterpart returns the model's item of the same name or, for an item that has no name, at the same index.
func counterpart(item any, index int, model []any) any {
	if name := nameOf(item); name != "" {
		index = slices.IndexFunc(model, func(other any) bool { return nameOf(other) == name })
	}
	if index < 0 || index >= len(model) {
		return nil
	}
	return model[index]
}

func nameOf(item any) string {
	members, _ := item.(map[string]any)
	name, _ := members["name"].(string)
	return name
}
