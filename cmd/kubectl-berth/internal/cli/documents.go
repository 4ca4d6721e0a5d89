package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// file is what plan reads of a user's files, taken as one.
type file struct {
	workloads, passedOver []document
	// configuration has its ConfigMaps and Secrets, and policies its RolloutPolicies.
	configuration, policies []document
}

// document is an object in a user's file.
type document struct {
	// place is where it stands, such as "web.yaml: document 2, item 1".
	place     string
	kind      *kind
	namespace string
	name      string
	raw       json.RawMessage
	// mistake says what is wrong with its kind, version or name. That matters only if it is not passed over.
	mistake error
}

// readWorkloads reads what kubectl does, and passes over other kinds.
//
// It does not use cli-runtime's resource.Builder, which cannot say where in the file an object or an error lies, fails
// on a List within a List, and takes an object without an apiVersion.
func readWorkloads(nameOfAll string, sources []source) (file, error) {
	var all []document
	var size inputSize
	for _, source := range sources {
		documents, err := source.documents(&size)
		if err != nil {
			return file{}, err
		}
		all = append(all, documents...)
	}
	f := chooseDocuments(all)
	// Beside a workload, a ConfigMap that kubectl would refuse is none of the plan's business.
	needed := f.workloads
	if len(needed) == 0 {
		needed = f.configuration
	}
	for _, doc := range needed {
		if doc.mistake != nil {
			return file{}, doc.mistake
		}
	}
	if len(needed) == 0 {
		return file{}, fmt.Errorf("%s: it holds no %s, and no ConfigMap or Secret", nameOfAll, allKinds)
	}
	if len(f.workloads) > mostWorkloads {
		return file{}, fmt.Errorf("%s: it holds %d workloads, and plan takes at most %d",
			nameOfAll, len(f.workloads), mostWorkloads)
	}
	return f, nil
}

func (s source) documents(size *inputSize) ([]document, error) {
	input, err := s.open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	defer input.Close()
	data, err := size.read(transform.NewReader(input, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return workloadsInFile(s.name, data)
}

// chooseDocuments passes over the workloads that stand beside a CloneSet and have not opted in. Scripts rely on the
// plan of such a file being that of its CloneSets, and on its needing no right to other kinds.
func chooseDocuments(all []document) (f file) {
	hasCloneSet := slices.ContainsFunc(all, func(doc document) bool { return doc.kind == cloneSetKind })
	for _, doc := range all {
		switch {
		case doc.kind == policyKind:
			f.policies = append(f.policies, doc)
		case doc.kind.isConfig():
			f.configuration = append(f.configuration, doc)
		case hasCloneSet && doc.kind.isBuiltIn() && !doc.hasInPlaceLabel():
			f.passedOver = append(f.passedOver, doc)
		default:
			f.workloads = append(f.workloads, doc)
		}
	}
	return f
}

// hasInPlaceLabel takes any value, so that a wrong one is not passed over.
func (d document) hasInPlaceLabel() bool {
	var object map[string]any
	// The header has been read from the same text.
	_ = utiljson.Unmarshal(d.raw, &object)
	path := []string{"spec", "template", "metadata", "labels", berthv1alpha1.InPlaceLabel}
	_, found, _ := unstructured.NestedFieldNoCopy(object, path...)
	return found
}

func workloadsInFile(name string, data []byte) ([]document, error) {
	// The decoder looks at so many bytes to tell JSON from YAML.
	const sniffedBytes = 4096
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), sniffedBytes)
	var documents []document
	for number := 1; ; number++ {
		place := fmt.Sprint(name, ": document ", number)
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		found, err := workloadsInObject(raw, place, 0)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
}

// objectHeader is as much of an object as tells a workload, a List and any other kind apart.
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

// workloadsInObject reads an object that lies within depth Lists.
func workloadsInObject(raw json.RawMessage, place string, depth int) ([]document, error) {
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
		return workloadsInList(header.Items, place, depth)
	}

	k := header.knownKind()
	if k == nil {
		return nil, nil
	}
	return []document{{
		place:     place,
		kind:      k,
		namespace: header.Metadata.Namespace,
		name:      header.Metadata.Name,
		raw:       raw,
		mistake:   header.mistakeAs(k, place),
	}}, nil
}

// knownKind returns nil for any other kind, such as OpenKruise's own StatefulSet. A kind such as "cloneset", or a
// Deployment of extensions/v1beta1, is a mistake to report and not another kind to pass over.
func (h objectHeader) knownKind() *kind {
	if h.Kind == policyKind.Kind && strings.HasPrefix(h.APIVersion, policyKind.Group+"/") {
		return policyKind
	}
	isCustomResource := strings.Contains(h.APIVersion, ".")
	for _, k := range slices.Concat(kinds, configKinds) {
		if strings.EqualFold(h.Kind, k.Kind) && (k == cloneSetKind || !isCustomResource) {
			return k
		}
	}
	return nil
}

func (h objectHeader) mistakeAs(k *kind, place string) error {
	if h.Kind != k.Kind || h.APIVersion != k.GroupVersion().String() {
		return fmt.Errorf("%s is a %s of %s, not a %s of %s", place, h.Kind, h.APIVersion, k.Kind, k.GroupVersion())
	}
	if h.Metadata.Name == "" {
		return fmt.Errorf("%s lacks metadata.name", place)
	}
	return nil
}

func workloadsInList(items []json.RawMessage, place string, depth int) ([]document, error) {
	if depth == mostListDepth {
		return nil, fmt.Errorf("%s: Lists are nested more than %d deep", place, mostListDepth)
	}
	var documents []document
	for i, item := range items {
		found, err := workloadsInObject(item, fmt.Sprintf("%s, item %d", place, i+1), depth+1)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}
