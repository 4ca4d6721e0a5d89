package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnythingWithItemsIsAListAsItIsToKubectl(t *testing.T) {
	sets, err := readCloneSets(strings.NewReader("{apiVersion: v1, kind: list, items: [" + newSet(1, "") + "]}"))
	if len(sets) != 1 {
		t.Errorf("found %d sets: %v", len(sets), err)
	}
}

func TestReadsWhatKubectlReads(t *testing.T) {
	const set = "apiVersion: apps.kruise.io/v1alpha1\nkind: CloneSet\nmetadata:\n  name: web\n"
	const asJSON = `{"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "metadata": {"name": "web"}}`
	const service = "apiVersion: v1\nkind: Service\n"
	for input, want := range map[string]string{
		set: "[document 1]",
		"\ufeff" + strings.ReplaceAll(service+"---\n"+set, "\n", "\r\n"):   "[document 2]",
		"\xff\xfe" + strings.Join(strings.Split(set, ""), "\x00") + "\x00": "[document 1]",
		"# comment\n---\n" + set + "---\n":                                 "[document 2]",
		"\ufeff" + asJSON + asJSON:                                         "[document 1 document 2]",
		`{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + `]}`:  "[document 1, item 1]",
		service:                                  "it holds no CloneSet",
		"":                                       "it holds no CloneSet",
		service + "---\n\tkind: a\n":             "document 2: ",
		set + "---\nmetadata: {}\n":              "document 2 lacks kind",
		"just text":                              "document 1 is not a Kubernetes object",
		strings.Replace(set, "alpha", "beta", 1): "not a CloneSet of apps.kruise.io/v1alpha1",
	} {
		sets, err := readCloneSets(strings.NewReader(input))
		var places []string
		for _, d := range sets {
			places = append(places, d.place)
		}
		if got := fmt.Sprint(places, err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", input, got, want)
		}
	}
}
