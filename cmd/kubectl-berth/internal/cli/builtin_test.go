package cli

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func asIs(*cannedServer) {}

func TestUndoOfADeployment(t *testing.T) {
	// The ReplicaSets have the templates v1, v2 and v3, and those numbers.
	tests := map[string]struct {
		template string
		replicas [3]int32
		prepare  func(*cannedServer)
		flag     string
		want     string
		wantSaid string
	}{
		"at rest, it goes to the ReplicaSet before": {
			template: "v3",
			replicas: [3]int32{0, 0, 4},
			prepare:  asIs,
			want:     "v2",
			wantSaid: "deployment.apps/web rolled back to revision 2",
		},
		"in a rolling update, it goes to the ReplicaSet before": {
			template: "v3",
			replicas: [3]int32{2, 1, 1},
			prepare:  asIs,
			want:     "v2",
		},
		"held, it goes to the active ReplicaSet, whatever its number": {
			template: "v4",
			replicas: [3]int32{0, 4, 0},
			prepare:  (*cannedServer).hold,
			want:     "v2",
		},
		"held and on its way back, it goes no further": {
			template: "v3",
			replicas: [3]int32{0, 0, 4},
			prepare:  (*cannedServer).hold,
			want:     "v3",
			wantSaid: "has the template of revision 3 already",
		},
		"held, it takes a number": {
			template: "v4",
			replicas: [3]int32{0, 0, 4},
			prepare:  (*cannedServer).hold,
			flag:     "--to-revision=1",
			want:     "v1",
		},
		"paused in mid-rollout, it goes to the active ReplicaSet": {
			template: "v4",
			replicas: [3]int32{0, 4, 0},
			prepare:  (*cannedServer).pauseDeployment,
			want:     "v2",
			wantSaid: "the pods do not return yet: the Deployment is paused",
		},
		"paused at rest, it goes to the ReplicaSet before": {
			template: "v3",
			replicas: [3]int32{0, 0, 4},
			prepare:  (*cannedServer).pauseDeployment,
			want:     "v2",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := newServerWith(t, deploymentKind, optedIn(test.template))
			for i, version := range []string{"v1", "v2", "v3"} {
				c.addReplicaSet(optedIn(version), test.replicas[i])
			}
			test.prepare(c)
			before := c.pauseState()

			c.expect("undo deploy/web "+test.flag, true, test.wantSaid)
			if diff := cmp.Diff(optedIn(test.want), c.storedTemplate()); diff != "" {
				t.Error(diff)
			}
			if after := c.pauseState(); after != before {
				t.Errorf("the pause went from %+v to %+v", before, after)
			}
		})
	}
}

func TestUndoOfADeploymentRestoresTheChangeCause(t *testing.T) {
	c := newServerWith(t, deploymentKind, optedIn("v2"))
	c.annotate(changeCauseAnnotation, "change 2")
	c.addReplicaSet(optedOut("v1"), 0)
	c.addReplicaSet(optedIn("v2"), 4)
	c.expect("undo deploy/web", true, "so no pod returns in place")
	if diff := cmp.Diff(map[string]string{changeCauseAnnotation: "change 1"}, c.builtIn.GetAnnotations()); diff != "" {
		t.Error(diff)
	}
}

func TestUndoWritesAControllerRevisionAsItWasStored(t *testing.T) {
	for _, k := range []*kind{statefulSetKind, daemonSetKind} {
		t.Run(k.Kind, func(t *testing.T) {
			first := optedIn("v1")
			first.Spec.EnableServiceLinks = new(true)
			c := newServerWith(t, k, optedIn("v2"))
			c.addControllerRevision(first)
			c.addControllerRevision(optedIn("v2"))

			c.expect("undo "+k.argument("web")+" --to-revision=3", false, k.argument("web")+" has no revision 3")
			c.expect("undo "+k.argument("web"), true, "rolled back to revision 1")
			if diff := cmp.Diff(first, c.storedTemplate()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestUndoToBeforeTheOptInSaysThatOnDeleteKeepsThePods(t *testing.T) {
	c := newServerWith(t, statefulSetKind, optedIn("v2"))
	c.addControllerRevision(optedOut("v1"))
	c.expect("undo sts/web", true, "the pods do not return yet: updateStrategy.type is OnDelete")
}

func TestHistoryOfADeploymentIsItsReplicaSets(t *testing.T) {
	c := newServerWith(t, deploymentKind, optedIn("v3"))
	c.addReplicaSet(optedIn("v1"), 0)
	c.addReplicaSet(optedIn("v2"), 3)
	c.addReplicaSet(optedIn("v3"), 1)
	c.addControllerRevision(optedIn("v9"))
	c.expect("history deploy/web", true,
		"1 web-r1 30d web:v1 change 1 2 web-r2 current 30d web:v2 change 2 3 web-r3 update 30d web:v3 change 3")
}

func TestHistoryOfAStatefulSetIsItsControllerRevisions(t *testing.T) {
	c := newServerWith(t, statefulSetKind, optedIn("v2"))
	c.addControllerRevision(optedIn("v1"))
	c.addControllerRevision(optedIn("v2"))
	c.builtIn.(*appsv1.StatefulSet).Status.CurrentRevision = "web-r1"
	c.expect("history sts/web", true, "1 web-r1 current 30d web:v1 2 web-r2 update 30d web:v2")
}

// pauseState is all that can pause a built-in workload.
type pauseState struct{ spec, mark, annotation bool }

func (c *cannedServer) pauseState() pauseState {
	annotations := c.builtIn.GetAnnotations()
	d, isDeployment := c.builtIn.(*appsv1.Deployment)
	return pauseState{
		spec:       isDeployment && d.Spec.Paused,
		mark:       annotations[berthv1alpha1.HeldAnnotation] != "",
		annotation: annotations[berthv1alpha1.PausedAnnotation] != "",
	}
}

func TestPauseAndResumeOfADeployment(t *testing.T) {
	heldAndAnnotated := func(c *cannedServer) {
		c.hold()
		c.annotate(berthv1alpha1.PausedAnnotation, "true")
	}
	held := pauseState{spec: true, mark: true}
	tests := map[string]struct {
		prepare  func(*cannedServer)
		verb     string
		want     pauseState
		wantSaid string
	}{
		"pause":                          {asIs, "pause", pauseState{spec: true}, "paused"},
		"pause makes a hold the user's":  {(*cannedServer).hold, "pause", pauseState{spec: true}, "paused"},
		"resume ends a user's pause":     {(*cannedServer).pauseDeployment, "resume", pauseState{}, "resumed"},
		"resume of one that runs":        {asIs, "resume", pauseState{}, "resumed"},
		"resume does not release a hold": {(*cannedServer).hold, "resume", held, "not paused by a user"},
		"resume removes the annotation":  {heldAndAnnotated, "resume", held, "resumed"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := newServerWith(t, deploymentKind, optedIn("v1"))
			test.prepare(c)
			c.expect(test.verb+" deploy/web", true, test.wantSaid)
			if got := c.pauseState(); got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestPauseOfTheOtherKindsIsAnAnnotation(t *testing.T) {
	c := newServerWith(t, daemonSetKind, optedIn("v1"))
	c.expect("pause ds/web", true, "daemonset.apps/web paused")
	if !c.pauseState().annotation {
		t.Error("it is not paused")
	}
	c.expect("resume ds/web -o json", true, `"kind": "DaemonSet"`)
	if c.pauseState().annotation {
		t.Error("it is still paused")
	}
}

func TestPauseRefusesWhatItWouldNotStop(t *testing.T) {
	newServerWith(t, statefulSetKind, optedOut("v1")).expect("pause sts/web", false, "has not opted in")

	c := newServerWith(t, statefulSetKind, optedIn("v1"))
	c.builtIn.(*appsv1.StatefulSet).Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
	c.expect("pause sts/web", false, "lacks updateStrategy.type OnDelete")
}

func TestRestartAndSetImageLeaveAHoldAlone(t *testing.T) {
	c := newServerWith(t, deploymentKind, optedIn("v1"))
	c.hold()
	c.expect("restart deploy/web", true, "restarted")
	c.expect("set image deploy/web *=web:v2", true, "image updated")

	got := c.storedTemplate()
	want := optedIn("v2")
	const restartedAt = v1alpha1.RestartedAtAnnotation
	want.Annotations = map[string]string{restartedAt: got.Annotations[restartedAt]}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if state := c.pauseState(); !state.spec || !state.mark {
		t.Errorf("the pause is %+v", state)
	}
}
