// Command release packs the binaries that the Makefile has built under dist/bin/OS-ARCH.
//
//	release image           writes an OCI layout to dist/image
//	release push IMAGE DIR  pushes that, and prints the kustomization DIR, pinned to its digest
//	release dist IMAGE      writes the archives, install.yaml and their checksums to dist
//
// With $REPOSITORY_URL and $VERSION, dist also writes krew.yaml, which points at the files of that release.
package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/berth-project/berth/hack/release/artifact"
)

const imageDir = "dist/image"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "image":
		return image()
	case len(args) == 3 && args[0] == "push":
		return push(args[1], args[2])
	case len(args) == 2 && args[0] == "dist":
		return dist(args[1])
	default:
		return errors.New("usage: release image | push IMAGE DIR | dist IMAGE")
	}
}

func image() error {
	dirs, _ := filepath.Glob("dist/bin/linux-*")
	var index v1.ImageIndex = empty.Index
	for _, dir := range dirs {
		arch := strings.TrimPrefix(filepath.Base(dir), "linux-")
		image, err := artifact.BerthImage(arch, filepath.Join(dir, "controller"), filepath.Join(dir, "daemon"))
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	if len(dirs) == 0 {
		return errors.New("PLATFORMS has no Linux in it")
	}
	_, err := layout.Write(imageDir, index)
	return err
}

func push(image, kustomization string) error {
	tag, err := name.NewTag(image)
	if err != nil {
		return err
	}
	index, err := layout.ImageIndexFromPath(imageDir)
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", image, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	manifest, err := artifact.Manifest(kustomization, image+"@"+digest.String())
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(manifest)
	return err
}

func dist(image string) error {
	manifest, err := artifact.Manifest("manifests", image)
	if err != nil {
		return err
	}
	outputs := map[string][]byte{"install.yaml": manifest}
	archives := map[string][]byte{}
	dirs, _ := filepath.Glob("dist/bin/*")
	for _, dir := range dirs {
		archive, err := pack(dir)
		if err != nil {
			return err
		}
		archives[filepath.Base(dir)] = archive
		outputs[archiveName(filepath.Base(dir))] = archive
	}
	if url := os.Getenv("REPOSITORY_URL"); url != "" {
		outputs["krew.yaml"], err = krewManifest(os.Getenv("VERSION"), url, archives)
		if err != nil {
			return err
		}
	}
	var checksums []byte
	for _, file := range slices.Sorted(maps.Keys(outputs)) {
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(outputs[file]), file)
		if err := os.WriteFile(filepath.Join("dist", file), outputs[file], 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile("dist/SHA256SUMS", checksums, 0o644)
}

// pack returns the compressed archive of one platform's programs and the files that go with them.
func pack(dir string) ([]byte, error) {
	files := map[string]string{
		"LICENSE":                "LICENSE",
		"README.md":              "README.md",
		"kubectl_complete-berth": "hack/kubectl_complete-berth",
	}
	programs, _ := filepath.Glob(dir + "/*")
	for _, program := range programs {
		files[filepath.Base(program)] = program
	}
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	if err := artifact.WriteTar(compressor, files); err != nil {
		return nil, err
	}
	if err := compressor.Close(); err != nil {
		return nil, err
	}
	return archive.Bytes(), nil
}
