package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// Wave is what happens between one moment at which all pods are available and the next.
type Wave struct {
	Create   int      `json:"create,omitempty"`
	Update   []string `json:"update,omitempty"`
	Recreate []string `json:"recreate,omitempty"`
	Delete   []string `json:"delete,omitempty"`
}

// Forecast plans a whole rollout on copies, supposing that every pull, hook and start
// succeeds and that a wave's pods get ready together. It stops after most waves.
func Forecast(s Snapshot, now time.Time, most int) (waves []Wave) {
	f := newForecast(s, now)
	for len(waves) < most {
		wave := f.nextWave()
		waited := f.supposeAllReady()
		if !wave.isEmpty() {
			waves = append(waves, wave)
		} else if !waited {
			break
		}
	}
	return waves
}

func (w *Wave) isEmpty() bool { return w.size() == 0 }

func (w *Wave) size() int { return w.Create + len(w.Update) + len(w.Recreate) + len(w.Delete) }

// forecast is a cluster in which plans take effect at once.
type forecast struct {
	snapshot Snapshot
	now      time.Time
	pods     map[string]*corev1.Pod
	created  int
}

func newForecast(snapshot Snapshot, now time.Time) *forecast {
	set := snapshot.Set.DeepCopy()
	set.Spec.MinReadySeconds = 0
	set.Spec.Lifecycle = nil
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, v1alpha1.PullFirstAnnotation, "false")
	snapshot.Set = set

	f := &forecast{snapshot: snapshot, now: now, pods: map[string]*corev1.Pod{}}
	for _, pod := range snapshot.Pods {
		if podstate.Active(pod) {
			f.pods[pod.Name] = pod.DeepCopy()
		}
	}
	return f
}

// nextWave carries out plans until nothing more happens without a pod getting ready.
func (f *forecast) nextWave() (wave Wave) {
	for wave.Create < 100*mostCreations {
		f.snapshot.Pods = slices.Collect(maps.Values(f.pods))
		plan := Make(f.snapshot, f.now)
		before := wave.size()
		for _, action := range plan.Actions {
			f.suppose(action, &wave)
		}
		for _, creation := range plan.Creations {
			f.supposeCreated(creation)
			wave.Create++
		}
		if wave.size() == before {
			break
		}
	}
	return wave
}

func (f *forecast) suppose(action rollout.Action, wave *Wave) {
	pod := action.Subject()
	switch action := action.(type) {
	case rollout.StartUpdate:
		wave.Update = append(wave.Update, pod.Name)
		f.supposeUpdated(pod, action.Target)
	case rollout.AbandonUpdate:
		wave.Update = append(wave.Update, pod.Name)
		f.supposeUpdated(pod, action.Target)
	case rollout.Recreate:
		wave.Recreate = append(wave.Recreate, pod.Name)
		delete(f.pods, pod.Name)
	case rollout.Delete:
		wave.Delete = append(wave.Delete, pod.Name)
		delete(f.pods, pod.Name)
	}
}

func (f *forecast) supposeUpdated(pod *corev1.Pod, target inplace.Target) {
	if target.EffectOn(pod).Disturbs() {
		podstate.SetCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}, f.now)
	}
	target.Change.ApplyTo(pod)
	maps.Copy(pod.Labels, inplace.DefaultRevisionLabels(target.Revision))
}

func (f *forecast) supposeCreated(creation Creation) {
	f.created++
	pod := creation.Pod(f.snapshot.Set, fmt.Sprint("(new ", f.created, ")"), f.now)
	pod.CreationTimestamp = metav1.NewTime(f.now)
	f.pods[pod.Name] = pod
}

// supposeAllReady reports whether any pod was not.
func (f *forecast) supposeAllReady() (waited bool) {
	for _, pod := range f.pods {
		ready := podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
		waited = waited || !ready || lifecycle.StateOf(pod) != v1alpha1.LifecycleStateNormal
		supposeReady(pod, f.now)
	}
	return waited
}

func supposeReady(pod *corev1.Pod, now time.Time) {
	pod.Spec.NodeName = cmp.Or(pod.Spec.NodeName, "(new)")
	pod.Status.Phase = corev1.PodRunning
	pod.Labels[v1alpha1.LifecycleStateLabel] = string(v1alpha1.LifecycleStateNormal)
	delete(pod.Annotations, v1alpha1.InPlaceUpdateGraceAnnotation)
	for _, condition := range append([]corev1.PodConditionType{corev1.PodReady}, readinessGates...) {
		podstate.ReplaceCondition(pod, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue}, now)
	}
}
