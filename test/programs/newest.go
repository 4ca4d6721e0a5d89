package programs

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// newestVersion, as the value of versionVariable, stands for the Kubernetes that hack/kubernetes pins.
const newestVersion = "newest"

// fromSource builds a program of the newest Kubernetes, which conda-forge gets only months later.
func (f *Fetcher) fromSource(ctx context.Context, name string) (string, error) {
	if name == "runc" {
		return f.fetchRunc(ctx)
	}
	pinned, err := f.pinnedKubernetes(ctx)
	if err != nil {
		return "", fmt.Errorf("reading the version in hack/kubernetes/go.mod: %w", err)
	}
	// Kubernetes chooses its feature gates by the version that the linker gives it.
	const stamp = "-X k8s.io/component-base/version."
	flags := fmt.Sprintf("-ldflags=-s -w %[1]sgitVersion=v%[2]s %[1]sgitMajor=%[3]d %[1]sgitMinor=%[4]d",
		stamp, pinned, pinned.Major(), pinned.Minor())
	return f.buildPinned(ctx, "kubernetes", tool{name, "k8s.io/kubernetes/cmd/" + name}, flags)
}

func (f *Fetcher) pinnedKubernetes(ctx context.Context) (*version.Version, error) {
	list := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")
	list.Dir = filepath.Join(f.Root, "hack", "kubernetes")
	list.Stderr = f.Progress
	output, err := list.Output()
	if err != nil {
		return nil, err
	}
	return version.ParseSemantic(strings.TrimSpace(string(output)))
}
