package forecast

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
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
	"github.com/berth-project/berth/pkg/inplace"
)

// mostCreations ends a wave that would have no end.
const mostCreations = 50_000

// Rollout is what the controller would do to bring a workload's pods to its spec.
type Rollout struct {
	// Pods are the pods as they are before the rollout, sorted by name, each with its route to the spec's template.
	Pods []PodReport
	// Waves are the steps of the rollout, in order.
	Waves []Wave
	// Truncated says that there are more waves than were asked for.
	Truncated bool
	// Unchecked says why admission's answers are not part of the forecast, and is empty if they are. Without them,
	// the controller may replace or refuse pods that the forecast updates in place.
	Unchecked string
	// Canary is the state of the steps of the workload's RolloutPolicy at the start, or nil if it names none.
	Canary *berthv1alpha1.CanaryStatus
}

// Wave is what happens between one moment at which all pods are available and the next.
type Wave struct {
	// Step is the canary step that the wave belongs to, from 1; 0 if the rollout takes none.
	Step int `json:"step,omitempty"`
	// Create counts the new pods, also those that replace others.
	Create int `json:"create,omitempty"`
	// Update names the pods that are updated in place.
	Update []string `json:"update,omitempty"`
	// Recreate names the pods that are deleted for new ones to replace them.
	Recreate []string `json:"recreate,omitempty"`
	// Delete names the pods that are deleted for any other cause.
	Delete []string `json:"delete,omitempty"`
}

func (w *Wave) size() int { return w.Create + len(w.Update) + len(w.Recreate) + len(w.Delete) }

// Kind is what one kind of workload adds to a forecast.
type Kind interface {
	// Next returns what happens to these pods now, and the pods that are created. Each call of newID gives another.
	Next(pods []*corev1.Pod, newID func() string) (actions []rollout.Action, created []*corev1.Pod)
	// At returns the workload as it is at one stage of its canary steps.
	At(steps.Snapshot) Kind
	// RevisionLabels are those that an update to the revision gives a pod.
	RevisionLabels(revision string) map[string]string
	// Settle ends whatever else of the kind's keeps a pod from being available, and reports whether anything did.
	Settle(pod *corev1.Pod) (waited bool)
}

// Waves plans a whole rollout on copies of the pods, supposing that every pull, hook, start and step succeeds, and
// that a wave's pods get ready together.
// It stops after most waves, and says whether there are more.
func Waves(
	kind Kind, canary *steps.Canary, pods []*corev1.Pod, now time.Time, most int,
) (waves []Wave, truncated bool) {
	c := &cluster{now: now, pods: map[string]*corev1.Pod{}}
	for _, pod := range pods {
		if podstate.Active(pod) {
			c.pods[pod.Name] = pod.DeepCopy()
		}
	}
	for _, stage := range canary.Stages() {
		c.kind = kind.At(stage.Snapshot)
		var ofStage []Wave
		ofStage, truncated = c.wavesOfStep(stage.Step, most-len(waves))
		waves = append(waves, ofStage...)
		if truncated {
			break
		}
	}
	return waves, truncated
}

func (c *cluster) wavesOfStep(step, most int) (waves []Wave, truncated bool) {
	for {
		wave := c.nextWave()
		wave.Step = step
		waited := c.supposeAllReady()
		switch {
		case wave.size() > 0 && len(waves) >= most:
			return waves, true
		case wave.size() > 0:
			waves = append(waves, wave)
		case !waited:
			return waves, false
		}
	}
}

// cluster is one in which plans take effect at once.
type cluster struct {
	kind   Kind
	now    time.Time
	pods   map[string]*corev1.Pod
	lastID int
}

// nextWave carries out plans until nothing more happens without a pod getting ready.
func (c *cluster) nextWave() (wave Wave) {
	for wave.Create < mostCreations {
		actions, created := c.kind.Next(slices.Collect(maps.Values(c.pods)), c.newID)
		before := wave.size()
		for _, action := range actions {
			c.suppose(action, &wave)
		}
		for _, pod := range created {
			pod.CreationTimestamp = metav1.NewTime(c.now)
			c.pods[pod.Name] = pod
			wave.Create++
		}
		if wave.size() == before {
			break
		}
	}
	return wave
}

func (c *cluster) newID() string {
	c.lastID++
	return fmt.Sprint("(new ", c.lastID, ")")
}

func (c *cluster) suppose(action rollout.Action, wave *Wave) {
	pod := action.Subject()
	switch action := action.(type) {
	case rollout.StartUpdate:
		wave.Update = append(wave.Update, pod.Name)
		c.supposeUpdated(pod, action.Target)
	case rollout.AbandonUpdate:
		wave.Update = append(wave.Update, pod.Name)
		c.supposeUpdated(pod, action.Target)
	case rollout.Recreate:
		wave.Recreate = append(wave.Recreate, pod.Name)
		delete(c.pods, pod.Name)
	case rollout.Delete:
		wave.Delete = append(wave.Delete, pod.Name)
		delete(c.pods, pod.Name)
	}
}

func (c *cluster) supposeUpdated(pod *corev1.Pod, target inplace.Target) {
	if target.EffectOn(pod).Disturbs() {
		podstate.SetCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}, c.now)
	}
	for _, name := range target.Restart {
		podstate.ContainerStatus(pod, name).ContainerID = ""
	}
	target.Change.ApplyTo(pod)
	maps.Copy(pod.Labels, c.kind.RevisionLabels(target.Revision))
}

// supposeAllReady reports whether any pod was not.
func (c *cluster) supposeAllReady() (waited bool) {
	for _, pod := range c.pods {
		ready := podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
		held := c.kind.Settle(pod)
		waited = waited || !ready || held

		pod.Spec.NodeName = cmp.Or(pod.Spec.NodeName, "(new)")
		pod.Status.Phase = corev1.PodRunning
		delete(pod.Annotations, v1alpha1.InPlaceUpdateGraceAnnotation)
		for _, condition := range []corev1.PodConditionType{corev1.PodReady, v1alpha1.InPlaceUpdateReady} {
			podstate.ReplaceCondition(pod, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue}, c.now)
		}
	}
	return waited
}
