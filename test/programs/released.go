package programs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// ReleasedCommit is the release that Berth must stay compatible with, and upgrade from.
const ReleasedCommit = "811edde7348e9b366b6680d575e7553891389d0e"

// Tree is one version of Berth.
type Tree struct {
	// Source is the root of its files, and Bin the folder of its built commands.
	Source, Bin string
}

// Checkout builds the checkout as it is.
func (f *Fetcher) Checkout(ctx context.Context) (Tree, error) {
	paths, err := f.buildOwn(ctx)
	if err != nil {
		return Tree{}, err
	}
	return Tree{Source: f.Root, Bin: filepath.Dir(paths["controller"])}, nil
}

// Released takes ReleasedCommit from git and builds it, once.
func (f *Fetcher) Released(ctx context.Context) (Tree, error) {
	dir := filepath.Join(f.Cache, "released-"+ReleasedCommit[:7])
	tree := Tree{Source: filepath.Join(dir, "source"), Bin: filepath.Join(dir, "bin")}
	if exists(dir) {
		return tree, nil
	}
	err := os.MkdirAll(f.Cache, 0o755)
	if err != nil {
		return Tree{}, err
	}
	partial, err := os.MkdirTemp(f.Cache, "partial-")
	if err != nil {
		return Tree{}, err
	}
	defer os.RemoveAll(partial)

	f.say("Building the released Berth, %.7s (once)", ReleasedCommit)
	err = f.unpackReleased(ctx, partial)
	if err != nil {
		return Tree{}, err
	}
	err = f.run(ctx, filepath.Join(partial, "source"),
		"go", "build", "-buildvcs=false", "-tags=grpcnotrace", "-o", "../bin/", "./cmd/...")
	if err != nil {
		return Tree{}, err
	}
	err = os.Rename(partial, dir)
	// Another package's tests may have built it meanwhile.
	if err != nil && !exists(dir) {
		return Tree{}, err
	}
	return tree, nil
}

// unpackReleased writes the released files to dir/source.
func (f *Fetcher) unpackReleased(ctx context.Context, dir string) error {
	archive := filepath.Join(dir, "source.tar")
	defer os.Remove(archive)
	err := f.run(ctx, f.Root, "git", "archive", "--prefix=source/", "--output", archive, ReleasedCommit)
	if err != nil {
		return fmt.Errorf("the released commit %.7s must be in this checkout's git history "+
			"(in a shallow clone, run git fetch --unshallow): %w", ReleasedCommit, err)
	}
	return f.run(ctx, dir, "tar", "-xf", archive)
}

// APIDiff returns the program that compares two versions of a Go API.
func (f *Fetcher) APIDiff(ctx context.Context) (string, error) {
	return f.buildPinned(ctx, "apidiff", tool{"apidiff", "golang.org/x/exp/cmd/apidiff"})
}
