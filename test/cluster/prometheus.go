package cluster

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/berth-project/berth/test/sandbox"
)

const scrapeConfig = `
scrape_configs:
- job_name: pods
  scrape_interval: 1s
  kubernetes_sd_configs:
  - {role: pod, kubeconfig_file: %q, namespaces: {names: [%q]}}
  relabel_configs:
  - {source_labels: [__meta_kubernetes_pod_ip], regex: (.+), action: keep}
  - {source_labels: [__meta_kubernetes_pod_ip], target_label: __address__, replacement: "$1:8080"}
  - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
  - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
`

// PrometheusAddress returns an unused address that the real node's pods can reach.
func PrometheusAddress() string {
	_, port, _ := net.SplitHostPort(FreeAddress())
	return net.JoinHostPort(sandbox.NodeAddress, port)
}

// StartPrometheus returns when a Prometheus is ready that scrapes the web servers of one namespace.
func (c *Cluster) StartPrometheus(ctx context.Context, address, namespace string) (*Process, error) {
	config := c.path("prometheus-" + namespace + ".yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, scrapeConfig, c.Kubeconfig(Admin), namespace), 0o600); err != nil {
		return nil, err
	}
	process, err := c.Launch("prometheus",
		"--config.file="+config, "--web.listen-address="+address, "--storage.tsdb.path=prometheus-"+namespace)
	if err != nil {
		return nil, err
	}
	return process, process.await(ctx, func(ctx context.Context) error {
		_, err := Get(ctx, "http://"+address+"/-/ready")
		return err
	})
}
