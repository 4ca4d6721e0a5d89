package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podconfig"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// followingDeployment is at rest, and its pods mount the ConfigMap "settings".
func followingDeployment() *world {
	w := heldDeployment()
	w.revertTemplate()
	d := w.deployment()
	d.Spec.Paused = false
	d.Status.UpdatedReplicas = 4
	d.Annotations = map[string]string{berthv1alpha1.FollowConfigAnnotation: "true"}
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}
	for _, spec := range []*corev1.PodSpec{&d.Spec.Template.Spec, &w.ReplicaSets[0].Spec.Template.Spec} {
		spec.Volumes = []corev1.Volume{{Name: "settings", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
		spec.Containers[0].ImagePullPolicy = corev1.PullIfNotPresent
		spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "settings"}}
	}
	w.storeRevision(oldRevision, d.Spec.Template)
	for _, pod := range w.Pods {
		running := &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}
		status := corev1.ContainerStatus{Name: "web", ContainerID: "first"}
		status.State.Running = running
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
	}
	w.startDaemon(pulled)
	w.setSettings(&corev1.ConfigMap{Data: map[string]string{"level": "info"}})
	return w
}

// setSettings stores what Berth makes of the ConfigMap, which is nil if it is gone.
func (w *world) setSettings(settings *corev1.ConfigMap) {
	reading := podconfig.Reading{Known: true}
	if settings != nil {
		reading.Content = podconfig.OfConfigMap(settings)
	}
	w.ReadConfig = func(podconfig.Object) podconfig.Reading { return reading }
	w.storeStatus()
}

func (w *world) editSettings(thenWait time.Duration) {
	w.setSettings(&corev1.ConfigMap{Data: map[string]string{"level": "debug"}})
	w.now = w.now.Add(thenWait)
}

func (w *world) refreshFiles(thenWait time.Duration) {
	now := w.now.Format(time.RFC3339)
	for _, pod := range w.Pods {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, berthv1alpha1.ConfigRefreshedAnnotation, now)
	}
	w.now = w.now.Add(thenWait)
}

func (w *world) editAndRefresh() {
	w.editSettings(6 * time.Second)
	w.refreshFiles(3 * time.Second)
}

func does(action string, pods ...string) outcome {
	want := outcome{Actions: actions{}, Reason: berthv1alpha1.ReasonUpdating}
	for _, name := range pods {
		want.Actions[name] = action
	}
	return want
}

func TestAnEditOfTheConfiguration(t *testing.T) {
	complete := outcome{Reason: berthv1alpha1.ReasonComplete}
	runCases(t, followingDeployment, map[string]planCase{
		"is needed for anything to happen": {want: complete},
		"waits for further edits": {
			given:       func(w *world) { w.editSettings(5 * time.Second) },
			want:        waits,
			wantMessage: "the edits of ConfigMap settings to end",
		},
		"does not wait so long for a broken pod": {
			given: func(w *world) {
				w.crash(w.Pods[2])
				w.editSettings(2 * time.Second)
			},
			want: does("RefreshFiles", "web-2"),
		},
		"has all kubelets renew the files": {
			given:       func(w *world) { w.editSettings(6 * time.Second) },
			want:        does("RefreshFiles", "web-0", "web-1", "web-2", "web-3"),
			wantMessage: "4 of 4 pods to restart for the change of ConfigMap settings",
		},
		"gives them time for that": {
			given: func(w *world) {
				w.editSettings(6 * time.Second)
				w.refreshFiles(2 * time.Second)
			},
			want: waits,
		},
		"then restarts within the budget": {given: (*world).editAndRefresh, want: updates("web-0")},
		"replaces a pod whose container the kubelet would back off from": {
			given: func(w *world) {
				status := &w.Pods[0].Status.ContainerStatuses[0]
				status.RestartCount = 1
				status.State.Running.StartedAt.Time = w.now.Add(-time.Minute)
				w.setCondition(w.Pods[0], corev1.PodReady, corev1.ConditionFalse)
				w.editAndRefresh()
			},
			want: does("Recreate", "web-0"),
		},
		"restarts nothing once the ConfigMap is gone": {
			given: func(w *world) {
				w.editAndRefresh()
				w.setSettings(nil)
			},
			want:        waits,
			wantMessage: "ConfigMap settings to exist",
		},
		"restarts nothing under a pause": {
			given: func(w *world) {
				w.editAndRefresh()
				w.annotate(berthv1alpha1.PausedAnnotation, "true")
			},
			want: outcome{Reason: berthv1alpha1.ReasonPaused},
		},
		"says so if there is no budget": {
			given: func(w *world) {
				w.scaleToThree()
				w.editAndRefresh()
			},
			want:        outcome{Reason: berthv1alpha1.ReasonInvalidBudget},
			wantMessage: berthv1alpha1.MaxUnavailableAnnotation,
		},
		"says so if no kubelet would read it": {
			given: func(w *world) {
				w.setSettings(&corev1.ConfigMap{Immutable: new(true), Data: map[string]string{"level": "info"}})
				w.editAndRefresh()
			},
			want:        outcome{Reason: berthv1alpha1.ReasonImmutableConfiguration},
			wantMessage: "another name",
		},
		"is left out on request": {
			given: func(w *world) {
				w.editAndRefresh()
				w.annotate(berthv1alpha1.IgnoreConfigAnnotation, "nonsense, ConfigMap/settings")
			},
			want: complete,
		},
	})
}

func TestARequestForARestart(t *testing.T) {
	request := func(text string) func(*world) {
		return func(w *world) {
			w.annotate(berthv1alpha1.FollowConfigAnnotation, "false")
			w.Pods[2].UID = "uid"
			w.Pods[2].Annotations = map[string]string{berthv1alpha1.RestartRequestAnnotation: text}
		}
	}
	runCases(t, followingDeployment, map[string]planCase{
		"goes in place":         {given: request(`{"uid":"uid"}`), want: updates("web-2")},
		"may ask for a new pod": {given: request(`{"uid":"uid","recreate":true}`), want: does("Recreate", "web-2")},
		"counts only on the pod that it was meant for": {
			given: request(`{"uid":"other"}`),
			want:  outcome{Reason: berthv1alpha1.ReasonComplete},
		},
	})
}
