package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

// verb runs a command of the plugin on the workload, whose name takes the place of %s.
func (w workload) verb(command string, succeeds bool, parts ...string) {
	w.Helper()
	w.berth("", fmt.Sprintf(command, w), succeeds, parts...)
}

// expectPlan runs kubectl berth plan on a workloadManifest.
func (w workload) expectPlan(count int32, edits []edit, parts ...string) {
	w.Helper()
	w.berth(w.workloadManifest(w.kind, count, edits...), "plan -f -", true, parts...)
}

const watchToTheEnd = "status %s --watch --timeout=2m"

func TestPluginPlansAndDrivesEveryKind(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := simulated(t)
			nodes := s.newFleet(2)
			web := workload{s, kind, "web"}
			web.apply(2, nodes.hosts)
			web.verb(watchToTheEnd, true, "2/2 updated and available")
			before := s.pods()

			web.expectPlan(2, []edit{nodes.hosts}, "no pod changes")
			web.expectPlan(2, []edit{nodes.hosts, image("web:v2")},
				"2 pods: in-place: spec.containers[0].image", "wave 2: update")
			web.expectPlan(2, []edit{nodes.hosts, env("A", "b")}, "2 pods: recreate", "spec.containers[0].env")
			if generation := web.object().GetGeneration(); generation != 1 {
				s.Errorf("planning left generation %d", generation)
			}

			web.verb("pause %s", true, "paused")
			web.verb("set image %s web=web:v2", true, "image updated")
			web.awaitProgress(berthv1alpha1.ReasonPaused)
			web.verb("status %s --watch --timeout=1ms", false, "Paused", "restart web", "timed out")
			s.berth("", "status", true, web.String(), "0/2", "Paused")

			web.verb("resume %s", true, "resumed")
			web.verb(watchToTheEnd, true, "1 (1 planned)")
			s.expectRunning("web:v2", "v2")
			web.awaitRolledOut()
			web.verb("history %s", true, "web:v1", "current,update", "web:v2")
			web.expectHistoryInOrderOfAge()

			web.verb("undo %s", true, "rolled back to revision 1")
			web.verb(watchToTheEnd, true)
			s.expectRunning("web:v1", "v1")
			s.expectSamePods(before)

			// The plugin has left no field of its own for this to conflict with.
			web.apply(2, nodes.hosts, image("web:v3"))
			web.verb("restart %s", true, "restarted")
			web.verb(watchToTheEnd, true)
			for _, pod := range s.pods() {
				s.must(expect(pod.Annotations[v1alpha1.RestartedAtAnnotation] != "", "%s did not restart", pod.Name))
			}
		})
	}
}

func TestPluginUndoesAFailedDeploymentThatIsHeld(t *testing.T) {
	s := simulated(t)
	nodes := s.newFleet(1).with("web:v1")
	web := s.runningWorkload(deploymentKind, 2, nodes.hosts, pullFirst)
	before := s.pods()

	web.verb("set image %s web=web:typo", true)
	web.verb(watchToTheEnd, false, "the rollout failed: ImageNotFound")
	web.expectHeld()
	s.berth("", "status -A", true, s.namespace, "ImageNotFound")
	web.verb("resume %s", true, "stays held")
	web.verb("undo %s", true, "rolled back to revision 1")
	web.verb(watchToTheEnd, true)
	s.expectRestarts(0)

	// This time a pod has to come back, while the Deployment's own status counts it as updated.
	s.behave(simnode.Behaviour{Unready: hasImage("web:v2")})
	web.verb("set image %s web=web:v2", true)
	s.awaitPod("with the broken image", hasImage("web:v2"))
	web.expectHeld()
	web.verb("undo %s", true, "rolled back to revision 1")
	web.verb(watchToTheEnd, true)
	s.expectRunning("web:v1", "v1")
	s.expectSamePods(before)
	web.awaitRolledOut()
}

func TestPlanSaysWhatOptingInWouldGive(t *testing.T) {
	s := simulated(t)
	web := workload{s, deploymentKind, "web"}
	web.expectPlan(2, []edit{optOut}, "wave 1: create 2", "to opt in")
	web.apply(2, optOut)
	web.awaitRolledOut()

	web.expectPlan(2, []edit{optOut}, "no pod changes", "a new image would give:\n    2 pods: in-place")
	web.expectPlan(2, []edit{optOut, image("web:v2")},
		"2 pods: recreate: it has not opted in", "this one would give:\n    2 pods: in-place", "wave 2: update")
	web.expectPlan(2, []edit{optOut, image("web:v2"), budget("0")}, "would give:\n    2 pods: recreate")
	web.expectPlan(2, nil, "2 pods: recreate: its pods are from before it opted in")

	misspelled := strings.Replace(s.workloadManifest(deploymentKind, 2, optOut), `"replicas"`, `"replica"`, 1)
	s.berth(misspelled, "plan -f -", false, "document 1", `unknown field "spec.replica"`)
	web.verb("status %s", false, "has not opted in")
}

// A Deployment's first ReplicaSet holds its latest revision, after an update in place.
func (w workload) expectHistoryInOrderOfAge() {
	w.Helper()
	var entries []struct{ Created time.Time }
	w.must(json.Unmarshal(get(w.pluginCommand("history -o json "+w.String()).Output())(w.scene), &entries))
	w.must(expect(len(entries) == 2 && !entries[1].Created.Before(entries[0].Created), "the ages are %v", entries))
}
