package v1alpha1

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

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
