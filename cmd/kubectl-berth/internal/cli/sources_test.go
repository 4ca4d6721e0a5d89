package cli

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func setNamed(name string) *fstest.MapFile {
	const header = "apiVersion: apps.kruise.io/v1alpha1\nkind: CloneSet\nmetadata:\n  name: "
	return &fstest.MapFile{Data: []byte(header + name + "\n")}
}

func TestReadsDirectoriesAndKustomizations(t *testing.T) {
	halfTheLimit := &fstest.MapFile{Data: []byte("#" + strings.Repeat("a", mostFileBytes/2) + "\n")}
	t.Chdir(t.TempDir())
	err := os.CopyFS(".", fstest.MapFS{
		"plain/a.yaml":               setNamed("a"),
		"plain/b.yml":                setNamed("b"),
		"plain/README.md":            {Data: []byte("not: [yaml")},
		"plain/inner/c.yaml":         setNamed("c"),
		"overlay/kustomization.yaml": {Data: []byte("namePrefix: shop-\nresources: [d.yaml]")},
		"overlay/d.yaml":             setNamed("d"),
		"broken/e.yaml":              {Data: []byte("metadata: {}")},
		"large/1.yaml":               halfTheLimit,
		"large/2.yaml":               halfTheLimit,
	})
	if err != nil {
		t.Fatal(err)
	}
	tests := map[string]struct {
		options   sourceOptions
		wantNames []string
		wantError string
	}{
		"a directory":     {options: sourceOptions{paths: []string{"plain"}}, wantNames: []string{"a", "b"}},
		"a kustomization": {options: sourceOptions{kustomization: "overlay"}, wantNames: []string{"shop-d"}},
		"a tree and a file": {
			options:   sourceOptions{paths: []string{"plain", "overlay/d.yaml"}, recursive: true},
			wantNames: []string{"a", "b", "c", "d"},
		},
		"an error names its file": {
			options:   sourceOptions{paths: []string{"plain", "broken"}},
			wantError: "broken/e.yaml: document 1 lacks kind",
		},
		"the limit is for all files together": {
			options:   sourceOptions{paths: []string{"large"}},
			wantError: "large/2.yaml: it is too large",
		},
		"a missing file": {options: sourceOptions{paths: []string{"none"}}, wantError: "none: no such file"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			names, complaint := namesIn(test.options)
			if !slices.Equal(names, test.wantNames) || !strings.HasPrefix(complaint, test.wantError) {
				t.Errorf("got %q and %q", names, complaint)
			}
		})
	}
}

func namesIn(options sourceOptions) (names []string, complaint string) {
	sources, err := options.sources(nil)
	if err != nil {
		return nil, err.Error()
	}
	f, err := readWorkloads(options.String(), sources)
	if err != nil {
		return nil, err.Error()
	}
	for _, doc := range f.workloads {
		names = append(names, doc.name)
	}
	return names, ""
}
