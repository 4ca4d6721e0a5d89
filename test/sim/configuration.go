package sim

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/internal/pod/podstate"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/promise"
)

const (
	// settings is the ConfigMap, of which the container "app" uses one key.
	settings, usedKey = "settings", "used"
	// badValue keeps that container from getting ready.
	badValue = "bad"
)

// configVerbs act on all workloads of any kind.
var configVerbs = map[string]verb{
	// use also has them follow their configuration.
	"use": {[]words{oneOf("variable file file variable")}, func(w *world, args words) {
		if w.settings() == nil {
			w.setUsedKey(w.presentContent().value)
		}
		w.editAll(func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
			metav1.SetMetaDataAnnotation(meta, berthv1alpha1.FollowConfigAnnotation, "true")
			useSettings(&template.Spec, args[0] == "file")
		})
	}},
	"follow": {[]words{oneOf("true false")}, func(w *world, args words) {
		w.editAll(func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
			metav1.SetMetaDataAnnotation(meta, berthv1alpha1.FollowConfigAnnotation, args[0])
		})
	}},
	"config": {[]words{oneOf("2 1 3 bad 1 2 none")}, func(w *world, args words) { w.setUsedKey(args[0]) }},
	"config-unused": {[]words{oneOf("a b")}, func(w *world, args words) {
		if stored := w.settings(); stored != nil {
			edit(w.store, stored, func(next *corev1.ConfigMap) { next.Data["unused"] = args[0] })
		}
	}},
	"restart-pod": editPod(func(pod *corev1.Pod, args words) {
		request, _ := json.Marshal(podstate.RestartRequest{UID: pod.UID, Recreate: args[0] == "recreate"})
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, berthv1alpha1.RestartRequestAnnotation, string(request))
	}, oneOf("in-place recreate")),
}

func (w *world) editAll(change func(*metav1.ObjectMeta, *corev1.PodTemplateSpec)) {
	for _, set := range all[cloneSet](w.store) {
		next := set.DeepCopy()
		change(&next.ObjectMeta, &next.Spec.Template)
		w.apply(next)
	}
	for _, workload := range w.builtInWorkloads() {
		w.editWorkload(workload, func(m *manifest) { change(m.meta, m.template) })
	}
}

func useSettings(spec *corev1.PodSpec, asFile bool) {
	name, app := corev1.LocalObjectReference{Name: settings}, &spec.Containers[0]
	if asFile {
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: name}
		spec.Volumes = []corev1.Volume{{Name: settings, VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
		app.VolumeMounts = []corev1.VolumeMount{{Name: settings, MountPath: "/" + usedKey, SubPath: usedKey}}
		app.Env = nil
		return
	}
	key := &corev1.ConfigMapKeySelector{LocalObjectReference: name, Key: usedKey}
	app.Env = []corev1.EnvVar{{Name: settings, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: key}}}
	app.VolumeMounts = nil
	spec.Volumes = nil
}

func mountsSettings(pod *corev1.Pod) bool {
	isSettings := func(mount corev1.VolumeMount) bool { return mount.Name == settings }
	return slices.ContainsFunc(pod.Spec.Containers[0].VolumeMounts, isSettings)
}

func usesSettings(pod *corev1.Pod) bool {
	isSettings := func(env corev1.EnvVar) bool { return env.Name == settings }
	return mountsSettings(pod) || slices.ContainsFunc(pod.Spec.Containers[0].Env, isSettings)
}

// configState is the history of the used key.
type configState struct {
	edited bool
	// present is the last content that there was, even if the ConfigMap is gone. It is nil before the first edit.
	present *content
}

// content is one value of the used key, from one edit to the next.
type content struct {
	value string
	// unseen says that Berth did not record it at once, so that it cannot tell who has read it if it is reverted.
	unseen bool
}

// podConfig is what a pod has of the used key.
type podConfig struct {
	// file is what its volume holds, and read what the instance of "app" started with.
	file, read *content
	// forgiven says that Berth began to follow while one of those was out of date.
	forgiven bool
}

func (w *world) settings() *corev1.ConfigMap {
	return find[*corev1.ConfigMap](w.store, namespace, settings)
}

func (w *world) presentContent() *content {
	if w.config.present == nil {
		w.config.present = &content{value: "1"}
	}
	return w.config.present
}

func (w *world) setUsedKey(value string) {
	stored := w.settings()
	if value == "none" {
		if stored != nil {
			w.store.delete(stored, false)
		}
		return
	}
	if value != w.presentContent().value {
		next, editedAt := &content{value: value}, w.now
		w.config = configState{edited: true, present: next}
		w.after(time.Second, func() { next.unseen = !w.allHaveRecorded(editedAt, next) })
	}
	if stored == nil {
		add(w.store, &corev1.ConfigMap{ObjectMeta: named(settings), Data: map[string]string{usedKey: value}})
	} else {
		edit(w.store, stored, func(next *corev1.ConfigMap) { next.Data[usedKey] = value })
	}
	// Each kubelet comes round to each of its pods.
	for _, pod := range all[*corev1.Pod](w.store) {
		w.after(w.upTo(90*time.Second), func() { w.wakeKubelet(cmp.Or(w.current(pod), pod)) })
	}
}

func recordOf(o object) *berthv1alpha1.ConfigurationStatus {
	switch o := o.(type) {
	case cloneSet:
		return o.Status.Configuration
	case *berthv1alpha1.RolloutState:
		return o.Status.Configuration
	default:
		return nil
	}
}

func versionsIn(o object) (versions []berthv1alpha1.ConfigurationVersion) {
	if record := recordOf(o); record != nil && len(record.Sources) > 0 {
		return record.Sources[0].Versions
	}
	return nil
}

// allHaveRecorded reports whether every record of the key has an edit, which no later one has overtaken.
func (w *world) allHaveRecorded(editedAt time.Time, c *content) bool {
	lacks := func(o object) bool {
		versions := versionsIn(o)
		if len(versions) == 0 {
			return false
		}
		last := versions[len(versions)-1]
		return last.Since == nil || last.Since.Time.Before(editedAt) || last.Digest != digestOf(c.value)
	}
	owners := slices.Concat(w.store.tableNamed("clonesets").objects, w.store.tableNamed("rolloutstates").objects)
	return !slices.ContainsFunc(owners, lacks)
}

// forgiveAtFirstRecord notes the pods that Berth takes for current, since turning the feature on restarts nothing.
func (w *world) forgiveAtFirstRecord(before, after object) {
	if len(versionsIn(before)) > 0 || len(versionsIn(after)) == 0 {
		return
	}
	recorded := versionsIn(after)[0].Digest
	for _, load := range w.workloads {
		differs := func(c *content) bool { return c != nil && digestOf(c.value) != recorded }
		load.config.forgiven = load.config.forgiven || differs(load.config.read) || differs(load.config.file)
	}
}

// refreshFiles renews a pod's volume a moment after each sync, and before its first container starts.
func (w *world) refreshFiles(load *workload, pod *corev1.Pod) {
	if !mountsSettings(pod) || w.settings() == nil {
		return
	}
	if load.config.file == nil {
		load.config.file = w.presentContent()
	}
	w.after(w.upTo(500*time.Millisecond), func() { load.config.file = w.presentContent() })
}

// startContainers has a new instance of "app" read the used key.
func (w *world) startContainers(load *workload, pod *corev1.Pod) {
	before, _, _ := load.Instance("app")
	load.Start(pod, w.now, w.imageFor)
	if after, _, _ := load.Instance("app"); after == before || !usesSettings(pod) {
		return
	}
	load.config.read = w.presentContent()
	if mountsSettings(pod) && load.config.file != nil {
		load.config.read = load.config.file
	}
}

func (c podConfig) isBad() bool { return c.read != nil && c.read.value == badValue }

// configurationOf tells the checker what a pod has read.
func (w *world) configurationOf(pod *corev1.Pod) promise.Configuration {
	if !usesSettings(pod) {
		return promise.Configuration{}
	}
	var c podConfig
	running := false
	if load := w.workloads[pod.UID]; load != nil {
		c = load.config
		_, _, running = load.Instance("app")
	}
	knowable := running && c.read != nil && !c.read.unseen && !c.forgiven && w.settings() != nil
	return promise.Configuration{
		Edited:  w.config.edited,
		Stale:   knowable && c.read.value != w.presentContent().value,
		Bad:     c.isBad(),
		Missing: w.settings() == nil,
	}
}

func digestOf(value string) string {
	source := podconfig.Source{Object: podconfig.Object{Kind: podconfig.ConfigMap, Name: settings}, Key: usedKey}
	return podconfig.OfConfigMap(&corev1.ConfigMap{Data: map[string]string{usedKey: value}}).Digest(namespace, source)
}
