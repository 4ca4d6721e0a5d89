package programs

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// releases serves each program as its own name, with checksums laid out as the real sites do.
func releases(t *testing.T, corrupt string) (*Fetcher, *httptest.Server) {
	if runtime.GOOS != "linux" {
		t.Skip("official releases have servers only for Linux")
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dir, name := path.Split(r.URL.Path)
		switch runc := "runc." + runtime.GOARCH; {
		case dir != "/k/v1.2.3/bin/linux/"+runtime.GOARCH+"/" && dir != "/r/v"+runcVersion+"/":
			http.NotFound(w, r)
		case name == "runc.sha256sum":
			_, _ = fmt.Fprintf(w, "-----BEGIN PGP SIGNED MESSAGE-----\n\n%x  runc.other\n%x  %s\n",
				sha256.Sum256(nil), sha256.Sum256([]byte(runc)), runc)
		case strings.HasSuffix(name, ".sha256"):
			_, _ = fmt.Fprintf(w, "%x", sha256.Sum256([]byte(strings.TrimSuffix(name, ".sha256"))))
		case name == corrupt:
			_, _ = io.WriteString(w, "something else")
		default:
			_, _ = io.WriteString(w, name)
		}
	}))
	t.Cleanup(server.Close)
	return &Fetcher{
		Cache:         t.TempDir(),
		Progress:      io.Discard,
		version:       "1.2.3",
		kubernetesURL: server.URL + "/k",
		runcURL:       server.URL + "/r",
	}, server
}

func TestReleasesAreDownloadedOnce(t *testing.T) {
	f, server := releases(t, "")
	for range 2 {
		paths, err := f.kubernetes(t.Context(), true)
		if err != nil || len(paths) != 6 {
			t.Fatal(paths, err)
		}
		for name, file := range paths {
			content, _ := os.ReadFile(file)
			info, err := os.Stat(file)
			if err != nil || info.Mode()&0o100 == 0 || !strings.HasPrefix(string(content), name) {
				t.Errorf("%s holds %q: %v", file, content, err)
			}
		}
		server.Close()
	}
}

func TestWrongChecksumLeavesNothing(t *testing.T) {
	f, _ := releases(t, "kube-apiserver")
	_, err := f.kubernetes(t.Context(), false)
	left, _ := filepath.Glob(filepath.Join(f.Cache, "releases", "*", "*"))
	if err == nil || !strings.Contains(err.Error(), "checksum") || len(left) > 0 {
		t.Errorf("got %v, and files %v", err, left)
	}
}

func TestNamedFolderComesFirstAndMustBeComplete(t *testing.T) {
	f := &Fetcher{folder: t.TempDir(), micromamba: "never-run"}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"} {
		if _, err := f.kubernetes(t.Context(), false); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("without %s: %v", name, err)
		}
		if err := os.WriteFile(filepath.Join(f.folder, name), nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if paths, err := f.kubernetes(t.Context(), false); err != nil || filepath.Dir(paths["kubectl"]) != f.folder {
		t.Error(paths, err)
	}
}
