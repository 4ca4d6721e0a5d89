package inplace

import (
	"encoding/base64"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestDamagedRecords(t *testing.T) {
	for name, damage := range map[string]func(annotations map[string]string){
		"both are wiped": func(annotations map[string]string) {
			clear(annotations)
		},
		"the grace record is wiped": func(annotations map[string]string) {
			delete(annotations, graceKey)
		},
		"the state record is garbled": func(annotations map[string]string) {
			annotations[stateKey] = "{"
		},
		"the grace record is emptied": func(annotations map[string]string) {
			annotations[graceKey] = `{"revision":"set-b"}`
		},
		"the grace record names another image": func(annotations map[string]string) {
			annotations[graceKey] = `{"revision":"set-b","containerImages":{"app":"z"}}`
		},
		"both name another revision": func(annotations map[string]string) {
			annotations[stateKey] = `{"revision":"q"}`
			annotations[graceKey] = `{"revision":"q"}`
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start("b", 5*time.Second)
			r.change(func(pod *corev1.Pod) { damage(pod.Annotations) })
			r.clock.Step(6 * time.Second)
			r.advanceTo(PhaseRestarting, "b")
			r.report("first", "a")
			r.advanceTo(PhaseRestarting, "b")
			r.report("second", "b")
			r.advanceTo(PhaseIdle, "b")
		})
	}
}

func TestGraceWipedAfterARedirectStillAppliesIt(t *testing.T) {
	r := newRig(t)
	r.start("b", noGrace)
	r.start("c", time.Minute)
	r.report("second", "b")
	r.change(func(pod *corev1.Pod) { delete(pod.Annotations, graceKey) })
	progress := r.advanceTo(PhaseDraining, "b")
	r.clock.SetTime(progress.NextAt)
	r.advanceTo(PhaseRestarting, "c")
}

func TestResumesOpenKruisesRecordsUnderTheirOlderKeys(t *testing.T) {
	patch := base64.StdEncoding.EncodeToString([]byte(`{"metadata":{"labels":{"version":"b"}}}`))
	records := map[string]string{
		"inplace-update-state": `{"revision":"set-b","updateTimestamp":"2030-01-01T00:00:00Z",` +
			`"lastContainerStatuses":null,"updateImages":true}`,
		"inplace-update-grace": `{"revision":"set-b","containerImages":{"app":"b"},` +
			`"metaDataPatch":"` + patch + `","graceSeconds":9}`,
	}
	r := newRig(t)
	r.aim("b", noGrace)
	r.setCondition(gate, corev1.ConditionFalse)
	r.setCondition(corev1.PodReady, corev1.ConditionFalse)
	r.change(func(pod *corev1.Pod) { pod.Annotations = records })

	progress := r.advanceTo(PhaseDraining, "a")
	r.clock.SetTime(progress.NextAt)
	r.advanceTo(PhaseRestarting, "b")
	r.expectLabel("version", "b")
	if len(r.pod.Annotations) != 1 {
		t.Errorf("the pod has %v, want only the state record", r.pod.Annotations)
	}
}

func TestAdmittedImageOutlivesTheCallersMemory(t *testing.T) {
	r := newRig(t)
	r.aim("b", time.Minute)
	r.target.Change.Images["app"] = "mirror/b"
	r.target.AdmittedImages = map[string]string{"app": "mirror/b"}
	progress := r.startTarget()

	r.aim("b", time.Minute)
	r.clock.SetTime(progress.NextAt)
	r.advanceTo(PhaseRestarting, "mirror/b")
}
