package programs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// kubernetes takes the programs from the user's folder, else from conda-forge, else from the official releases.
// It builds the newest version from source.
func (f *Fetcher) kubernetes(ctx context.Context, node bool) (Paths, error) {
	names := []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}
	if node {
		names = append(names, "kubelet", "runc")
	}
	source := f.fromRelease
	switch {
	case f.folder != "":
		source = f.fromFolder
	case f.version == newestVersion:
		source = f.fromSource
	case f.micromamba != "":
		source = f.fromConda
	}
	paths := Paths{}
	for _, name := range names {
		var err error
		paths[name], err = source(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("getting %s: %w", name, err)
		}
	}
	return paths, nil
}

func (f *Fetcher) fromFolder(ctx context.Context, name string) (string, error) {
	if path := filepath.Join(f.folder, name); exists(path) {
		return path, nil
	}
	if name != "runc" {
		return "", fmt.Errorf("it is not in %s, which $%s names", f.folder, folderVariable)
	}
	// runc is no part of a Kubernetes release, so the folder need not have it.
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	return f.fetchRunc(ctx)
}

func (f *Fetcher) fetchRunc(ctx context.Context) (string, error) {
	if f.micromamba != "" {
		return f.fromConda(ctx, "runc")
	}
	return f.fromRelease(ctx, "runc")
}

func (f *Fetcher) fromConda(ctx context.Context, name string) (string, error) {
	pkg, version := "kubernetes-server", f.version
	switch name {
	case "kubectl":
		pkg = "kubernetes-client"
	case "kubelet":
		pkg = "kubernetes-node"
	case "helm":
		pkg = "kubernetes-helm"
		version = helmVersion
	case "prometheus":
		pkg = "prometheus"
		version = prometheusVersion
	case "actionlint":
		pkg = "actionlint"
		version = actionlintVersion
	case "runc":
		pkg = "runc"
		version = runcVersion
	}
	prefix := filepath.Join(f.Cache, "conda", pkg+"-"+version)
	path := filepath.Join(prefix, "bin", name)
	complete := prefix + ".complete"
	if exists(complete) && exists(path) {
		return path, nil
	}
	f.say("Installing %s %s from conda-forge (once)", pkg, version)
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	err := f.run(ctx, f.Root, f.micromamba, "create", "--yes", "--quiet",
		"--root-prefix", filepath.Join(f.Cache, "conda", "root"),
		"--prefix", prefix, "--override-channels", "--channel", "conda-forge", pkg+"="+version)
	if err != nil {
		return "", err
	}
	return path, os.WriteFile(complete, nil, 0o644)
}

func (f *Fetcher) fromRelease(ctx context.Context, name string) (string, error) {
	if runtime.GOOS != "linux" && name != "kubectl" {
		return "", fmt.Errorf("official releases have it only for Linux: install micromamba or set $%s", folderVariable)
	}
	version := f.version
	url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", f.kubernetesURL, version, runtime.GOOS, runtime.GOARCH, name)
	checksumURL := url + ".sha256"
	if name == "runc" {
		version = runcVersion
		url = fmt.Sprintf("%s/v%s/runc.%s", f.runcURL, version, runtime.GOARCH)
		checksumURL = fmt.Sprintf("%s/v%s/runc.sha256sum", f.runcURL, version)
	}
	path := filepath.Join(f.Cache, "releases", version, name)
	if exists(path) {
		return path, nil
	}
	f.say("Downloading %s (once)", url)
	return path, download(ctx, url, checksumURL, path)
}

// download leaves a file at path only if it is whole and matches its checksum.
func download(ctx context.Context, url, checksumURL, path string) error {
	var checksums strings.Builder
	if err := get(ctx, checksumURL, &checksums); err != nil {
		return err
	}
	want := checksumOf(checksums.String(), filepath.Base(url))
	if want == "" {
		return fmt.Errorf("%s has no checksum for %s", checksumURL, filepath.Base(url))
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	digest := sha256.New()
	if err := get(ctx, url, io.MultiWriter(file, digest)); err != nil {
		return err
	}
	if got := hex.EncodeToString(digest.Sum(nil)); got != want {
		return fmt.Errorf("%s has the SHA-256 %s, but its checksum says %s", url, got, want)
	}
	if err := file.Chmod(0o755); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// checksumOf reads a bare digest, or sha256sum's lines.
func checksumOf(checksums, name string) string {
	for line := range strings.Lines(checksums) {
		fields := strings.Fields(line)
		if len(fields) == 0 || len(fields[0]) != 2*sha256.Size {
			continue
		}
		if len(fields) == 1 || strings.TrimPrefix(fields[1], "*") == name {
			return fields[0]
		}
	}
	return ""
}

func get(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	_, err = io.Copy(to, response.Body)
	return err
}
