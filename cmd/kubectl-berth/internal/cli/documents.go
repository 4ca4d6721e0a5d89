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

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// document is a CloneSet in a user's file.
type document struct {
	// place is such as "document 2, item 1".
	place           string
	namespace, name string
	raw             json.RawMessage
}

// readCloneSets reads what kubectl does, and passes over other kinds.
func readCloneSets(input io.Reader) (sets []document, err error) {
	data, err := readWithinLimit(transform.NewReader(input, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096)
	for number := 1; ; number++ {
		var raw json.RawMessage
		place := fmt.Sprint("document ", number)
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		found, err := cloneSetsIn(raw, place, 0)
		if err != nil {
			return nil, err
		}
		sets = append(sets, found...)
	}
	if len(sets) == 0 {
		return nil, errors.New("it holds no CloneSet")
	}
	if len(sets) > mostSets {
		return nil, fmt.Errorf("it holds %d CloneSets, and plan takes at most %d", len(sets), mostSets)
	}
	return sets, nil
}

// cloneSetsIn reads an object that is within depth Lists.
func cloneSetsIn(raw json.RawMessage, place string, depth int) (sets []document, err error) {
	if len(raw) == 0 || string(raw) == "null" {
		return nil, nil
	}
	var object struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"metadata"`
		Items []json.RawMessage `json:"items"`
	}
	switch err := utiljson.Unmarshal(raw, &object); {
	case err != nil:
		return nil, fmt.Errorf("%s is not a Kubernetes object: %w", place, err)
	case object.Kind == "" || object.APIVersion == "":
		return nil, fmt.Errorf("%s lacks kind or apiVersion", place)
	case object.Items != nil:
		if depth == mostListDepth {
			return nil, fmt.Errorf("%s: Lists are nested more than %d deep", place, mostListDepth)
		}
		for i, item := range object.Items {
			found, err := cloneSetsIn(item, fmt.Sprintf("%s, item %d", place, i+1), depth+1)
			if err != nil {
				return nil, err
			}
			sets = append(sets, found...)
		}
		return sets, nil
	case !strings.EqualFold(object.Kind, string(preview.Kind)):
		return nil, nil
	case object.Kind != string(preview.Kind) || object.APIVersion != v1alpha1.SchemeGroupVersion.String():
		return nil, fmt.Errorf("%s is a %s of %s, not a CloneSet of %s", place, object.Kind, object.APIVersion, v1alpha1.SchemeGroupVersion)
	case object.Metadata.Name == "":
		return nil, fmt.Errorf("%s lacks metadata.name", place)
	default:
		return []document{{place, object.Metadata.Namespace, object.Metadata.Name, raw}}, nil
	}
}
