package cli

import (
	"slices"
	"strings"
	"testing"
)

const (
	setAsYAML = "apiVersion: apps.kruise.io/v1alpha1\nkind: CloneSet\nmetadata:\n  name: web\n"
	setAsJSON = `{"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "metadata": {"name": "web"}}`
	service   = "apiVersion: v1\nkind: Service\n"

	byteOrderMark = "\ufeff"
)

// asUTF16 encodes ASCII text as Windows PowerShell saves it.
func asUTF16(text string) string {
	return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
}

func TestReadsWhatKubectlReads(t *testing.T) {
	tests := map[string]struct {
		input      string
		wantPlaces []string
	}{
		"one set": {
			input:      setAsYAML,
			wantPlaces: []string{"document 1"},
		},
		"a byte order mark and Windows line ends": {
			input:      byteOrderMark + strings.ReplaceAll(service+"---\n"+setAsYAML, "\n", "\r\n"),
			wantPlaces: []string{"document 2"},
		},
		"UTF-16": {
			input:      asUTF16(setAsYAML),
			wantPlaces: []string{"document 1"},
		},
		"a document that holds only a comment counts": {
			input:      "# comment\n---\n" + setAsYAML + "---\n",
			wantPlaces: []string{"document 2"},
		},
		"a stream of JSON": {
			input:      byteOrderMark + setAsJSON + setAsJSON,
			wantPlaces: []string{"document 1", "document 2"},
		},
		"a List": {
			input:      `{"apiVersion": "v1", "kind": "List", "items": [` + setAsJSON + `]}`,
			wantPlaces: []string{"document 1, item 1"},
		},
		"a Deployment, and not OpenKruise's own StatefulSet": {
			input:      "apiVersion: apps.kruise.io/v1beta1\nkind: StatefulSet\n---\n" + deploymentAsYAML,
			wantPlaces: []string{"document 2"},
		},
		"anything with items is a List": {
			input:      "{apiVersion: v1, kind: list, items: [" + setAsJSON + "]}",
			wantPlaces: []string{"document 1, item 1"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			f, err := readText(test.input)
			sets := f.workloads
			var places []string
			for _, set := range sets {
				places = append(places, strings.TrimPrefix(set.place, "standard input: "))
			}
			if err != nil || !slices.Equal(places, test.wantPlaces) {
				t.Errorf("got %q and %v, want %q", places, err, test.wantPlaces)
			}
		})
	}
}

func TestSaysWhereAndWhyAFileCannotBeRead(t *testing.T) {
	tests := map[string]struct{ input, want string }{
		"only other kinds": {
			input: service,
			want:  "it holds no CloneSet",
		},
		"an empty file": {
			input: "",
			want:  "it holds no CloneSet",
		},
		"broken YAML": {
			input: service + "---\n\tkind: a\n",
			want:  "document 2: ",
		},
		"an object without a kind": {
			input: setAsYAML + "---\nmetadata: {}\n",
			want:  "document 2 lacks kind",
		},
		"text that is no object": {
			input: "just text",
			want:  "document 1 is not a Kubernetes object",
		},
		"a Deployment of a version that is gone": {
			input: deploymentWith("apps/v1", "extensions/v1beta1"),
			want:  "not a Deployment of apps/v1",
		},
		"a CloneSet of another version": {
			input: strings.Replace(setAsYAML, "alpha", "beta", 1),
			want:  "not a CloneSet of apps.kruise.io/v1alpha1",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			_, err := readText(test.input)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("the error is %v, want %q", err, test.want)
			}
		})
	}
}

func readText(text string) (file, error) {
	options := sourceOptions{paths: []string{stdinPath}}
	sources, _ := options.sources(strings.NewReader(text))
	return readWorkloads(options.String(), sources)
}
