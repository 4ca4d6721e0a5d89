// Package programs provides the programs of a test cluster, pinned, in a cache inside the checkout.
package programs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Environment variables that choose where programs come from.
const (
	cacheVariable   = "BERTH_CACHE"
	folderVariable  = "BERTH_KUBERNETES_DIR"
	versionVariable = "BERTH_KUBERNETES_VERSION"
)

const (
	kubernetesVersion = "1.34.3"
	runcVersion       = "1.4.1"
	helmVersion       = "4.2.0"
	actionlintVersion = "1.7.12"
	prometheusVersion = "2.34.0"
)

// Paths maps a program's name to its file.
type Paths map[string]string

// Fetcher finds, downloads and builds programs.
type Fetcher struct {
	// Root is the checkout and Cache the folder that takes the programs.
	Root, Cache string
	// Progress is told of every slow step.
	Progress io.Writer

	version string
	// folder is the user's own Kubernetes, and micromamba that program; either may be empty.
	folder, micromamba     string
	kubernetesURL, runcURL string
}

const module = "github.com/berth-project/berth"

// NewFetcher reads its settings from the environment. It must run inside the checkout.
func NewFetcher(ctx context.Context, progress io.Writer) (*Fetcher, error) {
	goMod, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.GoMod}}", module).Output()
	if err != nil {
		return nil, fmt.Errorf("finding the checkout: %w", err)
	}
	f := &Fetcher{
		Root:          filepath.Dir(strings.TrimSpace(string(goMod))),
		Progress:      progress,
		version:       strings.TrimPrefix(cmp.Or(os.Getenv(versionVariable), kubernetesVersion), "v"),
		folder:        os.Getenv(folderVariable),
		kubernetesURL: "https://dl.k8s.io/release",
		runcURL:       "https://github.com/opencontainers/runc/releases/download",
	}
	f.micromamba, _ = exec.LookPath("micromamba")
	f.Cache = f.inRoot(cmp.Or(os.Getenv(cacheVariable), ".cache"))
	if f.folder != "" {
		f.folder = f.inRoot(f.folder)
	}
	return f, nil
}

func (f *Fetcher) inRoot(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.Root, path)
}

// Fetch returns the control plane's programs, a node's if asked, and Berth's own.
func (f *Fetcher) Fetch(ctx context.Context, node bool) (Paths, error) {
	paths, err := f.kubernetes(ctx, node)
	if err != nil {
		return nil, err
	}
	tools := []tool{{"etcd", "go.etcd.io/etcd/server/v3"}}
	if node {
		const containerd = "github.com/containerd/containerd/v2/cmd/"
		const cni = "github.com/containernetworking/plugins/plugins/"
		tools = append(tools,
			tool{"containerd", containerd + "containerd"},
			tool{"containerd-shim-runc-v2", containerd + "containerd-shim-runc-v2"},
			tool{"bridge", cni + "main/bridge"},
			tool{"loopback", cni + "main/loopback"},
			tool{"host-local", cni + "ipam/host-local"},
		)
	}
	for _, t := range tools {
		paths[t.name], err = f.buildTool(ctx, t)
		if err != nil {
			return nil, err
		}
	}
	own, err := f.buildOwn(ctx)
	maps.Copy(paths, own)
	return paths, err
}

// tool is a Go program that a module under hack/ pins.
type tool struct {
	name, pkg string
}

func (f *Fetcher) buildTool(ctx context.Context, t tool) (string, error) {
	return f.buildPinned(ctx, "tools", t, "-tags=no_btrfs,no_devmapper,no_zfs")
}

// buildPinned builds a program of the module in hack/<module>, once for each state of that module's go.mod.
func (f *Fetcher) buildPinned(ctx context.Context, module string, t tool, flags ...string) (string, error) {
	dir := filepath.Join(f.Root, "hack", module)
	pins, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil {
		return "", err
	}
	path := filepath.Join(f.Cache, fmt.Sprintf("%s-%.4x", module, sha256.Sum256(pins)), t.name)
	if exists(path) {
		return path, nil
	}
	f.say("Building %s (once)", t.name)
	partial := fmt.Sprintf("%s.%d", path, os.Getpid())
	err = f.run(ctx, dir, "go", slices.Concat([]string{"build", "-o", partial}, flags, []string{t.pkg})...)
	if err != nil {
		return "", err
	}
	return path, os.Rename(partial, path)
}

// buildOwn builds Berth's commands and the test images' program from the checkout as it is.
func (f *Fetcher) buildOwn(ctx context.Context) (Paths, error) {
	f.say("Building Berth")
	dir := filepath.Join(f.Cache, "berth") + string(filepath.Separator)
	if err := f.run(ctx, f.Root, "go", "build", "-tags=grpcnotrace", "-o", dir, "./cmd/..."); err != nil {
		return nil, err
	}
	if err := f.run(ctx, filepath.Join(f.Root, "test"), "go", "build", "-o", dir, "./cmd/web"); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	paths := Paths{}
	for _, entry := range entries {
		paths[entry.Name()] = filepath.Join(dir, entry.Name())
	}
	return paths, err
}

func (f *Fetcher) run(ctx context.Context, dir, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	cmd.Stdout = f.Progress
	cmd.Stderr = f.Progress
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s %s: %w", filepath.Base(program), strings.Join(args, " "), err)
	}
	return nil
}

func (f *Fetcher) say(format string, args ...any) {
	_, _ = fmt.Fprintf(f.Progress, "==> "+format+"\n", args...)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
