package v1alpha1

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/berth-project/berth/internal/kube/quantities"
)

// A list that fails to decode stops an informer for every object in it. No schema rules out
// all that Go's types refuse, and an object may have been stored under another schema. So
// no spec and no status fails to decode: a spec reports the fault in DecodeError, and a
// status loses the value, which its controller writes again.

// UnmarshalJSON reports what it cannot decode in DecodeError instead of failing. It then
// leaves Template empty, so the API server refuses the spec if a client writes it back.
func (s *CloneSetSpec) UnmarshalJSON(data []byte) error {
	type plain CloneSetSpec
	problem := decodeWhatFits(data, (*plain)(s), unmarshalWithQuantities)
	if problem == "" {
		s.DecodeError = ""
		return nil
	}

	// A lost replicas or partition would be taken for its default, so these fields count only together.
	*s = CloneSetSpec{}
	withoutTemplates := struct {
		*plain
		Template             json.RawMessage `json:"template"`
		VolumeClaimTemplates json.RawMessage `json:"volumeClaimTemplates"`
	}{plain: (*plain)(s)}
	err := utiljson.Unmarshal(data, &withoutTemplates)
	if err != nil {
		*s = CloneSetSpec{}
	}
	s.DecodeError = problem
	return nil
}

// UnmarshalJSON reports what it cannot decode in DecodeError instead of failing. It then
// leaves Image empty, so the API server refuses the spec if a client writes it back.
func (s *ImagePullJobSpec) UnmarshalJSON(data []byte) error {
	type plain ImagePullJobSpec
	s.DecodeError = decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	if s.DecodeError != "" {
		s.Image = ""
	}
	return nil
}

// UnmarshalJSON reports what it cannot decode in DecodeError instead of failing. It then
// leaves Images empty, so the API server refuses the spec if a client writes it back.
func (s *ImageListPullJobSpec) UnmarshalJSON(data []byte) error {
	type plain ImageListPullJobSpec
	s.DecodeError = decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	if s.DecodeError != "" {
		s.Images = nil
	}
	return nil
}

// UnmarshalJSON leaves out the tags that it cannot decode, and reports the first in DecodeError.
func (s *NodeImageSpec) UnmarshalJSON(data []byte) error {
	type plain NodeImageSpec
	s.DecodeError = decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// UnmarshalJSON leaves out what it cannot decode.
func (s *CloneSetStatus) UnmarshalJSON(data []byte) error {
	type plain CloneSetStatus
	decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// UnmarshalJSON leaves out what it cannot decode.
func (s *ImagePullJobStatus) UnmarshalJSON(data []byte) error {
	type plain ImagePullJobStatus
	decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// UnmarshalJSON leaves out what it cannot decode.
func (s *ImageListPullJobStatus) UnmarshalJSON(data []byte) error {
	type plain ImageListPullJobStatus
	decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// UnmarshalJSON leaves out what it cannot decode.
func (s *NodeImageStatus) UnmarshalJSON(data []byte) error {
	type plain NodeImageStatus
	decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// unmarshalWithQuantities refuses the quantities that would keep the decoder busy for hours.
func unmarshalWithQuantities(data []byte, into any) error {
	err := quantities.Check(data)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, into)
}

// decodeWhatFits decodes data without the values that unmarshal refuses, and describes the
// first of those. An item of a list is kept or left out whole.
func decodeWhatFits[T any](data []byte, into *T, unmarshal func([]byte, any) error) (problem string) {
	err := unmarshal(data, into)
	if err == nil {
		return ""
	}

	tryAtRoot := func(value any) error {
		document, err := json.Marshal(value)
		if err != nil {
			return err
		}
		return unmarshal(document, new(T))
	}
	fitting, problem := prune(data, "", tryAtRoot)

	// The failed attempt has left parts behind.
	var decoded T
	document, pruneErr := json.Marshal(fitting)
	if pruneErr != nil || unmarshal(document, &decoded) != nil {
		decoded = *new(T)
	}
	*into = decoded
	return cmp.Or(problem, describeFault("", err))
}

// longestPath leaves room for an image's name as a key.
const longestPath = 512

// prune returns what fits of the value at path, or nil. The function try decodes a document
// that has its argument at path and nothing else.
func prune(value json.RawMessage, path string, try func(any) error) (fitting any, problem string) {
	err := try(value)
	if err == nil {
		return value, ""
	}

	// Each try repeats the path, so the descent ends where that gets long, as under a map key of a megabyte.
	if len(path) > longestPath {
		return nil, describeFault(path, err)
	}
	// Trying the empty value keeps the descent within the Go type.
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) == nil && try(struct{}{}) == nil {
		return pruneMembers(members, path, try)
	}
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && try([]any{}) == nil {
		return pruneItems(items, path, try)
	}
	return nil, describeFault(path, err)
}

func pruneMembers(members map[string]json.RawMessage, path string, try func(any) error) (any, string) {
	kept := map[string]any{}
	firstProblem := ""
	for _, name := range slices.Sorted(maps.Keys(members)) {
		tryMember := func(value any) error { return try(map[string]any{name: value}) }
		fitting, problem := prune(members[name], path+"."+name, tryMember)
		if fitting != nil {
			kept[name] = fitting
		}
		firstProblem = cmp.Or(firstProblem, problem)
	}
	return kept, firstProblem
}

func pruneItems(items []json.RawMessage, path string, try func(any) error) (any, string) {
	var kept []json.RawMessage
	firstProblem := ""
	for i, item := range items {
		err := try([]json.RawMessage{item})
		if err == nil {
			kept = append(kept, item)
		} else if firstProblem == "" {
			firstProblem = describeFault(fmt.Sprintf("%s[%d]", path, i), err)
		}
	}
	return kept, firstProblem
}

// describeFault is brief, since an error may quote a value of a megabyte.
func describeFault(path string, err error) string {
	if path == "" {
		return fmt.Sprintf("%.300s", err)
	}
	return fmt.Sprintf("%.300s: %.300s", strings.TrimPrefix(path, "."), err)
}
