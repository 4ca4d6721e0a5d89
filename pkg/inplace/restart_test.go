package inplace

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestRestartNamesOneInstanceAfterTheGracePeriod(t *testing.T) {
	r := newRig(t)
	draining := r.startEdit(askForRestart(), time.Minute)
	r.expectStops()

	r.clock.SetTime(draining.NextAt)
	restarting := r.advanceTo(PhaseRestarting, "a")
	r.expectStops("app")

	r.clock.SetTime(restarting.NextAt)
	overdue := r.advanceTo(PhaseRestarting, "a")
	if !strings.Contains(overdue.Obstacle, "daemon") {
		t.Errorf("the obstacle is %q", overdue.Obstacle)
	}

	r.report("second", "a")
	r.expectStops()
	r.advanceTo(PhaseIdle, "a")
	if _, left := r.pod.Labels[v1alpha1.RestartingLabel]; left {
		t.Error("the daemon's label stays")
	}
}

func TestNewImageMakesTheOnlyRestart(t *testing.T) {
	r := newRig(t)
	r.startEdit(all(askForRestart(), setImage("app", "b")), noGrace)
	r.expectStops()
	// If the image goes back before the kubelet acts, the restart is still owed.
	r.startEdit(setImage("app", "a"), noGrace)
	r.expectStops("app")
}

func TestRestartSurvivesLostAnnotations(t *testing.T) {
	r := newRig(t)
	r.startEdit(askForRestart(), noGrace)
	r.change(func(pod *corev1.Pod) { delete(pod.Annotations, stateKey) })
	r.advanceTo(PhaseRestarting, "a")
	r.expectStops("app")
}

func TestListedAnnotationRestartsAlsoIfItsWorkloadIsGone(t *testing.T) {
	r := newRig(t)
	template := r.target.Template.DeepCopy()
	template.Annotations = map[string]string{"note": "new"}
	r.aimAt("noted", template, time.Minute)
	r.target.RestartOn = []string{"note"}
	draining := r.startTarget()

	r.target = Target{Revision: r.target.Revision}
	r.clock.SetTime(draining.NextAt)
	r.advanceTo(PhaseRestarting, "a")
	r.expectStops("app")
}

func TestNoDrainContainerRestartsInService(t *testing.T) {
	r := newRig(t)
	r.target.NoDrain = []string{"app"}
	r.startEdit(setImage("app", "b"), time.Hour)
	r.advanceTo(PhaseRestarting, "b")
	r.expectCondition(gate, corev1.ConditionTrue)
}

func TestAbandonedRestartReturnsThePodWithoutAStop(t *testing.T) {
	for name, aimBack := range map[string]func(*rig){
		"to its previous revision": func(r *rig) { r.aim("a", noGrace) },
		"as it is":                 func(r *rig) { r.target = Target{Revision: r.target.Revision} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.clock.Step(time.Hour)
			r.startEdit(setAnnotation("checksum/config", "1"), noGrace)
			r.expectStops("app")

			aimBack(r)
			r.target.Abandon = true
			r.startTarget()
			r.expectStops()
			r.advanceTo(PhaseIdle, "a")
		})
	}
}

func TestWhichAnnotationsRestart(t *testing.T) {
	type restarts struct{ whenSet, whenRemoved bool }
	var (
		never   = restarts{}
		whenSet = restarts{whenSet: true}
		always  = restarts{
			whenSet:     true,
			whenRemoved: true,
		}
	)
	pod := newRig(t).pod
	disturbs := func(key string, value *string) bool {
		target := Target{
			Change:    Change{Annotations: map[string]*string{key: value}},
			RestartOn: []string{"example.com/listed"},
		}
		return target.EffectOn(pod).Disturbs()
	}
	for key, want := range map[string]restarts{
		"checksum/config":                          always,
		"example.com/configHash":                   always,
		"example.com/hash-of-secret":               always,
		"example.com/listed":                       always,
		"kubectl.kubernetes.io/restartedAt":        whenSet,
		"berth.dev/restarted-at":                   whenSet,
		"reloader.stakater.com/last-reloaded-from": whenSet,
		"app.restart.berth.dev/at":                 whenSet,
		"checksum.restart.berth.dev/at":            never,
		"vault.hashicorp.com/role":                 never,
		"prometheus.io/scrape":                     never,
	} {
		got := restarts{
			whenSet:     disturbs(key, new("1")),
			whenRemoved: disturbs(key, nil),
		}
		if got != want {
			t.Errorf("%s restarts %+v, want %+v", key, got, want)
		}
	}
}
