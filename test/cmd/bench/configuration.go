package main

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

const (
	sharingPods         = 1000
	followingSets       = 1000
	unrelatedConfigMaps = 10_000
)

// sharedConfigMap edits a ConfigMap that all pods of one CloneSet mount.
func (b *bench) sharedConfigMap() error {
	set := b.cloneSets("shared", 1, sharingPods)
	set.customize = mountOwnConfigMap
	if err := b.Simulated.Set(b.ctx, set.namespace, simnode.Behaviour{StopsContainers: true}); err != nil {
		return err
	}
	edit := func() error {
		patch := jsonpatch.Named(podName(0)).Replace("/data/settings", "edited")
		_, err := jsonpatch.Send(b.ctx, b.Kube.CoreV1().ConfigMaps(set.namespace), patch)
		return err
	}
	restarted := func(object runtime.Object) bool {
		status := &object.(*v1alpha1.CloneSet).Status
		edited := len(status.Configuration.Sources[0].Versions) > 1
		return edited && status.Configuration.StalePods == 0 && status.AvailableReplicas == sharingPods
	}
	return steps(
		b.startBerth, set.prepare, b.createConfigMaps(set.namespace, 1), set.create, set.followConfig, b.awaitSilence,
		b.measured("shared edit", func() error {
			return b.watchUntil(b.Berth.AppsV1alpha1().CloneSets(set.namespace).Watch, 1, restarted, edit)
		}),
		set.checkUpdatedInPlace,
	)
}

// followedAtRest measures many CloneSets with a ConfigMap each: before they follow it, afterwards, and beside
// ConfigMaps that nobody follows. Each figure of memory is of a new process.
func (b *bench) followedAtRest() error {
	sets := b.cloneSets("followed", followingSets, 1)
	sets.customize = mountOwnConfigMap
	anew := func(name string) func() error {
		return func() error { return steps(b.stopController, b.startController, b.measured(name, b.rest)) }
	}
	return steps(
		b.startBerth, sets.prepare, b.createConfigMaps(sets.namespace, followingSets), sets.create, b.awaitSilence,
		anew("unfollowed"), sets.followConfig, b.awaitSilence, anew("followed"),
		b.measured("other maps", func() error {
			return steps(b.createConfigMaps(metav1.NamespaceDefault, unrelatedConfigMaps), b.rest)
		}),
	)
}

// mountOwnConfigMap takes the spec of the workload with that name.
func mountOwnConfigMap(name string, spec *corev1.PodSpec) {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
	spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/config"}}
}

// createConfigMaps gives each 4 KiB.
func (b *bench) createConfigMaps(namespace string, count int) func() error {
	create := func(i int) error {
		_, err := b.Kube.CoreV1().ConfigMaps(namespace).Create(b.ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: podName(i)},
			Data:       map[string]string{"settings": strings.Repeat("a: b", 1024)},
		}, metav1.CreateOptions{})
		return err
	}
	return func() error { return forEach(b.ctx, count, create) }
}

// followConfig returns when every CloneSet has recorded its ConfigMap.
func (w *workloads) followConfig() error {
	client := w.Berth.AppsV1alpha1().CloneSets(w.namespace)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, berthv1alpha1.FollowConfigAnnotation)
	recorded := func(object runtime.Object) bool {
		configuration := object.(*v1alpha1.CloneSet).Status.Configuration
		return configuration != nil && len(configuration.Sources) > 0
	}
	return w.watchUntil(client.Watch, w.count, recorded, func() error {
		return forEach(w.ctx, w.count, func(i int) error {
			_, err := client.Patch(w.ctx, podName(i), types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		})
	})
}
