package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/test/sandbox"
)

const (
	// RealNodeName is the name of the node with a real kubelet.
	RealNodeName = "node-1"
	// RuntimeSocket is where that node's containerd listens.
	RuntimeSocket = "/run/containerd/containerd.sock"
)

const containerdConfig = `version = 3
root = "/run/containerd-root"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]

[plugins."io.containerd.cri.v1.images"]
pinned_images.sandbox = %q
registry.config_path = %q

[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni.bin_dirs = [%q]
cni.conf_dir = %q

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = %q
`

const networkConfig = `{"cniVersion": "1.0.0", "name": "berth", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q}}
]}`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://%s
cgroupRoot: %s
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%%, nodefs.inodesFree: 0%%, imagefs.available: 0%%}
maxPods: 250
registryPullQPS: 0
serializeImagePulls: false
volumePluginDir: /var/lib/kubelet/volume-plugins
# The port can be reached only from inside the sandbox.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
`

func (c *Cluster) startNode(ctx context.Context) error {
	if c.Sandbox.NoRealNode != "" {
		return errors.New(c.Sandbox.NoRealNode)
	}
	pause, err := c.Registry.PushPause(ctx)
	if err != nil {
		return err
	}
	programs := c.Sandbox.Programs
	localRegistry := fmt.Sprintf("server = %q\n", "http://"+c.Registry.Host)
	cniPlugins := filepath.Dir(programs["bridge"])
	containerd := fmt.Sprintf(containerdConfig, pause, c.path("hosts"), cniPlugins, c.path("cni"), programs["runc"])
	err = c.write(map[string]string{
		"containerd.toml": containerd,
		// Short names such as web:1 are served from the test registry too.
		"hosts/docker.io/hosts.toml":               localRegistry,
		"hosts/" + c.Registry.Host + "/hosts.toml": localRegistry,
		"cni/berth.conflist":                       fmt.Sprintf(networkConfig, sandbox.PodRange),
		"kubelet.yaml":                             fmt.Sprintf(kubeletConfig, RuntimeSocket, c.Sandbox.Cgroup),
	})
	if err != nil {
		return err
	}
	if err := c.StartRuntime(ctx); err != nil {
		return err
	}
	kubelet, err := c.Launch("kubelet", "--config=kubelet.yaml", "--kubeconfig="+c.Kubeconfig(Admin),
		"--hostname-override="+RealNodeName, "--node-ip="+sandbox.NodeAddress)
	if err != nil {
		return err
	}
	return kubelet.await(ctx, func(ctx context.Context) error {
		node, err := c.Kube.CoreV1().Nodes().Get(ctx, RealNodeName, metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(node.Status.Conditions, saysReady) {
			err = errors.New("the node is not Ready")
		}
		return err
	})
}

func saysReady(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
}

// StartRuntime starts the real node's containerd, also after a test has killed it.
func (c *Cluster) StartRuntime(ctx context.Context) error {
	containerd, err := c.Launch("containerd", "--config=containerd.toml")
	if err != nil {
		return err
	}
	return containerd.await(ctx, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "unix", RuntimeSocket)
		if err == nil {
			err = connection.Close()
		}
		return err
	})
}
