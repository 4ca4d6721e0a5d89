package programs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// FetchOptional returns Helm, Prometheus, promtool and actionlint, which only a few tests need. One that is not to be
// had has no path.
func (f *Fetcher) FetchOptional(ctx context.Context) (paths Paths, err error) {
	paths = Paths{}
	for _, name := range []string{"helm", "prometheus", "actionlint"} {
		paths[name], err = f.fromCondaOrPath(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	// conda-forge's Prometheus comes without it.
	paths["promtool"], err = exec.LookPath("promtool")
	if err != nil {
		paths["promtool"], err = f.fromApt(ctx, "promtool", "prometheus", "promtool")
		if err != nil {
			f.say("Going without promtool: %v", err)
		}
	}
	return paths, nil
}

// PrometheusIfAny returns "" if that is not to be had, for whatever cause.
func (f *Fetcher) PrometheusIfAny(ctx context.Context) string {
	path, err := f.fromCondaOrPath(ctx, "prometheus")
	if err != nil {
		f.say("Going without Prometheus: %v", err)
		return ""
	}
	return path
}

func (f *Fetcher) fromCondaOrPath(ctx context.Context, name string) (string, error) {
	if f.micromamba != "" {
		return f.fromConda(ctx, name)
	}
	path, _ := exec.LookPath(name) // or ""
	return path, nil
}

// fromApt unpacks packages into the cache until it has the program, with package lists of its own. It installs nothing.
func (f *Fetcher) fromApt(ctx context.Context, name string, packages ...string) (string, error) {
	dir := filepath.Join(f.Cache, "apt", name)
	path := filepath.Join(dir, "usr", "bin", name)
	if exists(path) {
		return path, nil
	}
	lists := filepath.Join(dir, "lists")
	if err := os.MkdirAll(filepath.Join(lists, "partial"), 0o755); err != nil {
		return "", err
	}
	defer os.RemoveAll(lists)
	apt := func(args ...string) error {
		options := []string{
			"-qq",
			"-o", "Dir::State::Lists=" + lists,
			"-o", "Dir::Cache=" + lists,
			"-o", "APT::Sandbox::User=root",
		}
		return f.run(ctx, lists, "apt-get", append(options, args...)...)
	}
	f.say("Unpacking %s from the distribution's packages (once)", name)
	if err := apt("update"); err != nil {
		return "", err
	}
	for _, pkg := range packages {
		if err := apt("download", pkg); err != nil {
			return "", err
		}
		archives, _ := filepath.Glob(filepath.Join(lists, pkg+"_*.deb"))
		if err := f.run(ctx, dir, "dpkg-deb", append(append([]string{"--extract"}, archives...), dir)...); err != nil {
			return "", err
		}
		if exists(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("none of %v has %s", packages, name)
}
