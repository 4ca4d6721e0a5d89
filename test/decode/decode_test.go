// Package decode checks that no stored value, in any field of the CRDs, keeps a client from decoding a list.
package decode

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned/scheme"
	rolloutsscheme "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned/scheme"
	"github.com/berth-project/berth/test/crdfields"
)

// decode reads an object as a client does.
func decode(t *testing.T, kind string, object map[string]any) runtime.Object {
	t.Helper()
	object["apiVersion"] = v1alpha1.SchemeGroupVersion.String()
	codecs := scheme.Codecs
	if strings.HasPrefix(kind, "Rollout") {
		object["apiVersion"] = berthv1alpha1.SchemeGroupVersion.String()
		codecs = rolloutsscheme.Codecs
	}
	object["kind"] = kind
	data, err := json.Marshal(object)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := runtime.Decode(codecs.UniversalDeserializer(), data)
	if err != nil {
		t.Fatalf("%.400s: %v", data, err)
	}
	return decoded
}

func decodeErrorOf(object runtime.Object) string {
	switch o := object.(type) {
	case *v1alpha1.CloneSet:
		return o.Spec.DecodeError
	case *v1alpha1.ImagePullJob:
		return o.Spec.DecodeError
	case *v1alpha1.ImageListPullJob:
		return o.Spec.DecodeError
	case *v1alpha1.NodeImage:
		return o.Spec.DecodeError
	default:
		return ""
	}
}

func readSchemas(t *testing.T, group string) []crdfields.Schema {
	t.Helper()
	schemas, err := crdfields.Read("../../manifests/crds", group)
	if err != nil {
		t.Fatal(err)
	}
	return schemas
}

// An object may have been stored under another schema, so every field is tried with values of other types too.
func TestNoValueInAnyFieldFailsAList(t *testing.T) {
	for _, schema := range append(readSchemas(t, v1alpha1.GroupName), readSchemas(t, berthv1alpha1.GroupName)...) {
		t.Run(schema.Kind+"/"+schema.Version, func(t *testing.T) {
			for _, field := range schema.Fields {
				for _, value := range slices.Concat(field.BadValues(), crdfields.OneOfEachType()) {
					item := field.Alone(value)
					list := decode(t, schema.Kind+"List", map[string]any{"items": []any{item}})
					list.DeepCopyObject()
				}
			}
		})
	}
}

// A value that is dropped in silence would be taken for the field's default.
func TestSpecSaysThatItCouldNotBeDecoded(t *testing.T) {
	for _, schema := range readSchemas(t, v1alpha1.GroupName) {
		t.Run(schema.Kind+"/"+schema.Version, func(t *testing.T) {
			tried := 0
			for _, field := range schema.Fields {
				for _, value := range field.BadValues() {
					tried++
					expectErrorOnlyInSpec(t, schema.Kind, field, value)
				}
			}
			if tried == 0 {
				t.Error("no value was tried")
			}
		})
	}
}

func expectErrorOnlyInSpec(t *testing.T, kind string, field crdfields.Field, value any) {
	t.Helper()
	problem := decodeErrorOf(decode(t, kind, field.Alone(value)))
	if inSpec := field.Path[0] == "spec"; inSpec != (problem != "") {
		t.Errorf("%s: %.40v gives the DecodeError %q", field, value, problem)
	}
}

func TestWhatSurvivesABadValue(t *testing.T) {
	const goodTime, badTime = `"2024-01-01T00:00:00Z"`, `"2024-01-01t00:00:00z"`
	tests := map[string]struct {
		kind, part, stored string
		// kept and lost are parts of the object's JSON after it has been decoded.
		kept, lost []string
		problem    string
	}{
		"a set with a bad template keeps its replicas and selector": {
			kind: "CloneSet",
			part: "spec",
			stored: `{"replicas": 3, "selector": {"matchLabels": {"a": "b"}}, "template": {"spec": {"containers":
				[{"name": "good"}, {"name": "bad", "ports": [{"containerPort": 9999999999}]}]}}}`,
			kept:    []string{`"replicas":3`, `"a":"b"`},
			lost:    []string{"good"},
			problem: "template.spec.containers[1]: ",
		},
		"a set with bad replicas keeps nothing that would scale it to the default": {
			kind:    "CloneSet",
			part:    "spec",
			stored:  `{"replicas": 3.0000000001, "selector": {"matchLabels": {"a": "b"}}}`,
			lost:    []string{`"a":"b"`},
			problem: "replicas: ",
		},
		"a label that looks like a huge quantity is harmless": {
			kind:   "CloneSet",
			part:   "spec",
			stored: `{"template": {"metadata": {"labels": {"commit": "1e999999"}}, "spec": {"overhead": {"cpu": 1}}}}`,
			kept:   []string{"1e999999"},
		},
		"a job loses its image, so that it cannot be written back": {
			kind: "ImagePullJob",
			part: "spec",
			stored: `{"image": "web", "pullPolicy": {"timeoutSeconds": 1.0000000001},
				"completionPolicy": {"ttlSecondsAfterFinished": 5}}`,
			kept:    []string{`"ttlSecondsAfterFinished":5`},
			lost:    []string{"web"},
			problem: "pullPolicy.timeoutSeconds: ",
		},
		"a list job loses its images": {
			kind:    "ImageListPullJob",
			part:    "spec",
			stored:  `{"images": ["web"], "completionPolicy": {"ttlSecondsAfterFinished": 9999999999}}`,
			lost:    []string{"web"},
			problem: "completionPolicy.ttlSecondsAfterFinished: ",
		},
		"a job that has ended stays so": {
			kind: "ImagePullJob",
			part: "status",
			stored: `{"desired": 9999999999, "completionTime": ` + goodTime + `,
				"conditions": [{"type": "Other", "lastTransitionTime": ` + badTime + `}, {"type": "Complete"}]}`,
			kept: []string{goodTime, "Complete"},
			lost: []string{"Other"},
		},
		"a NodeImage loses only the bad tag": {
			kind:    "NodeImage",
			part:    "spec",
			stored:  `{"images": {"web": {"tags": [{"tag": "bad", "version": 0.5}, {"tag": "good"}]}, "db": {}}}`,
			kept:    []string{"good", "db"},
			lost:    []string{"bad"},
			problem: "images.web.tags[0]: ",
		},
	}
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		test := tests[name]
		t.Run(name, func(t *testing.T) {
			object := decode(t, test.kind, map[string]any{test.part: json.RawMessage(test.stored)})
			problem := decodeErrorOf(object)
			if !strings.HasPrefix(problem, test.problem) || (problem == "") != (test.problem == "") {
				t.Errorf("the DecodeError is %q, want %q", problem, test.problem)
			}
			data, err := json.Marshal(object)
			if err != nil {
				t.Fatal(err)
			}
			for _, part := range slices.Concat(test.kept, test.lost) {
				if want := slices.Contains(test.kept, part); strings.Contains(string(data), part) != want {
					t.Errorf("keeping %s should be %t in %s", part, want, data)
				}
			}
		})
	}
}
