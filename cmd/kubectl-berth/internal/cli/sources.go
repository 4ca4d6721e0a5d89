package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// stdinPath is the --filename that stands for standard input.
const stdinPath = "-"

// manifestExtensions are those of the files that kubectl reads in a directory.
var manifestExtensions = []string{".json", ".yaml", ".yml"}

// source is a stream of manifests.
type source struct {
	name string
	open func() (io.ReadCloser, error)
}

// sourceOptions are the flags that name manifests, as kubectl apply has them.
type sourceOptions struct {
	paths         []string
	recursive     bool
	kustomization string
}

// String names all that the flags do.
func (o sourceOptions) String() string {
	if o.kustomization != "" {
		return o.kustomization
	}
	var names []string
	for _, path := range o.paths {
		names = append(names, describePath(path))
	}
	return strings.Join(names, ", ")
}

func describePath(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}

func (o sourceOptions) sources(stdin io.Reader) (sources []source, err error) {
	if o.kustomization != "" {
		return []source{{o.kustomization, func() (io.ReadCloser, error) { return kustomize(o.kustomization) }}}, nil
	}
	for _, path := range o.paths {
		if path == stdinPath {
			open := func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil }
			sources = append(sources, source{describePath(path), open})
			continue
		}
		files, err := manifestFiles(path, o.recursive)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			sources = append(sources, source{file, func() (io.ReadCloser, error) { return openFile(file) }})
		}
	}
	return sources, nil
}

// manifestFiles lists a directory. Any other path is returned as it is, whatever its extension.
func manifestFiles(path string, recursive bool) (files []string, err error) {
	if !isDirectory(path) {
		return []string{path}, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case entry.IsDir() && name != "." && !recursive:
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(manifestExtensions, filepath.Ext(name)):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	return files, err
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func openFile(path string) (io.ReadCloser, error) {
	opened, err := os.Open(path)
	// The outer error only repeats the path.
	return opened, errors.Unwrap(err)
}

func kustomize(dir string) (io.ReadCloser, error) {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, err
	}
	data, err := resources.AsYaml()
	return io.NopCloser(bytes.NewReader(data)), err
}
