package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

func TestUndoReturnsEveryPod(t *testing.T) {
	t.Parallel()
	tests := map[string]func(web set){
		"from a canary": func(set) {},
		"from a second canary, not to the first": func(web set) {
			web.edit(image("web:v3"))
			web.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
		},
		"from a revert that the partition holds, not back to the canary": func(web set) {
			web.edit(image("web:v1"))
			web.berth("", "status web -w --timeout=2m", false, "2 pods on the abandoned revision", "undo")
		},
	}
	for name, afterCanary := range tests {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			web := s.runningSet(4)
			web.edit(partition("50%"), image("web:v2"))
			s.berth("", "status web -w --timeout=2m", true, "2/4 updated")
			afterCanary(web)

			s.berth("", "undo web", true, "rolled back", "lifted the partition of 50%")
			s.berth("", "status web -w --timeout=2m", true, "4/4 updated")
			s.expectRunning("web:v1", "v1")
		})
	}
}

func TestUndoSaysWhatStillHoldsThePods(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1)
	web.edit(image("web:v2"))
	web.awaitDone()
	web.edit(paused(true))
	s.berth("", "undo web", true, "the set is paused")
	s.berth("", "status web -w --timeout=2s", false, "timed out")
}

func TestWatchWaitsForUnreadyPodsAtAPartition(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(8)
	web.edit(partition("50%"), image("web:v2"))
	web.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
	s.behave(simnode.Behaviour{Unready: hasImage("web:v1")})
	web.awaitCounts(8, 4, 4)
	s.berth("", "status web -w --timeout=2s", false, "4/8 ready", "timed out")

	s.behave(simnode.Behaviour{})
	s.berth("", "status web -w --timeout=2m", true, "8/8 ready")
}

// release is a Helm release whose chart is one manifest.
type release struct {
	set
	chart string
}

func (s *scene) newRelease(manifest string) release {
	s.Helper()
	r := release{set{s, "web"}, s.TempDir()}
	s.must(os.Mkdir(filepath.Join(r.chart, "templates"), 0o700))
	description := []byte("{apiVersion: v2, name: web, version: 1.0.0}")
	s.must(os.WriteFile(filepath.Join(r.chart, "Chart.yaml"), description, 0o600))
	r.upgrade(manifest)
	return r
}

// upgrade fails the test on a conflict.
func (r release) upgrade(manifest string) {
	r.Helper()
	r.must(os.WriteFile(filepath.Join(r.chart, "templates/set.yaml"), []byte(manifest), 0o600))
	get(r.tool("helm", "", "upgrade", "--install", "web", r.chart, "--namespace", r.namespace))(r.scene)
	r.await(func(*v1alpha1.CloneSetStatus) error { return nil })
}

func (r release) storedTemplate() string {
	r.Helper()
	return get(r.kubectl("", "get", "clone/web", "-o", "jsonpath={.spec.template.spec}"))(r.scene)
}

func (r release) container() corev1.Container { return r.object().Spec.Template.Spec.Containers[0] }

func chartManifest(image, strategy string, containerLines ...string) string {
	text := manifest("web", "updateStrategy: {"+strategy+"}", strings.Join(containerLines, "\n        "))
	return strings.Replace(text, "web:v1", image, 1)
}

const (
	httpProbe = "readinessProbe: {httpGet: {port: 80}}"
	tcpProbe  = "readinessProbe: {tcpSocket: {port: 80}}"
	port80    = "ports: [{containerPort: 80}]"
	port81    = "ports: [{containerPort: 81}]"
	halfACPU  = "resources: {requests: {cpu: 0.5}}"
)

func TestHelmUpgradesAfterUndo(t *testing.T) {
	t.Parallel()
	tests := map[string]struct{ first, undone, next []string }{
		"ports that the undo did not change": {
			first:  []string{port80, halfACPU},
			undone: []string{port80, halfACPU},
			next:   []string{port81, tcpProbe},
		},
		"ports that the undo changed": {
			first:  []string{port80},
			undone: []string{port81},
			next:   []string{port81, tcpProbe},
		},
		"a probe that the undo did not change": {
			first:  []string{httpProbe},
			undone: []string{httpProbe},
			next:   []string{tcpProbe},
		},
		"a probe that the undo brought back": {
			first:  []string{httpProbe},
			undone: []string{tcpProbe},
			next:   []string{tcpProbe},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			r := s.newRelease(chartManifest("web:v1", "", test.first...))
			r.awaitDone()
			written := r.storedTemplate()
			r.upgrade(chartManifest("web:v2", "partition: 1", test.undone...))

			s.berth("", "undo web", true, "revision 1")
			if diff := cmp.Diff(written, r.storedTemplate()); diff != "" {
				s.Errorf("the template is not as it was written:\n%s", diff)
			}

			r.upgrade(chartManifest("web:v3", "partition: 50%", test.next...))
			if c := r.container(); c.Image != "web:v3" || c.ReadinessProbe.HTTPGet != nil {
				s.Errorf("after the upgrade the container is %+v", c)
			}
		})
	}
}

func TestHelmUpgradesAfterTheOtherVerbs(t *testing.T) {
	s := simulated(t)
	r := s.newRelease(chartManifest("web:v1", ""))

	// What the chart does not state outlasts an upgrade.
	s.berth("", "pause web", true)
	s.berth("", "restart web", true)
	s.berth("", "set image web web=web:v2", true)
	r.upgrade(chartManifest("web:v3", ""))
	spec := r.object().Spec
	if !spec.UpdateStrategy.Paused || spec.Template.Annotations[v1alpha1.RestartedAtAnnotation] == "" {
		s.Errorf("the upgrade undid the pause or the restart: %+v", spec)
	}
	s.must(expect(r.container().Image == "web:v3", "the image is not the chart's"))

	// What the chart states, an upgrade puts back.
	s.berth("", "resume web", true)
	r.upgrade(chartManifest("web:v3", "paused: true"))
	s.berth("", "resume web", true)
	s.berth("", "resume web", true)
	r.upgrade(chartManifest("web:v3", "paused: false"))
	s.berth("", "pause web", true)
	r.upgrade(chartManifest("web:v3", "paused: false"))
	s.must(expect(!r.object().Spec.UpdateStrategy.Paused, "the set is still paused"))
}

func TestNextVerbGivesBackWhatAnEarlierPluginTook(t *testing.T) {
	s := simulated(t)
	r := s.newRelease(chartManifest("web:v1", "", port80, httpProbe))
	get(s.kubectl("", "patch", "clone/web", "--field-manager=kubectl-berth", "--type=json", "-p", `[
		{"op": "add", "path": "/spec/template/spec/containers/0/ports/0/protocol", "value": "TCP"},
		{"op": "add", "path": "/spec/template/spec/containers/0/readinessProbe/httpGet/path", "value": "/"}]`))(s)

	s.berth("", "resume web", true)
	r.upgrade(chartManifest("web:v2", "", port81, tcpProbe))
	s.must(expect(r.container().ReadinessProbe.HTTPGet == nil, "the probe has two handlers"))
}
