package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// document is a CloneSet in a user's file.
type document struct {
	// place is where the set stands in the file, such as "document 2, item 1".
	place     string
	namespace string
	name      string
	raw       json.RawMessage
}

// readCloneSets reads what kubectl does, and passes over other kinds.
//
// It does not use cli-runtime's resource.Builder, which cannot say where in the file an object or an error lies, fails
// on a List within a List, and takes an object without an apiVersion.
func readCloneSets(input io.Reader) ([]document, error) {
	asUTF8 := transform.NewReader(input, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	data, err := readWithinLimit(asUTF8)
	if err != nil {
		return nil, err
	}
	sets, err := cloneSetsInFile(data)
	if err != nil {
		return nil, err
	}
	if len(sets) == 0 {
		return nil, errors.New("it holds no CloneSet")
	}
	if len(sets) > mostSets {
		return nil, fmt.Errorf("it holds %d CloneSets, and plan takes at most %d", len(sets), mostSets)
	}
	return sets, nil
}

func cloneSetsInFile(data []byte) ([]document, error) {
	// The decoder looks at so many bytes to tell JSON from YAML.
	const sniffedBytes = 4096
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), sniffedBytes)
	var sets []document
	for number := 1; ; number++ {
		place := fmt.Sprint("document ", number)
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return sets, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		found, err := cloneSetsInObject(raw, place, 0)
		if err != nil {
			return nil, err
		}
		sets = append(sets, found...)
	}
}

// objectHeader is as much of an object as tells a CloneSet, a List and any other kind apart.
type objectHeader struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"metadata"`
	// Items make an object a List, whatever its kind, as they do for kubectl.
	Items []json.RawMessage `json:"items"`
}

// cloneSetsInObject reads an object that lies within depth Lists.
func cloneSetsInObject(raw json.RawMessage, place string, depth int) ([]document, error) {
	if len(raw) == 0 || string(raw) == "null" {
		return nil, nil
	}
	var header objectHeader
	if err := utiljson.Unmarshal(raw, &header); err != nil {
		return nil, fmt.Errorf("%s is not a Kubernetes object: %w", place, err)
	}
	if header.Kind == "" || header.APIVersion == "" {
		return nil, fmt.Errorf("%s lacks kind or apiVersion", place)
	}
	if header.Items != nil {
		return cloneSetsInList(header.Items, place, depth)
	}

	// A kind such as "cloneset" is a mistake to report, and not another kind to pass over.
	const kind = string(apiobject.CloneSet)
	if !strings.EqualFold(header.Kind, kind) {
		return nil, nil
	}
	if header.Kind != kind || header.APIVersion != v1alpha1.SchemeGroupVersion.String() {
		return nil, fmt.Errorf("%s is a %s of %s, not a CloneSet of %s",
			place, header.Kind, header.APIVersion, v1alpha1.SchemeGroupVersion)
	}
	if header.Metadata.Name == "" {
		return nil, fmt.Errorf("%s lacks metadata.name", place)
	}
	return []document{{
		place:     place,
		namespace: header.Metadata.Namespace,
		name:      header.Metadata.Name,
		raw:       raw,
	}}, nil
}

func cloneSetsInList(items []json.RawMessage, place string, depth int) ([]document, error) {
	if depth == mostListDepth {
		return nil, fmt.Errorf("%s: Lists are nested more than %d deep", place, mostListDepth)
	}
	var sets []document
	for i, item := range items {
		found, err := cloneSetsInObject(item, fmt.Sprintf("%s, item %d", place, i+1), depth+1)
		if err != nil {
			return nil, err
		}
		sets = append(sets, found...)
	}
	return sets, nil
}
