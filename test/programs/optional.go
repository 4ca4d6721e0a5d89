package programs

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

// FetchOptional returns Helm, Prometheus and promtool, which only a few tests need. One that is not to be had has no path.
func (f *Fetcher) FetchOptional(ctx context.Context) (paths Paths, err error) {
	paths = Paths{}
	for _, name := range []string{"helm", "prometheus"} {
		if f.micromamba == "" {
			paths[name], _ = exec.LookPath(name)
		} else if paths[name], err = f.fromConda(ctx, name); err != nil {
			return nil, err
		}
	}
	// conda-forge's Prometheus comes without it.
	if paths["promtool"], err = exec.LookPath("promtool"); err != nil {
		if paths["promtool"], err = f.fromApt(ctx, "promtool"); err != nil {
			f.say("Going without promtool: %v", err)
		}
	}
	return paths, nil
}

// fromApt unpacks a package into the cache, with package lists of its own. It installs nothing.
func (f *Fetcher) fromApt(ctx context.Context, name string) (string, error) {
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
	f.say("Unpacking the package %s (once)", name)
	private := []string{"-qq", "-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + lists, "-o", "APT::Sandbox::User=root"}
	for _, command := range [][]string{{"update"}, {"download", name}} {
		if err := f.run(ctx, lists, "apt-get", append(private, command...)...); err != nil {
			return "", err
		}
	}
	archives, _ := filepath.Glob(filepath.Join(lists, name+"_*.deb"))
	if err := f.run(ctx, dir, "dpkg-deb", append(append([]string{"--extract"}, archives...), dir)...); err != nil {
		return "", err
	}
	return path, nil
}
