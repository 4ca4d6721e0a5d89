package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

var takesSteps = annotation(berthv1alpha1.RolloutPolicyAnnotation, "careful")

func policyManifest(spec string) string {
	return "{apiVersion: berth.dev/v1alpha1, kind: RolloutPolicy, metadata: {name: careful}, spec: {" + spec + "}}"
}

func (s *scene) setPolicy(spec string) {
	s.Helper()
	get(s.kubectl("---\n"+policyManifest(spec), "apply", "-f", "-"))(s)
}

// runningWithSteps returns a workload of any of the four kinds, whose pods all have their track.
func (s *scene) runningWithSteps(kind workloadKind, count int32, edits ...edit) follower {
	s.Helper()
	edits = append([]edit{takesSteps, withoutAnnotation(berthv1alpha1.FollowConfigAnnotation)}, edits...)
	web := s.runningFollower(kind, count, edits...)
	web.awaitTracks(0)
	return web
}

func (f follower) stateName() string {
	return "rolloutstate/" + strings.ToLower(string(f.kind)) + "-web"
}

func (f follower) awaitStep(step int32, phase berthv1alpha1.CanaryPhase) (run *berthv1alpha1.CanaryStatus) {
	f.Helper()
	f.eventually(func() error {
		state, err := workload{f.scene, f.kind, "web"}.state()
		if err != nil {
			return err
		}
		run = state.Status.Canary
		return expect(run != nil && run.Step == step && run.Phase == phase, "the steps are at %+v", run)
	})
	return run
}

// awaitTracks waits until so many pods are canaries, and all others are stable.
func (s *scene) awaitTracks(canaries int) {
	s.Helper()
	s.eventually(func() error {
		tracks, pods := map[string]int{}, s.pods()
		for _, pod := range pods {
			tracks[pod.Labels[berthv1alpha1.TrackLabel]]++
		}
		matches := tracks[berthv1alpha1.TrackCanary] == canaries &&
			tracks[berthv1alpha1.TrackStable] == len(pods)-canaries
		return expect(matches, "the tracks are %v", tracks)
	})
}

// awaitImages waits until exactly these pods serve, and no others exist.
func (s *scene) awaitImages(want map[string]int) {
	s.Helper()
	s.eventually(func() error {
		found := map[string]int{}
		for _, pod := range s.pods() {
			image := pod.Spec.Containers[0].Image
			if !serves(image)(&pod) {
				image += " out of service"
			}
			found[image]++
		}
		return expect(maps.Equal(found, want), "the pods are %v, want %v", found, want)
	})
}

// watchSpread returns a function that names the pods which have had the image since this call.
func (s *scene) watchSpread(image string) func() []string {
	s.Helper()
	reached := sets.New[string]()
	watch := get(observe.Pods(s.ctx, s.Kube, s.namespace, func(_, pod *corev1.Pod, _ int) {
		if hasImage(image)(pod) {
			reached.Insert(pod.Name)
		}
	}))(s)
	return func() []string {
		get(watch.Stop())(s)
		return sets.List(reached)
	}
}

func onEveryKind(t *testing.T, test func(*scene, workloadKind)) {
	t.Parallel()
	for _, kind := range append([]workloadKind{cloneSetKind}, workloadKinds...) {
		t.Run(string(kind), func(t *testing.T) { test(simulated(t), kind) })
	}
}

func TestStepsWaitForTheirPromotions(t *testing.T) {
	onEveryKind(t, func(s *scene, kind workloadKind) {
		const steps = "steps: [{pods: 1, manual: true}, {pods: 50%, pause: 1s, manual: true}]"
		verify := s.holdPromises()
		s.setPolicy(steps)
		web := s.runningWithSteps(kind, simulatedNodes)
		name, before := web.String(), s.pods()
		s.berth("", "promote "+name, false, "is in no rollout with steps")

		web.edit(image("web:v2"))
		first := web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
		s.awaitImages(map[string]int{"web:v1": 2, "web:v2": 1})
		s.awaitTracks(1)
		web.awaitStatus("AwaitingPromotion: ", "[>] 1", "[ ] 2", "50%, pause 1s, manual", "--revision "+first.Revision)
		s.berth("", "promote --step 2 "+name, false, "is at step 1 of 2")
		s.berth("", "promote --revision "+first.StableRevision+" "+name, false, "rolls out revision "+first.Revision)
		s.berth("", "promote --step 1 --revision "+first.Revision+" "+name, true, "promoted")
		web.awaitStep(2, berthv1alpha1.CanaryAwaitingPromotion)
		s.awaitImages(map[string]int{"web:v1": 1, "web:v2": 2})

		// A new revision begins again, and the one that it supersedes leaves.
		web.edit(image("web:v3"))
		second := web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
		s.must(expect(second.StableRevision == first.StableRevision, "the record is %+v", second))
		s.awaitImages(map[string]int{"web:v1": 2, "web:v3": 1})
		stale := fmt.Sprintf(`{"spec": {"decision": {"action": "PromoteFully", "run": %q, "step": 1}}}`, first.Run)
		output, _ := s.kubectl("", "patch", web.stateName(), "--type=merge", "-p", stale)
		s.must(containsAll(output, "the decision is not about the run and the step that are under way"))

		s.berth("", "abort "+name, true, "aborted")
		s.awaitImages(map[string]int{"web:v1": 3})
		s.awaitTracks(0)
		web.awaitStatus("Aborted: ", "[!] 1")
		s.berth("", "promote "+name, false, "run kubectl berth retry first")
		s.berth("", "retry "+name, true, "begins the steps")
		web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
		s.berth("", "promote --full "+name, true, "to all pods")
		s.berth("", "status --watch --timeout=2m "+name, true, "[-] 2")
		s.awaitImages(map[string]int{"web:v3": 3})
		s.awaitTracks(0)
		s.expectSamePods(before)
		verify()
	})
}

func TestNoEditOfAPolicyOrAStateSkipsAStep(t *testing.T) {
	onEveryKind(t, func(s *scene, kind workloadKind) {
		const steps = "steps: [{pods: 1, manual: true}]"
		s.setPolicy(steps)
		web := s.runningWithSteps(kind, simulatedNodes)
		get(s.kubectl("", "delete", "rolloutpolicy/careful"))(s)
		web.awaitStatus(`RolloutPolicy "careful" does not exist`)
		spread := s.watchSpread("web:v2")
		web.edit(image("web:v2"))
		web.awaitStatus(`InvalidRolloutPolicy: RolloutPolicy "careful" does not exist`)
		s.setPolicy(`steps: [{pods: 1}], checks: [{name: c, prometheus: {query: "${pod}", max: "1"}}]`)
		web.awaitStatus("is invalid: check c: its query has ${pod}")
		s.awaitImages(map[string]int{"web:v1": 3})

		s.setPolicy(steps)
		web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
		s.setPolicy("steps: [{pods: 100%}], onFailure: Pause")
		s.eventually(func() error {
			run := web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
			return expect(run.OnFailure == berthv1alpha1.PauseOnFailure, "the edit is not seen")
		})
		get(s.kubectl("", "delete", "rolloutpolicy/careful"))(s)
		web.awaitStep(1, berthv1alpha1.CanaryHeld)
		s.setPolicy(steps)

		const skip = `{"status": {"canary": {"step": 2}}}`
		for _, tamper := range [][]string{
			{"patch", web.stateName(), "--subresource=status", "--type=merge", "-p", skip},
			{"delete", web.stateName()},
		} {
			earlier := web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
			get(s.kubectl("", tamper...))(s)
			run := web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
			s.must(expect(run.Run != earlier.Run && run.StableRevision == earlier.StableRevision, "it is at %+v", run))
		}

		// The way back takes no steps.
		s.berth("", "undo "+web.String(), true)
		s.berth("", "status --watch --timeout=2m "+web.String(), true)
		s.awaitImages(map[string]int{"web:v1": 3})
		reached := spread()
		s.must(expect(len(reached) == 1, "the image reached %v", reached))
	})
}

func TestScalingDoesNotWidenAStep(t *testing.T) {
	onEveryKind(t, func(s *scene, kind workloadKind) {
		if kind == daemonSetKind {
			s.Skip("its nodes scale it; the simulator adds those")
		}
		verify := s.holdPromises()
		s.setPolicy("steps: [{pods: 25%, manual: true}]")
		web := s.runningWithSteps(kind, 4)
		spread := s.watchSpread("web:v2")
		web.edit(image("web:v2"))
		web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)

		web.edit(replicas(8))
		s.awaitImages(map[string]int{"web:v1": 7, "web:v2": 1})
		s.awaitTracks(1)
		// A StatefulSet's controller makes its new pods of the template, and Berth takes them back.
		if reached := spread(); len(reached) != 1 && kind != statefulSetKind {
			s.Errorf("the image reached %v", reached)
		}

		web.edit(replicas(0))
		web.awaitStep(0, berthv1alpha1.CanaryIdle)
		s.awaitImages(map[string]int{})
		s.berth("", "status --watch --timeout=2m "+web.String(), true)
		web.edit(replicas(3))
		s.awaitImages(map[string]int{"web:v2": 3})
		verify()
	})
}

func TestADeploymentPassesNoStepInSilence(t *testing.T) {
	s := simulated(t)
	s.setPolicy("steps: [{pods: 1, manual: true}]")
	web := s.runningWithSteps(deploymentKind, 2)
	d, before := workload{s, deploymentKind, "web"}, s.pods()

	web.edit(env("A", "b"))
	d.awaitProgress(berthv1alpha1.ReasonStepsNotPossible, "spec.containers[0].env", "promote --full")
	d.expectHeld()
	s.expectSamePods(before)
	s.berth("", "promote deployment/web", false, "has only 0 of the 1 pods")
	s.berth("", "promote deployment/web --full", true)
	d.awaitDone()
	s.expectNewPods(before)

	web.edit(image("web:v2"))
	web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
	d.rollout("resume")
	s.awaitEvent("StepsBypassed", "the Deployment is not held")
	d.awaitDone()
}

func TestPlanShowsTheWavesOfEachStep(t *testing.T) {
	s := simulated(t)
	s.runningWithSteps(deploymentKind, 4)
	changed := s.workloadManifest(deploymentKind, 4, takesSteps, image("web:v2"))
	s.berth(changed, "plan -f -", true, `RolloutPolicy "careful" does not exist, so no pod is updated`)

	file := "---\n" + changed + "\n---\n" + policyManifest("steps: [{pods: 1, pause: 5m}, {pods: 75%, manual: true}]")
	s.berth(file, "plan -f -", true, "step 1: 1 pod, pause 5m\n    wave 1: update", "step 2: 75%, manual\n    wave 2: ",
		"\n    wave 3: ", "step 3: all pods\n    wave 4: ")
}

func TestThePolicySchemaNamesAMistake(t *testing.T) {
	s := simulated(t)
	const step = "steps: [{pods: 1}], "
	for spec, want := range map[string]string{
		"steps: []":                     "spec.steps",
		"steps: [{pods: 101%}]":         "spec.steps[0].pods",
		"steps: [{pods: -1}]":           "must be a count",
		"steps: [{pods: 1, pause: 1d}]": "spec.steps[0].pause",
		step + "onFailure: Ignore":      "spec.onFailure",
		step + "checks: [{name: c, prometheus: {query: up}}]":                          "needs min, max or both",
		step + `checks: [{name: c, prometheus: {query: up, max: "1", address: here}}]`: "unknown field",
	} {
		output, _ := s.kubectl("---\n"+policyManifest(spec), "apply", "-f", "-")
		s.must(containsAll(output, want))
	}
}

func TestPromoteAndAbortAtAPartition(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(3)
	s.berth("", "promote web", false, "names no RolloutPolicy, and has no partition")
	decisions := []struct{ command, ends string }{{"abort", "web:v1"}, {"promote", "web:v2"}}
	for _, c := range decisions {
		web.edit(partition("2"), image("web:v2"))
		web.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
		s.berth("", c.command+" web", true, "lifted the partition of 2")
		web.awaitDone()
		s.awaitImages(map[string]int{c.ends: 3})
	}

	own := newScene(t, shared, false)
	db := own.newWorkload(statefulSetKind, 3, optOut, strategy("RollingUpdate"))
	db.awaitRolledOut()
	db.patch(`{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}}`)
	for _, c := range decisions {
		db.edit(image("web:v2"))
		own.awaitImages(map[string]int{"web:v1": 2, "web:v2": 1})
		own.berth("", c.command+" statefulset/web", true)
		own.awaitImages(map[string]int{c.ends: 3})
	}
}

func TestPrometheusStopsAFaultyRevisionAtOnePod(t *testing.T) {
	s := onRealNode(t)
	get(s.tool("prometheus", "", "--version"))(s)
	verify := s.holdPromises()
	get(s.kubectl("", "apply", "-f", filepath.Join(s.Sandbox.Root, "examples/rolloutpolicy.yaml")))(s)
	// A busy machine may miss a probe between two that fail.
	web := s.runningWithSteps(deploymentKind, 3, container(func(c *corev1.Container) {
		c.ReadinessProbe.FailureThreshold = 30
	}))
	before, spread := s.pods(), s.watchSpread("web:faulty")

	web.edit(image("web:faulty"))
	web.awaitStatus("ChecksInconclusive: ", "check errors: the server cannot be reached")
	defer get(s.StartPrometheus(s.ctx, prometheusAddress, s.namespace))(s).Kill()
	web.awaitStep(1, berthv1alpha1.CanaryRolledBack)
	s.awaitImages(map[string]int{"web:v1": 3})
	s.berth("", "status --watch deployment/web", false, "is above the max of 0.01 (failure 2, with a limit of 1)")
	s.expectRunning("web:v1", "v1")
	reached := spread()
	s.must(expect(len(reached) == 1, "the image reached %v", reached))
	template := workload{s, deploymentKind, "web"}.deployment().Spec.Template
	s.must(expect(template.Spec.Containers[0].Image == "web:faulty", "the spec was edited"))

	web.edit(image("web:v2"))
	web.awaitStep(2, berthv1alpha1.CanaryAwaitingPromotion)
	s.berth("", "promote deployment/web", true)
	s.berth("", "status --watch --timeout=2m deployment/web", true, "Passed")
	s.expectRunning("web:v2", "v2")
	s.expectSamePods(before)
	verify()
}

func (s *scene) canaryPod() *corev1.Pod {
	s.Helper()
	return s.awaitPod("that is a canary", func(pod *corev1.Pod) bool {
		return pod.Labels[berthv1alpha1.TrackLabel] == berthv1alpha1.TrackCanary
	})
}

func TestACanaryThatRestartsFailsItsStep(t *testing.T) {
	s := onRealNode(t)
	s.setPolicy("steps: [{pods: 1, manual: true}]")
	web := s.runningWithSteps(statefulSetKind, 2)
	web.edit(image("web:v2"))
	web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)

	_, _ = cluster.Get(s.ctx, "http://"+s.canaryPod().Status.PodIP+":8080/exit") // it never answers
	run := web.awaitStep(1, berthv1alpha1.CanaryRolledBack)
	s.must(containsAll(run.Cause, "pod web-1 "))
	s.awaitImages(map[string]int{"web:v1": 2})
	s.expectRunning("web:v1", "v1")
}

func TestConfigurationTakesTheStepsAndPausesOnFailure(t *testing.T) {
	s := onRealNode(t)
	s.setPolicy("steps: [{pods: 1, manual: true}]")
	s.setConfig("ConfigMap", "NOTE=one")
	web := s.runningWithSteps(cloneSetKind, 3, followsConfig, variablesFromConfig, budgets("3", "0"))
	web.awaitSources(1)
	answers := func() (all []string) {
		for _, pod := range s.pods() {
			all = append(all, get(cluster.Get(s.ctx, "http://"+pod.Status.PodIP+":8080/env/NOTE"))(s))
		}
		return slices.Sorted(slices.Values(all))
	}

	s.setConfig("ConfigMap", "NOTE=two")
	web.awaitStep(1, berthv1alpha1.CanaryAwaitingPromotion)
	s.awaitTracks(1)
	s.must(expect(slices.Equal(answers(), []string{"one", "one", "two"}), "the pods have %v", answers()))
	_, _ = cluster.Get(s.ctx, "http://"+s.canaryPod().Status.PodIP+":8080/exit") // it never answers
	web.awaitStatus("StepFailed: ", "configuration cannot be rolled back")

	// The way back takes no steps.
	s.setConfig("ConfigMap", "NOTE=one")
	web.awaitStep(0, berthv1alpha1.CanaryIdle)
	web.watch()
	s.expectAnswer("/env/NOTE", "one")
}

func testKillsDuringSteps(s *scene, _ *fleet) {
	var value atomic.Value
	value.Store("1")
	const token = "let-me-in"
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
		}
		const answer = `{"status": "success", "data": {"resultType": "scalar", "result": [0, %q]}}`
		_, _ = fmt.Fprintf(w, answer, value.Load())
	}))
	defer prometheus.Close()
	tokenFile := filepath.Join(s.TempDir(), "token")
	s.must(os.WriteFile(tokenFile, []byte(token), 0o600))
	flags := []string{"--prometheus-url=" + prometheus.URL, "--prometheus-token-file=" + tokenFile}

	verify := s.holdPromises()
	s.setPolicy(`steps: [{pods: 1, pause: 2s}, {pods: 100%, manual: true}],
  checks: [{name: c, prometheus: {query: errors, max: "0", interval: 2s, failureLimit: 1}}]`)
	proxy := s.proxy(cluster.Controller, s.Address())
	controller := s.controllerBehind(proxy, flags...)
	web := s.runningWithSteps(cloneSetKind, 2)
	controller.Kill()
	stop := s.killAtEachWrite(proxy, flags...)

	web.edit(image("web:v2"))
	failed := web.awaitStep(1, berthv1alpha1.CanaryRolledBack)
	s.must(expect(len(failed.Checks[0].Measurements) == 2, "it was decided by %+v", failed.Checks))
	s.awaitImages(map[string]int{"web:v1": 2})
	value.Store("0")
	s.berth("", "retry web", true)
	web.awaitStep(2, berthv1alpha1.CanaryAwaitingPromotion)
	s.berth("", "promote web", true)
	web.awaitStep(3, berthv1alpha1.CanaryComplete)
	s.awaitImages(map[string]int{"web:v2": 2})

	s.Logf("%d deaths", stop())
	s.controllerBehind(proxy, flags...)
	verify()
}
