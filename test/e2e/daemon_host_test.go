package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

// Not parallel, because it replaces the daemon that the other tests share.
func TestDaemonKeepsToItsFlags(t *testing.T) {
	s := newScene(t, shared, true)
	s.repository().Protect("from-file")
	config := filepath.Join(s.TempDir(), "config.json")
	login := fmt.Appendf(nil, `{"auths": {%q: {"username": "user", "password": "from-file"}}}`, s.Registry.Host)
	s.must(os.WriteFile(config, login, 0o600))
	sharedDaemon.Kill()
	flags := []string{"--docker-config=" + config, "--max-concurrent-pulls=2", "--disk-full-percent=1"}
	daemon := get(s.StartDaemon(s.ctx, flags...))(s)
	t.Cleanup(func() {
		daemon.Kill()
		s.must(startSharedDaemon(context.WithoutCancel(s.ctx)))
	})

	release := s.repository().Hold()
	defer release()
	var jobs []job
	for _, tag := range []string{"a", "b", "c"} {
		jobs = append(jobs, s.newJob(tag, s.unique(tag), forever, attempts(60, 0)))
	}
	s.eventually(func() error {
		metrics := get(cluster.Get(s.ctx, daemon.URL+"/metrics"))(s)
		return containsAll(metrics, "berth_image_pulls_active 2", "berth_image_pulls_waiting 1")
	})
	release()
	for _, j := range jobs {
		j.awaitCounts([4]int32{1, 0, 1, 0})
	}

	removal := &runtimeapi.RemoveImageRequest{Image: &runtimeapi.ImageSpec{Image: jobs[0].object().Spec.Image}}
	get(s.containerd().RemoveImage(s.ctx, removal))(s)
	jobs[0].awaitCounts([4]int32{1, 0, 0, 0}, "the disk is too full")
}

// checkHostsCredentialProviders has the chart's daemon, as a pod, run a provider of the host.
func checkHostsCredentialProviders(s *scene) {
	host := s.TempDir()
	s.must(os.Mkdir(host+"/config.d", 0o700))
	s.must(os.WriteFile(host+"/web", get(os.ReadFile(s.Sandbox.Programs["web"]))(s), 0o700))
	s.must(os.WriteFile(host+"/password", []byte("from-host"), 0o600))
	s.must(os.WriteFile(host+"/bundle", nil, 0o600))
	s.must(os.WriteFile(host+"/config.d/10-web.yaml", fmt.Appendf(nil, `
apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- {name: web, args: [provide, %q, %q], matchImages: [%[1]q], apiVersion: credentialprovider.kubelet.k8s.io/v1}
`, s.Registry.Host, host+"/password"), 0o600))
	values := strings.ReplaceAll("daemon.credentialProviders.config=HOST/config.d,"+
		"daemon.credentialProviders.binDir=HOST,daemon.credentialProviders.hostFiles={HOST/password},"+
		"daemon.caBundle=HOST/bundle,daemon.hostNetwork=true", "HOST", host)

	s.repository().Protect("from-host")
	s.newJob("before", s.unique("before"), attempts(60, 0)).awaitEnd(v1alpha1.JobFailed, "authorization failed")
	daemonSet := get(s.chartsDaemon(values).MarshalJSON())(s)
	get(s.Kubectl(s.ctx, string(daemonSet), "apply", "-f", "-"))(s)
	s.kubectlOK("rollout", "status", "daemonset/berth-daemon", "--namespace", v1alpha1.DefaultDaemonNamespace)
	s.newJob("after", s.unique("after"), attempts(60, 0)).awaitEnd(v1alpha1.JobComplete)
}

const daemonSetKey = "DaemonSet/" + v1alpha1.DefaultDaemonNamespace + "/berth-daemon"

func (s *scene) chartsDaemon(values string) *unstructured.Unstructured {
	s.Helper()
	args := []string{"template", "berth", "charts/berth", "--namespace=berth-system", "--set", values}
	return s.objects(get(s.tool("helm", "", args...))(s))[daemonSetKey]
}

func TestChartGivesTheDaemonWhatTheComponentsDo(t *testing.T) {
	s := simulated(t)
	dir := s.TempDir()
	manifests := get(filepath.Rel(dir, filepath.Join(s.Sandbox.Root, "manifests")))(s)
	const overlay = "resources: [M]\ncomponents: [M/components/credential-providers, M/components/ca-bundle, " +
		"M/components/host-network]"
	s.must(os.WriteFile(dir+"/kustomization.yaml", []byte(strings.ReplaceAll(overlay, "M", manifests)), 0o600))
	want := s.objects(s.kubectlOK("kustomize", dir))[daemonSetKey]
	got := s.chartsDaemon("daemon.credentialProviders.config=/etc/eks/image-credential-provider/config.json," +
		"daemon.credentialProviders.binDir=/etc/eks/image-credential-provider," +
		"daemon.caBundle=/etc/pki/tls/certs/ca-bundle.crt,daemon.hostNetwork=true")
	if diff := cmp.Diff(want, got); diff != "" || got == nil {
		s.Errorf("the daemons differ:\n%s", diff)
	}

	named := string(get(s.chartsDaemon("daemon.runtimeSocket=/own.sock").MarshalJSON())(s))
	s.must(containsAll(named, `"path":"/own.sock"`, "--runtime-endpoint=/runtime.sock"))
	s.must(expect(!strings.Contains(named, "hostvarrun"), "the host's /run is mounted all the same"))
}
