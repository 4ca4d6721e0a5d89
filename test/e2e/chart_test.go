package e2e

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/test/cluster"
)

const (
	controllerKey = "Deployment/berth-system/berth-controller"
	releaseJobKey = "Job/berth-system/berth-release"
)

func (s *scene) helm(command string) string {
	s.Helper()
	return get(s.tool("helm", "", append(strings.Fields(command), "--namespace=berth-system")...))(s)
}

// renderChart takes the values as YAML.
func (s *scene) renderChart(values string, flags ...string) (string, error) {
	args := []string{"template", "berth", "charts/berth", "--namespace=berth-system", "--values=-"}
	return s.tool("helm", values, append(args, flags...)...)
}

func (s *scene) asJSON(object *unstructured.Unstructured) string {
	s.Helper()
	s.must(expect(object != nil, "the chart lacks an object"))
	return string(get(json.Marshal(object.Object))(s))
}

func TestChartGivesWhatKustomizeDoes(t *testing.T) {
	s := simulated(t)
	for values, dirs := range map[string][]string{
		"images: true":    {"manifests"},
		"images: false":   {"manifests/cloneset-only"},
		"cloneSet: false": {"manifests/images-only"},
		"{cloneSet: false, images: false, workloads: true}": {"manifests/workloads-only"},
		"admissionPolicies: v1":                             {"manifests", "manifests/admission/v1"},
		"admissionPolicies: v1beta1":                        {"manifests", "manifests/admission/v1beta1"},
		"followSecrets: true":                               {"manifests", "manifests/parts/follow-secrets"},
	} {
		want := map[string]*unstructured.Unstructured{}
		for _, dir := range dirs {
			maps.Copy(want, s.objects(s.kubectlOK("kustomize", dir)))
		}
		delete(want, "Namespace//berth-system") // Helm needs it beforehand
		got := s.objects(get(s.renderChart(values, "--no-hooks"))(s))
		if diff := cmp.Diff(want, got); diff != "" || len(got) < 10 {
			s.Errorf("%s differs from the chart's %d objects:\n%s", dirs, len(got), diff)
		}
	}
}

func TestChartFollowsItsNamespace(t *testing.T) {
	s := simulated(t)
	const everything = "{admissionPolicies: v1, followSecrets: true, serviceMonitor: true, " +
		"prometheusRule: {enabled: true}}"
	args := []string{"template", "berth", "charts/berth", "--namespace=elsewhere", "--values=-"}
	rendered := get(s.tool("helm", everything, args...))(s)
	s.must(containsAll(rendered, "system:serviceaccount:elsewhere:berth-controller"))
	s.must(expect(!strings.Contains(rendered, "berth-system"), "the chart names berth-system"))
}

func TestEveryValueOfAComponentReachesItsPods(t *testing.T) {
	s := simulated(t)
	const component = `{priorityClassName: urgent, nodeSelector: {pool: system}, tolerations: [{key: reserved}],
  affinity: {podAffinity: {}}, podSecurityContext: {fsGroup: 7, runAsUser: null}, securityContext: {runAsGroup: 8},
  labels: {team: a}, annotations: {note: b}, podLabels: {tier: c}, podAnnotations: {mesh: d},
  serviceAccountAnnotations: {role: e}, env: [{name: PROXY, value: f}], resources: {limits: {cpu: 3}},
  volumes: [{name: extra, emptyDir: {}}], volumeMounts: [{name: extra, mountPath: /extra}]}`
	objects := s.objects(get(s.renderChart("image: {repository: example/berth, tag: 20261231, pullPolicy: Always}\n" +
		"imagePullSecrets: [{name: login}]\ncontroller: " + component + "\ndaemon: " + component))(s))

	for _, key := range []string{controllerKey, daemonSetKey, releaseJobKey} {
		object := s.asJSON(objects[key])
		s.must(containsAll(object, `"image":"example/berth:20261231"`, `"imagePullPolicy":"Always"`,
			`"imagePullSecrets":[{"name":"login"}]`, `"priorityClassName":"urgent"`,
			`"nodeSelector":{"kubernetes.io/os":"linux","pool":"system"}`, `"tolerations":[{"key":"reserved"}]`,
			`"podAffinity"`, `"fsGroup":7`, `"RuntimeDefault"`, `"runAsGroup":8`, `"readOnlyRootFilesystem":true`,
			`"team":"a"`, `"note":"b"`, `"tier":"c"`, `"mesh":"d"`, `"PROXY"`, `"resources":{"limits":{"cpu":3}}`,
			`"emptyDir"`, `"/extra"`))
		s.must(expect(!strings.Contains(object, "runAsUser"), "%s still has runAsUser", key))
	}
	for _, account := range []string{"berth-system/berth-controller", "kruise-daemon-config/berth-daemon"} {
		s.must(containsAll(s.asJSON(objects["ServiceAccount/"+account]), `"role":"e"`))
	}
	s.must(expect(objects["PriorityClass//berth-daemon"] == nil, "the chart makes a class that nothing uses"))
}

func TestChartGivesThePrometheusOperatorItsObjects(t *testing.T) {
	s := simulated(t)
	const monitorKey, ruleKey = "ServiceMonitor/berth-system/berth", "PrometheusRule/berth-system/berth"
	plain := s.readFile("manifests/monitoring/servicemonitor.yaml")
	for values, want := range map[string]*unstructured.Unstructured{
		"serviceMonitor: true":             s.objects(string(plain))[monitorKey],
		"serviceMonitor: {enabled: true}":  s.objects(string(plain))[monitorKey],
		"serviceMonitor: false":            nil,
		"serviceMonitor: {enabled: false}": nil,
	} {
		if diff := cmp.Diff(want, s.objects(get(s.renderChart(values))(s))[monitorKey]); diff != "" {
			s.Errorf("with %s:\n%s", values, diff)
		}
	}

	objects := s.objects(get(s.renderChart("serviceMonitor: {enabled: true, labels: {release: a}, interval: 7s}\n" +
		"prometheusRule: {enabled: true, labels: {release: b}}"))(s))
	s.must(containsAll(s.asJSON(objects[monitorKey]), `"release":"a"`, `"interval":"7s"`))
	s.must(containsAll(s.asJSON(objects[ruleKey]), `"release":"b"`))
	var alerts any
	s.readYAML("manifests/monitoring/alerts.yaml", &alerts)
	if diff := cmp.Diff(alerts, objects[ruleKey].Object["spec"]); diff != "" {
		s.Errorf("the rule differs from alerts.yaml:\n%s", diff)
	}
}

func TestChartRefusesWhatItWouldIgnore(t *testing.T) {
	s := simulated(t)
	for values, cause := range map[string]string{
		"nodeSelector: {pool: a}":                              "nodeSelector",
		"daemon: {replicas: 2}":                                "replicas",
		"controller: {securityContext: {fsGroup: 1}}":          "fsGroup",
		"serviceMonitor: {enable: true}":                       "enable",
		`images: "false"`:                                      "images",
		"image: {tag: 1.10}":                                   "tag",
		"controller: {podLabels: {app.kubernetes.io/name: a}}": "podLabels",
		"daemon: {credentialProviders: {binDir: /a}}":          "both config and binDir",
		"{images: false, cloneSet: false}":                     "at least one",
	} {
		if output, err := s.renderChart(values); err == nil || !strings.Contains(output, cause) {
			s.Errorf("%s is not refused for %s: %v", values, cause, err)
		}
	}
}

func TestChartUpgradesFromTheReleaseAndKeepsItsValues(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true, SimulatedNodes: 1})
	s.helm("install berth " + filepath.Join(s.released().Source, "charts", "berth") + " --create-namespace " +
		"--set=image=example/berth:1,controller.replicas=0,controller.args={--workers=3},daemon.runtimeSocket=/a.sock")
	expectKept := s.withWorkload()

	for _, flag := range []string{"--reuse-values", "--reset-then-reuse-values"} {
		s.must(containsAll(s.helm("upgrade berth charts/berth "+flag), "Berth is installed"))
		s.must(containsAll(s.kubectlOK("get", "deployments,daemonsets", "--all-namespaces", "-o", "yaml"),
			"image: example/berth:1", "replicas: 0", "--workers=3", "path: /a.sock", "runAsNonRoot: true",
			"priorityClassName: berth-daemon", "operator: Exists"))
		expectKept("helm upgrade " + flag)
	}
	s.expectLeaseInOwnQueue()
}

func (s *scene) expectLeaseInOwnQueue() {
	s.Helper()
	schema := get(s.Kube.FlowcontrolV1().FlowSchemas().Get(s.ctx, "berth-leader-election", metav1.GetOptions{}))(s)
	config := rest.AnonymousClientConfig(s.Config)
	token := s.kubectlOK("create", "token", "berth-controller", "--namespace=berth-system")
	config.BearerToken = strings.TrimSpace(token)
	client := get(rest.HTTPClientFor(config))(s)
	matches := func(ctx context.Context, path string) bool {
		response, err := client.Do(get(http.NewRequestWithContext(ctx, http.MethodGet, config.Host+path, nil))(s))
		s.must(err)
		defer response.Body.Close()
		return response.Header.Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID) == string(schema.UID)
	}
	const lease = "/apis/coordination.k8s.io/v1/namespaces/berth-system/leases/berth-controller"
	s.eventually(func() error { return expect(matches(s.ctx, lease), "the lease has no queue of its own") })
	s.must(expect(!matches(s.ctx, "/api/v1/pods"), "pods share the lease's queue"))
}

func TestChartSharesADaemonNamespaceThatExists(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true})
	const inIt = "--namespace=kruise-daemon-config"
	s.kubectlOK("create", "namespace", "kruise-daemon-config")
	s.kubectlOK("create", "secret", "generic", "login", inIt)

	notes := s.helm("install berth charts/berth --create-namespace --set=workloads=false")
	s.must(containsAll(notes, "is not this release's"))
	s.helm("upgrade berth charts/berth --reuse-values")
	s.kubectlOK("get", "daemonset/berth-daemon", inIt)

	s.helm("uninstall berth")
	s.expectUninstalled()
	s.must(containsAll(s.kubectlOK("get", "namespace/kruise-daemon-config", "secret/login", inIt), "Active", "login"))
}

func TestReleaseWorkflowPassesActionlint(t *testing.T) {
	s := simulated(t)
	get(s.tool("actionlint", "", ".github/workflows/release.yaml"))(s)
}
