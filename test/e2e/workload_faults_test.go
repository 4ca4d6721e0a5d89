package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/faultproxy"
)

// The cases share a cluster, in turn, since each decides which controller runs.
func TestWorkloadsUnderFaults(t *testing.T) {
	t.Parallel()
	own := ownCluster(t, cluster.Options{SimulatedNodes: 2})
	setup := get(own.StartController(own.ctx, "--leader-elect=false"))(own)
	nodes := own.newFleet(1)
	setup.Kill()
	cases := []struct {
		name string
		test func(*scene, *fleet)
	}{
		{"Berth dies with a pod drained", testBerthDown},
		{"kill -9 at each write of a Deployment's rollout", testKillsDuringDeploymentRollout},
		{"kill -9 at each write of a StatefulSet's rollout", testKillsDuringStatefulSetRollout},
		{"kill -9 at each write of canary steps", testKillsDuringSteps},
		{"interference at each write of a Deployment's rollout", testInterferenceAtEachStep},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.test(newScene(t, own.Cluster, false), nodes) })
	}
}

func testBerthDown(s *scene, _ *fleet) {
	verify := s.holdPromises()
	controller := s.controllerBehind(s.proxy(cluster.Controller, s.Address()))
	web := s.runningWorkload(deploymentKind, 2, gracePeriod("3600"))
	web.edit(image("web:v2"))
	s.awaitPod("in its grace period", inGracePeriod)
	controller.Kill()

	web.scale(3)
	s.awaitPods(2, serves("web:v1"))
	web.expectHeld()
	before := s.pods()

	// This is the command that the alert gives.
	web.rollout("resume")
	web.awaitRolledOut()
	s.expectNewPods(before)
	s.expectServing("web:v2", "v2")

	s.controllerBehind(s.proxy(cluster.Controller, s.Address()))
	web.awaitDone()
	verify()
}

// protocolWrites are those that every test of each step of a Deployment's rollout must meet.
var protocolWrites = []faultproxy.Write{
	{Verb: "create", Resource: "controllerrevisions"},
	{Verb: "patch", Resource: "pods/status"},
	{Verb: "patch", Resource: "pods"},
	{Verb: "delete", Resource: "replicasets"},
	{Verb: "create", Resource: "replicasets"},
	{Verb: "patch", Resource: "controllerrevisions"},
	{Verb: "patch", Resource: "replicasets"},
	{Verb: "patch", Resource: "deployments"},
}

// expectOneDeathPerWrite checks against the audit log that no life of the controller got two writes through.
func (s *scene) expectOneDeathPerWrite(deaths int, wanted ...faultproxy.Write) {
	s.Helper()
	var writes []faultproxy.Write
	for _, r := range s.writes() {
		if r.Resource != "events" {
			writes = append(writes, faultproxy.Write{Verb: r.Verb, Resource: r.Resource})
		}
	}
	s.Logf("%d deaths", deaths)
	// The last life may be stopped just as it writes.
	s.must(expect(deaths >= len(writes)-1, "%d deaths for %d writes", deaths, len(writes)))
	for _, write := range wanted {
		s.must(expect(slices.Contains(writes, write), "no life got to %v", write))
	}
}

func testKillsDuringDeploymentRollout(s *scene, nodes *fleet) {
	verify := s.holdPromises()
	web := s.newWorkload(deploymentKind, 2, nodes.hosts, pullFirst)
	web.awaitRolledOut()
	before := s.pods()

	stop := s.killAtEachWrite(s.proxy(cluster.Controller, s.Address()))
	// The way back also deletes the ReplicaSet that keeps web:v1 for history.
	for _, next := range []string{"web:v2", "web:v1"} {
		web.edit(image(next))
		web.awaitDone()
		s.expectRunning(next, "")
	}
	s.expectSamePods(before)
	s.expectRestarts(2)
	web.expectHistory(map[string]string{"2": "web:v2", "3": "web:v1"})

	web.edit(image("web:v3"), env("A", "b"))
	s.must(containsAll(web.awaitDone().NotInPlace, "spec.containers[0].env"))
	s.expectNewPods(before)
	pull := faultproxy.Write{Verb: "create", Resource: "imagepulljobs"}
	s.expectOneDeathPerWrite(stop(), append(protocolWrites, pull)...)
	s.controllerBehind(s.proxy(cluster.Controller, s.Address()))
	verify()
}

func testKillsDuringStatefulSetRollout(s *scene, _ *fleet) {
	verify := s.holdPromises()
	web := s.newWorkload(statefulSetKind, 2)
	web.awaitRolledOut()
	before := s.pods()

	stop := s.killAtEachWrite(s.proxy(cluster.Controller, s.Address()))
	web.edit(image("web:v2"))
	web.awaitDone()
	s.expectOneDeathPerWrite(stop(), faultproxy.Write{Verb: "patch", Resource: "pods"})
	s.expectSamePods(before)
	s.expectRestarts(1)
	s.controllerBehind(s.proxy(cluster.Controller, s.Address()))
	verify()
}

// round is one rollout of two pods that something interferes with.
type round struct {
	workload
	before []corev1.Pod
	// The rollout goes from one image to another. The third is neither.
	from, to, third string
}

// interference is something that a user or an autoscaler does in mid-rollout.
type interference struct {
	fewestServing int
	do            func(round)
	// finish checks the outcome, and leaves two pods that have opted in.
	finish func(round)
}

func (r round) expectEnd(image string, kept int) {
	r.Helper()
	r.awaitDone()
	r.expectRunning(image, "")
	if got := r.keptPods(r.before); kept != anyKept && len(got) != kept {
		r.Fatalf("the pods %v were kept, want %d", got, kept)
	}
}

const anyKept = -1

// toggleVariable leads back to earlier templates, so that some rollouts have a ReplicaSet of theirs to delete.
func toggleVariable(c *v1alpha1.CloneSet) {
	if len(c.Spec.Template.Spec.Containers[0].Env) > 0 {
		noVariables(c)
		return
	}
	env("A", "b")(c)
}

var interferences = map[string]interference{
	"a third image": {
		fewestServing: 1,
		do:            func(r round) { r.edit(image(r.third)) },
		finish:        func(r round) { r.expectEnd(r.third, 2) },
	},
	"a revert": {
		fewestServing: 1,
		do:            func(r round) { r.edit(image(r.from)) },
		finish:        func(r round) { r.expectEnd(r.from, 2) },
	},
	"a change that needs new pods": {
		fewestServing: 1,
		do:            func(r round) { r.edit(toggleVariable) },
		finish:        func(r round) { r.expectEnd(r.to, 0) },
	},
	"scaling out": {
		fewestServing: 1,
		do:            func(r round) { r.scale(3) },
		finish: func(r round) {
			r.expectEnd(r.to, 2)
			r.scale(2)
		},
	},
	"scaling in": {
		do: func(r round) { r.scale(1) },
		finish: func(r round) {
			r.expectEnd(r.to, 1)
			r.scale(2)
		},
	},
	"a dropped pause": {
		fewestServing: 1,
		do:            func(r round) { r.patch(`{"spec":{"paused":null}}`) },
		finish:        func(r round) { r.expectEnd(r.to, anyKept) },
	},
	"opting out": {
		fewestServing: 1,
		do:            func(r round) { r.edit(optOut) },
		finish: func(r round) {
			r.awaitOptedOut()
			r.expectRunning(r.to, "")
			r.edit(optIn)
		},
	},
}

func testInterferenceAtEachStep(s *scene, _ *fleet) {
	proxy := s.proxy(cluster.Controller, s.Address())
	s.controllerBehind(proxy)
	for name, interference := range interferences {
		s.Run(name, func(t *testing.T) {
			t.Parallel()
			newScene(t, s.Cluster, false).interfereAtEachStep(proxy, interference)
		})
	}
}

// protocolStep is the nth write of one kind in a rollout.
type protocolStep struct {
	faultproxy.Write
	nth int
}

// interfereAtEachStep rolls one Deployment out again and again. Each time it stops Berth after a step that it has not
// yet stopped at, and interferes. It ends when a rollout has no such step.
func (s *scene) interfereAtEachStep(proxy *faultproxy.Proxy, interference interference) {
	verify := s.holdPromises()
	web := s.runningWorkload(deploymentKind, 2)
	verifyBudgets := s.holdBudgets(interference.fewestServing, 4)
	visited := sets.New[protocolStep]()
	for {
		r := web.nextRound()
		hold := proxy.HoldAfter(s.namespace, visitNewStep(visited))
		web.edit(image(r.to))
		s.eventually(func() error {
			_, err := web.reports(berthv1alpha1.ConditionProgressing, berthv1alpha1.ReasonComplete)
			return expect(hold.Reached() || err == nil, "neither at a new step nor done: %v", err)
		})
		if !hold.Reached() {
			hold.Resume()
			break
		}
		interference.do(r)
		web.awaitOwnController()
		hold.Resume()
		interference.finish(r)
		web.awaitDone()
	}
	s.Logf("%d steps", len(visited))
	for _, write := range protocolWrites {
		s.must(expect(visited.Has(protocolStep{write, 1}), "no rollout had %v", write))
	}
	verifyBudgets()
	verify()
}

func (w workload) nextRound() round {
	images := []string{"web:v1", "web:v2", "web:v3"}
	before := w.pods()
	i := slices.Index(images, before[0].Spec.Containers[0].Image)
	return round{workload: w, before: before, from: images[i], to: images[(i+1)%3], third: images[(i+2)%3]}
}

// visitNewStep chooses a rollout's first step that is not yet visited, and adds it.
func visitNewStep(visited sets.Set[protocolStep]) func(faultproxy.Write) bool {
	counts := map[faultproxy.Write]int{}
	return func(write faultproxy.Write) bool {
		// Status reports go by time, and change nothing that the Deployment's controller sees.
		if strings.HasPrefix(write.Resource, "rolloutstates") {
			return false
		}
		counts[write]++
		step := protocolStep{write, counts[write]}
		isNew := !visited.Has(step)
		visited.Insert(step)
		return isNew
	}
}

// awaitOwnController waits until the controllers of the Deployment and its ReplicaSets have acted on their specs.
func (w workload) awaitOwnController() {
	w.Helper()
	w.eventually(func() error {
		if d := w.deployment(); d.Status.ObservedGeneration != d.Generation {
			return fmt.Errorf("generation %d is not observed", d.Generation)
		}
		for _, set := range w.replicaSets() {
			if set.Status.ObservedGeneration != set.Generation || set.Status.Replicas != *set.Spec.Replicas {
				return fmt.Errorf("ReplicaSet %s has the status %+v", set.Name, set.Status)
			}
		}
		return nil
	})
}
