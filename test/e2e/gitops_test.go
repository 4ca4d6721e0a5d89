package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	luajson "layeh.com/gopher-json"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// readFile takes a path in the checkout.
func (s *scene) readFile(path string) []byte {
	s.Helper()
	return get(os.ReadFile(filepath.Join(s.Sandbox.Root, path)))(s)
}

func (s *scene) readYAML(path string, into any) {
	s.Helper()
	s.must(yaml.Unmarshal(s.readFile(path), into))
}

// fetch reads an object that is named as for kubectl.
func (s *scene) fetch(name string) *unstructured.Unstructured {
	s.Helper()
	object := &unstructured.Unstructured{}
	s.must(object.UnmarshalJSON([]byte(get(s.kubectl("", "get", name, "-o", "json"))(s))))
	return object
}

// argoHealth runs the object's check as Argo CD does.
func (s *scene) argoHealth(name string) string {
	s.Helper()
	var checks corev1.ConfigMap
	s.readYAML("manifests/gitops/argocd-cm.yaml", &checks)
	object := s.fetch(name)
	kind := object.GroupVersionKind()

	state := lua.NewState()
	defer state.Close()
	state.SetGlobal("obj", get(luajson.Decode(state, get(json.Marshal(object))(s)))(s))
	s.must(state.DoString(checks.Data["resource.customizations.health."+kind.Group+"_"+kind.Kind]))
	return state.GetField(state.Get(-1), "status").String()
}

func (s *scene) expectArgoHealth(name, want string) {
	s.Helper()
	if got := s.argoHealth(name); got != want {
		s.Errorf("Argo CD would call %s %s, not %s", name, got, want)
	}
}

// fluxTakesForCurrent evaluates the example's expression as Flux does.
func (s *scene) fluxTakesForCurrent(name string) bool {
	s.Helper()
	var example struct {
		Spec struct{ HealthCheckExprs []struct{ Current string } }
	}
	s.readYAML("manifests/gitops/flux.yaml", &example)
	environment := get(cel.NewEnv())(s)
	expression, issues := environment.Parse(example.Spec.HealthCheckExprs[0].Current)
	s.must(issues.Err())
	result, _, err := get(environment.Program(expression))(s).Eval(s.fetch(name).Object)
	s.must(err)
	return result.Value().(bool)
}

func (w workload) expectHealth(ofWorkload, ofState string) {
	w.Helper()
	w.expectArgoHealth(w.String(), ofWorkload)
	w.expectArgoHealth("rolloutstate/"+strings.ToLower(string(w.kind))+"-"+w.name, ofState)
	if w.kind == statefulSetKind && w.fluxTakesForCurrent(w.String()) != (ofWorkload == "Healthy") {
		w.Errorf("Flux's expression disagrees with %s", ofWorkload)
	}
}

func TestHealthChecksFollowEveryKind(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := simulated(t)
			web := s.runningWorkload(kind, 2)
			web.expectHealth("Healthy", "Healthy")

			web.edit(image("web:v2"), annotation(berthv1alpha1.PausedAnnotation, "true"))
			web.awaitProgress(berthv1alpha1.ReasonPaused)
			web.expectHealth("Suspended", "Suspended")

			web.edit(gracePeriod("600"), withoutAnnotation(berthv1alpha1.PausedAnnotation))
			web.awaitProgress(berthv1alpha1.ReasonUpdating)
			web.expectHealth("Progressing", "Progressing")

			web.edit(image("web:v3"), budget("half"))
			if kind != deploymentKind {
				web.awaitProgress(berthv1alpha1.ReasonInvalidBudget)
				web.expectHealth("Progressing", "Degraded")
			}

			web.edit(budget("1"), gracePeriod("0"))
			web.awaitDone()
			web.expectHealth("Healthy", "Healthy")
		})
	}
	t.Run("CloneSet", func(t *testing.T) {
		s := simulated(t)
		web := s.runningSet(1)
		s.expectArgoHealth("cloneset/web", "Healthy")
		web.edit(image("web:v2"), paused(true))
		web.awaitProgress(v1alpha1.ReasonCloneSetPaused)
		s.expectArgoHealth("cloneset/web", "Suspended")
	})
}

func TestHealthChecksDoNotWaitForSetsThatNobodyUpdates(t *testing.T) {
	t.Parallel()
	for _, kind := range []workloadKind{statefulSetKind, daemonSetKind} {
		t.Run(string(kind), func(t *testing.T) {
			s := simulated(t)
			web := s.newWorkload(kind, 1, optOut)
			web.awaitRolledOut()
			web.edit(image("web:v2"))
			s.eventually(func() error { return containsAll(s.argoHealth(web.String()), "Healthy") })
			if kind == statefulSetKind && !s.fluxTakesForCurrent(web.String()) {
				s.Error("Flux would wait for ever")
			}
		})
	}
}
