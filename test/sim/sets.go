package sim

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const off = "off"

// setting is one key=value of a spec, with the values that histories are generated with.
type setting[T any] struct {
	values words
	apply  func(target T, value string)
}

func configure[T any](target T, settings map[string]setting[T], pairs words) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		settings[key].apply(target, value)
	}
}

type cloneSet = *v1alpha1.CloneSet

var setSettings = map[string]setting[cloneSet]{
	"replicas": {oneOf("3 5 2 1 4 0 7"), func(s cloneSet, v string) { s.Spec.Replicas = new(int32(number(v))) }},
	"partition": {oneOf("0 1 2 50% 100%"), func(s cloneSet, v string) {
		s.Spec.UpdateStrategy.Partition = amount(v)
	}},
	"unavailable": {oneOf("1 0 2 20% 50% 100%"), func(s cloneSet, v string) {
		s.Spec.UpdateStrategy.MaxUnavailable = amount(v)
	}},
	"surge": {oneOf("1 0 2 50% 2147483647"), func(s cloneSet, v string) {
		s.Spec.UpdateStrategy.MaxSurge = amount(v)
	}},
	"type": {oneOf("InPlaceIfPossible ReCreate InPlaceOnly OnDelete"), func(s cloneSet, v string) {
		s.Spec.UpdateStrategy.Type = v1alpha1.CloneSetUpdateStrategyType(v)
	}},
	"paused": {oneOf("off on"), func(s cloneSet, v string) { s.Spec.UpdateStrategy.Paused = v != off }},
	"grace": {oneOf("1 0 5"), func(s cloneSet, v string) {
		inPlace := &v1alpha1.InPlaceUpdateStrategy{GracePeriodSeconds: int32(number(v))}
		s.Spec.UpdateStrategy.InPlaceUpdateStrategy = inPlace
	}},
	"minReady": {oneOf("3 0 10"), func(s cloneSet, v string) { s.Spec.MinReadySeconds = int32(number(v)) }},
	"deadline": {oneOf("20 2147483647"), func(s cloneSet, v string) {
		s.Spec.ProgressDeadlineSeconds = new(int32(number(v)))
	}},
	"history": {oneOf("0 1 10"), func(s cloneSet, v string) { s.Spec.RevisionHistoryLimit = new(int32(number(v))) }},
	"scaleUnavailable": {oneOf("1 50% off 0"), func(s cloneSet, v string) {
		s.Spec.ScaleStrategy.MaxUnavailable = unlessOff(v, *amount(v))
	}},
	"priority": {oneOf("on off"), func(s cloneSet, v string) {
		s.Spec.UpdateStrategy.PriorityStrategy = unlessOff(v, v1alpha1.UpdatePriorityStrategy{
			OrderPriority: []v1alpha1.UpdatePriorityOrderTerm{{OrderedKey: "tier"}},
		})
	}},
	"autoRollback":      annotation(v1alpha1.AutoRollbackAnnotation, "true false"),
	"partitionRollback": annotation(v1alpha1.PartitionRollbackAnnotation, "true false"),
	"pullFirst":         annotation(v1alpha1.PullFirstAnnotation, "false true"),
	"pullParallelism":   annotation(v1alpha1.ImagePreDownloadParallelismAnnotation, "1 50% nonsense"),
	"pullAfter":         annotation(v1alpha1.ImagePreDownloadMinUpdatedReadyAnnotation, "1 0"),
	"noDrain":           annotation(v1alpha1.NoDrainContainersAnnotation, "proxy app"),
	"retention":         annotation(v1alpha1.PVCRetentionAnnotation, "Retain Delete"),
	"replaceHeld": {oneOf("true false"), func(s cloneSet, v string) {
		metav1.SetMetaDataLabel(&s.ObjectMeta, v1alpha1.ExcludePreparingDeleteLabel, v)
	}},

	"image": {oneOf("v2 v1 v3 alias v2 v1 unready missing private invalid"), func(s cloneSet, v string) {
		app(s).Image = imageNamed(v)
	}},
	"proxy": {oneOf("p1 p2 off"), func(s cloneSet, v string) {
		spec := &s.Spec.Template.Spec
		spec.Containers = spec.Containers[:1]
		if v != off {
			spec.Containers = append(spec.Containers, corev1.Container{Name: "proxy", Image: imageNamed(v)})
		}
	}},
	"sidecar": {oneOf("s1 s2 off"), func(s cloneSet, v string) {
		s.Spec.Template.Spec.InitContainers = nil
		if v != off {
			s.Spec.Template.Spec.InitContainers = []corev1.Container{{
				Name:          "sidecar",
				Image:         imageNamed(v),
				RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
			}}
		}
	}},
	"mesh": templateAnnotation(meshAnnotation, "plain native off"),
	"args": {oneOf("a off b"), func(s cloneSet, v string) {
		app(s).Args = slices.DeleteFunc([]string{v}, func(arg string) bool { return arg == off })
	}},
	"label": {oneOf("t1 t2"), func(s cloneSet, v string) { s.Spec.Template.Labels["tier"] = v }},
	"cpu": {oneOf("100m 200m 300m 100m 200m " + deferredCPU + " " + infeasibleCPU), func(s cloneSet, v string) {
		app(s).Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: apiresource.MustParse(v)}
	}},
	"resizePolicy": {oneOf("RestartContainer NotRequired"), func(s cloneSet, v string) {
		policy := corev1.ResourceResizeRestartPolicy(v)
		app(s).ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceCPU, RestartPolicy: policy}}
	}},
	"checksum": templateAnnotation("checksum/config", "a b"),
	"restart":  templateAnnotation(v1alpha1.RestartedAtAnnotation, "1 2"),
	"launch":   templateAnnotation(v1alpha1.LaunchPriorityAnnotation, "Ordered"),
	"login": {oneOf("login"), func(s cloneSet, v string) {
		s.Spec.Template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: v}}
	}},
	"claim": {oneOf("data off"), func(s cloneSet, v string) {
		s.Spec.VolumeClaimTemplates = nil
		if v != off {
			s.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: v}}}
		}
	}},
	"reuse": {oneOf("off on"), func(s cloneSet, v string) { s.Spec.ScaleStrategy.DisablePVCReuse = v == off }},
	"decodable": {oneOf("off on on"), func(s cloneSet, v string) {
		s.Spec.DecodeError = ""
		if v == off {
			s.Spec.DecodeError = "a quantity is malformed"
		}
	}},

	"preNormal": {oneOf("on off"), func(s cloneSet, v string) {
		s.Spec.Lifecycle.PreNormal = unlessOff(v, v1alpha1.LifecycleHook{
			LabelsHandler: map[string]string{normalMark: "true"},
		})
	}},
	"preUpdate": {oneOf("on unready off"), func(s cloneSet, v string) {
		s.Spec.Lifecycle.InPlaceUpdate = unlessOff(v, v1alpha1.LifecycleHook{
			LabelsHandler:   map[string]string{updateMark: "true"},
			MarkPodNotReady: v == "unready",
		})
	}},
	"preDelete": {oneOf("on unready off"), func(s cloneSet, v string) {
		s.Spec.Lifecycle.PreDelete = unlessOff(v, v1alpha1.LifecycleHook{
			FinalizersHandler: []string{deleteMark},
			MarkPodNotReady:   v == "unready",
		})
	}},
}

func app(s cloneSet) *corev1.Container { return &s.Spec.Template.Spec.Containers[0] }

func amount(text string) *intstr.IntOrString { return new(intstr.Parse(text)) }

func unlessOff[T any](word string, value T) *T {
	if word == off {
		return nil
	}
	return &value
}

func annotation(key, values string) setting[cloneSet] {
	return setting[cloneSet]{oneOf(values), func(s cloneSet, v string) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, v)
	}}
}

func templateAnnotation(key, values string) setting[cloneSet] {
	return setting[cloneSet]{oneOf(values), func(s cloneSet, v string) {
		metav1.SetMetaDataAnnotation(&s.Spec.Template.ObjectMeta, key, v)
	}}
}

func newSet(name string) cloneSet {
	return &v1alpha1.CloneSet{ObjectMeta: named(name), Spec: v1alpha1.CloneSetSpec{
		Replicas:  new(int32(3)),
		Selector:  new(withLabel("app", name)),
		Lifecycle: &v1alpha1.Lifecycle{},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: imageNamed("v1")}}},
		},
		UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{
			Type:           v1alpha1.InPlaceIfPossibleCloneSetUpdateStrategyType,
			Partition:      amount("0"),
			MaxUnavailable: amount("20%"),
			MaxSurge:       amount("0"),
		},
	}}
}

// legal applies the CRD's rules.
func legal(spec *v1alpha1.CloneSetSpec) bool {
	strategy := &spec.UpdateStrategy
	surges := strategy.MaxSurge.String() != "0"
	canProgress := surges || strategy.MaxUnavailable.String() != "0" || ptr.Deref(spec.Replicas, 1) == 0
	surgesInPlace := surges && strategy.Type == v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType
	return canProgress && !surgesInPlace
}

// applySet leaves out the settings that the CRD would refuse.
func (w *world) applySet(name string, pairs words) {
	stored, next := find[cloneSet](w.store, namespace, name), newSet(name)
	if stored != nil {
		next = stored.DeepCopy()
	}
	for pair := range slices.Chunk(pairs, 1) {
		trial := next.DeepCopy()
		configure(trial, setSettings, pair)
		if legal(&trial.Spec) {
			next = trial
		}
	}
	w.hadSet = true
	w.mostReplicas = max(w.mostReplicas, int64(*next.Spec.Replicas))
	w.apply(next)
}

// orphanSet deletes a set as --cascade=orphan does, and applies the same manifest again later.
func (w *world) orphanSet(name string, absence time.Duration) {
	stored := find[cloneSet](w.store, namespace, name)
	if stored == nil {
		return
	}
	for _, t := range w.store.tables {
		for _, o := range slices.Clone(t.objects) {
			if metav1.IsControlledBy(o, stored) {
				edit(w.store, o, func(next object) { next.SetOwnerReferences(nil) })
			}
		}
	}
	w.store.delete(stored, false)
	w.after(absence, func() {
		if find[cloneSet](w.store, namespace, name) == nil {
			meta := named(name)
			meta.Labels = stored.Labels
			meta.Annotations = stored.Annotations
			add(w.store, &v1alpha1.CloneSet{ObjectMeta: meta, Spec: stored.Spec})
		}
	})
}

// apply creates an object, or stores a changed copy of the stored one.
func (w *world) apply(next object) {
	if next.GetUID() == "" {
		add(w.store, next)
		return
	}
	stored, _ := w.store.tableOf(next).get(cache.MetaObjectToName(next))
	_, err := w.store.update(stored, next)
	w.judge(err)
}
