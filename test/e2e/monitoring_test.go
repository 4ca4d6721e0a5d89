package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

func TestAlertRules(t *testing.T) {
	s := simulated(t)
	get(s.tool("promtool", "", "test", "rules", "test/e2e/testdata/alerts_test.yaml"))(s)
}

func (s *scene) matchesIn(path, pattern string) (found []string) {
	s.Helper()
	text := s.readFile(path)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	if len(found) == 0 {
		s.Fatalf("%s has no %s", path, pattern)
	}
	return found
}

// checkPrometheus has a real Prometheus scrape the running pods.
func checkPrometheus(s *scene) {
	get(s.tool("prometheus", "", "--version"))(s)
	// One of everything that is counted: an update, a pull, a failed pull, a stall, a hold and a step.
	web := s.runningSet(1, pullFirst)
	web.edit(image("web:v2"))
	web.awaitDone()
	web.edit(image("web:typo"))
	web.awaitProgress(v1alpha1.ReasonImageNotFound)
	held := newScene(s.T, s.Cluster, true).runningWorkload(deploymentKind, 1, pullFirst)
	held.edit(image("web:typo"))
	held.awaitProgress(v1alpha1.ReasonImageNotFound)

	stepped := newScene(s.T, s.Cluster, true)
	stepped.setPolicy("steps: [{pods: 0, manual: true}]")
	stepped.runningSet(1, takesSteps).edit(image("web:v2"))

	var targets []string
	for _, pod := range slices.Concat(s.berthPods("controller"), s.berthPods("daemon")) {
		targets = append(targets, fmt.Sprint(pod.Status.PodIP, ":", pod.Spec.Containers[0].Ports[0].ContainerPort))
	}
	const config = "scrape_configs: [{job_name: berth, scrape_interval: 1s, static_configs: [{targets: %s}]}]"
	s.must(os.WriteFile(s.Dir+"/prometheus.yaml", fmt.Appendf(nil, config, get(json.Marshal(targets))(s)), 0o600))
	address := cluster.FreeAddress()
	defer get(s.Launch("prometheus", "--config.file=prometheus.yaml", "--web.listen-address="+address))(s).Kill()
	query := func(expression string) (series []struct{ Metric map[string]string }, err error) {
		var answer struct {
			Data struct {
				Result []struct{ Metric map[string]string }
			}
		}
		body, err := cluster.Get(s.ctx, "http://"+address+"/api/v1/query?query="+url.QueryEscape(expression))
		if err == nil {
			err = json.Unmarshal([]byte(body), &answer)
		}
		return answer.Data.Result, err
	}

	// An alert's own query is empty while all is well, so its metrics must have values instead.
	for _, expression := range slices.Concat(
		s.matchesIn("manifests/monitoring/dashboard.json", `"expr": "([^"]+)"`),
		s.matchesIn("manifests/monitoring/alerts.yaml", `(berth_\w+)`),
	) {
		s.eventually(func() error {
			series, err := query(expression)
			return expect(err == nil && len(series) > 0, "%s has no answer: %v", expression, err)
		})
	}
	for _, expression := range s.matchesIn("manifests/monitoring/alerts.yaml", `expr: (.+)`) {
		get(query(expression))(s)
	}

	var served []string
	for _, series := range get(query(`count by (__name__) ({__name__=~"berth_.+", __name__!~".+_(sum|count)"})`))(s) {
		served = append(served, strings.TrimSuffix(series.Metric["__name__"], "_bucket"))
	}
	documented := s.matchesIn("docs/reference.md", "`(berth_\\w+)`")
	slices.Sort(served)
	slices.Sort(documented)
	if !slices.Equal(served, documented) {
		s.Errorf("the pods serve\n%v\nand docs/reference.md lists\n%v", served, documented)
	}
}
