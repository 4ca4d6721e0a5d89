package sim

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

const (
	policyName = "careful"
	// erring is a tag whose pods get ready, and then fail their check.
	erring = "v3"
)

// stepShapes are written as in "1:5s,50%:manual".
var stepShapes = oneOf("1:5s,50%:manual 1:manual 1:2s,2:0s 25%:20s,100%:manual 0:manual,2:5s 3:1s,10%:manual")

var policyArgs = []words{stepShapes, oneOf("Rollback Rollback Pause"), oneOf("checked unchecked")}

// stepVerbs act on all workloads of any kind.
var stepVerbs = map[string]verb{
	// take-steps also has them name the policy.
	"take-steps": {policyArgs, func(w *world, args words) {
		w.setPolicy(args)
		w.namePolicy(policyName)
	}},
	"policy":      {policyArgs, (*world).setPolicy},
	"name-policy": {[]words{oneOf("careful off careful other")}, func(w *world, args words) { w.namePolicy(args[0]) }},
	"drop-policy": {nil, func(w *world, _ words) { drop("rolloutpolicies")(w, words{policyName}) }},
	"decide": {[]words{oneOf("Promote Promote Promote Abort Retry Retry PromoteFully")}, func(w *world, args words) {
		w.decide(berthv1alpha1.DecisionAction(args[0]))
	}},
	// edit-states moves each record on by hand.
	"edit-states": {nil, func(w *world, _ words) {
		for _, state := range w.statesInSteps() {
			edit(w.store, state, func(next *berthv1alpha1.RolloutState) { next.Status.Canary.Step++ })
		}
	}},
	"prometheus": {[]words{oneOf("up down empty NaN up")}, func(w *world, args words) { w.prometheus = args[0] }},
}

func (w *world) setPolicy(args words) {
	policy := &berthv1alpha1.RolloutPolicy{ObjectMeta: named(policyName)}
	if stored := find[*berthv1alpha1.RolloutPolicy](w.store, namespace, policyName); stored != nil {
		policy = stored.DeepCopy()
	}
	policy.Spec = berthv1alpha1.RolloutPolicySpec{OnFailure: berthv1alpha1.FailureAction(args[1])}
	for step := range strings.SplitSeq(args[0], ",") {
		pods, pause, _ := strings.Cut(step, ":")
		next := berthv1alpha1.RolloutStep{Pods: *amount(pods), Manual: pause == "manual"}
		if !next.Manual {
			next.Pause = pause
		}
		policy.Spec.Steps = append(policy.Spec.Steps, next)
	}
	if args[2] == "checked" {
		query := berthv1alpha1.PrometheusCheck{Query: "${canaryPods}", Max: "0", Interval: "20s", FailureLimit: 1}
		policy.Spec.Checks = []berthv1alpha1.Check{{Name: "errors", Prometheus: query}}
	}
	w.apply(policy)
}

func (w *world) namePolicy(name string) {
	w.editAll(func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
		setUnlessOff(&meta.Annotations, berthv1alpha1.RolloutPolicyAnnotation, name)
	})
}

func (w *world) statesInSteps() []*berthv1alpha1.RolloutState {
	return slices.DeleteFunc(all[*berthv1alpha1.RolloutState](w.store), func(state *berthv1alpha1.RolloutState) bool {
		return state.Status.Canary == nil || !state.Status.Canary.Phase.InSteps()
	})
}

func (w *world) decide(action berthv1alpha1.DecisionAction) {
	for _, state := range w.statesInSteps() {
		w.decideOn(state, action)
	}
}

func (w *world) decideOn(state *berthv1alpha1.RolloutState, action berthv1alpha1.DecisionAction) {
	run := state.Status.Canary
	edit(w.store, state, func(next *berthv1alpha1.RolloutState) {
		next.Spec.Decision = &berthv1alpha1.Decision{Action: action, Run: run.Run, Step: run.Step}
	})
}

// attend is a user who sees each rollout through, for a while.
func (w *world) attend() {
	w.prometheus = "up"
	for range 4 {
		w.pass(2 * time.Minute)
		for _, state := range w.statesInSteps() {
			if state.Status.Canary.Phase == berthv1alpha1.CanaryAwaitingPromotion {
				w.decideOn(state, berthv1alpha1.Promote)
			}
		}
	}
}

// measures reports whether some rollout has checks under way. Each measurement is a write.
func (w *world) measures() bool {
	return slices.ContainsFunc(w.statesInSteps(), func(state *berthv1alpha1.RolloutState) bool {
		run := state.Status.Canary
		waitsLong := run.Phase != berthv1alpha1.CanaryPausing && run.Phase != berthv1alpha1.CanaryChecking
		return len(run.Checks) > 0 && !run.Phase.Stopped() && waitsLong && w.Since(run.StartedAt.Time) > quietFor
	})
}

func (p *process) prometheusConfig() *api.Config {
	return &api.Config{Address: "http://prometheus.example", RoundTripper: p}
}

// RoundTrip answers as a Prometheus. The query is a list of pods, and its value is how many of them are erring.
func (p *process) RoundTrip(request *http.Request) (*http.Response, error) {
	w := p.world
	names := strings.Split(request.FormValue("query"), "|")
	errs := func(pod *corev1.Pod) bool {
		return slices.Contains(names, pod.Name) && tagOf(pod.Spec.Containers[0].Image) == erring
	}
	value := "0"
	if slices.ContainsFunc(all[*corev1.Pod](w.store), errs) {
		value = "1"
	}
	if w.prometheus == "NaN" {
		value = "NaN"
	}
	result := fmt.Sprintf(`[{"metric": {}, "value": [0, %q]}]`, value)
	switch w.prometheus {
	case "down":
		return nil, io.ErrUnexpectedEOF
	case "empty":
		result = "[]"
	}
	body := `{"status": "success", "data": {"resultType": "vector", "result": ` + result + `}}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}
