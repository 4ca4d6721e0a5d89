package sim

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// workloadNames also say the kind. ordered and parallel are StatefulSets with those policies.
var workloadNames = oneOf("deployment ordered daemonset deployment parallel deployment")

// workloadVerbs are apart from verbs, since one more of those would change every history of the theme "everything".
var workloadVerbs = map[string]verb{
	// workload creates or edits one, and takes settings after the name. The others act on all that exist.
	"workload": {[]words{workloadNames}, func(w *world, args words) { w.applyWorkload(args[0], args[1:]) }},
	"edit":     onWorkloads(func(m *manifest, args words) { configure(m, workloadSettings, args) }),
	// replace is kubectl replace, which drops a Deployment's pause and its mark.
	"replace": onWorkloads(func(m *manifest, args words) {
		*m.paused = false
		delete(m.meta.Annotations, berthv1alpha1.HeldAnnotation)
		configure(m, workloadSettings, args)
	}),
	"revert": onWorkloads(func(m *manifest, _ words) {
		if m.previous != nil {
			*m.template = *m.previous.DeepCopy()
		}
	}),
	// pause and resume are kubectl rollout's. take-pause is the plugin's pause, which takes over a hold.
	"pause":  onWorkloads(func(m *manifest, _ words) { *m.paused = true }),
	"resume": onWorkloads(func(m *manifest, _ words) { *m.paused = false }),
	"take-pause": onWorkloads(func(m *manifest, _ words) {
		*m.paused = true
		delete(m.meta.Annotations, berthv1alpha1.HeldAnnotation)
	}),
	"drop-workload": {[]words{workloadNames}, func(w *world, args words) {
		if stored := w.findWorkload(args[0]); stored != nil {
			w.store.delete(stored, false)
		}
	}},
	"drop-states": {nil, func(w *world, _ words) {
		for _, state := range all[*berthv1alpha1.RolloutState](w.store) {
			w.store.delete(state, false)
		}
	}},
	"policies": {[]words{oneOf("off on")}, func(w *world, args words) { w.setPolicies(args[0] != off) }},
	"slow-manager": {[]words{oneOf("300ms 2s 20ms 10s")}, func(w *world, args words) {
		w.manager.reaction = duration(args[0])
	}},
}

// manifest points to what a user edits in a workload. A field that the kind lacks points to a value of no effect.
type manifest struct {
	object
	meta                        *metav1.ObjectMeta
	template                    *corev1.PodTemplateSpec
	replicas, minReady, history *int32
	paused                      *bool
	rolling                     *appsv1.RollingUpdateDeployment
	// previous is the template before its latest change, or nil.
	previous *corev1.PodTemplateSpec
}

func manifestOf(workload object) *manifest {
	m := &manifest{object: workload, replicas: new(int32), paused: new(bool), rolling: quarters()}
	switch o := workload.(type) {
	case *appsv1.Deployment:
		m.meta, m.template, m.replicas = &o.ObjectMeta, &o.Spec.Template, o.Spec.Replicas
		m.minReady, m.history, m.paused = &o.Spec.MinReadySeconds, o.Spec.RevisionHistoryLimit, &o.Spec.Paused
		if o.Spec.Strategy.RollingUpdate != nil {
			m.rolling = o.Spec.Strategy.RollingUpdate
		}
	case *appsv1.StatefulSet:
		m.meta, m.template, m.replicas = &o.ObjectMeta, &o.Spec.Template, o.Spec.Replicas
		m.minReady, m.history = &o.Spec.MinReadySeconds, o.Spec.RevisionHistoryLimit
	case *appsv1.DaemonSet:
		m.meta, m.template = &o.ObjectMeta, &o.Spec.Template
		m.minReady, m.history = &o.Spec.MinReadySeconds, o.Spec.RevisionHistoryLimit
	}
	return m
}

// quarters is a Deployment's default strategy.
func quarters() *appsv1.RollingUpdateDeployment {
	return &appsv1.RollingUpdateDeployment{MaxSurge: amount("25%"), MaxUnavailable: amount("25%")}
}

var workloadSettings = map[string]setting[*manifest]{
	"replicas": {oneOf("4 5 2 1 3 0 7"), func(m *manifest, v string) { *m.replicas = int32(number(v)) }},
	"minReady": {oneOf("3 0 10"), func(m *manifest, v string) { *m.minReady = int32(number(v)) }},
	"history":  {oneOf("0 1 10"), func(m *manifest, v string) { *m.history = int32(number(v)) }},
	// strategy=other is the one under which Berth updates no pod.
	"strategy": {oneOf("other usual usual"), func(m *manifest, v string) { m.setStrategy(v == "usual") }},
	// ownUnavailable is a Deployment's maxUnavailable.
	"ownUnavailable": {oneOf("1 0 50% 100%"), func(m *manifest, v string) { m.rolling.MaxUnavailable = amount(v) }},

	"unavailable": workloadAnnotation(berthv1alpha1.MaxUnavailableAnnotation, "1 2 50% 100% off 0 nonsense 1"),
	"grace":       workloadAnnotation(berthv1alpha1.GracePeriodAnnotation, "1 0 5 nonsense 1"),
	"deadline":    workloadAnnotation(berthv1alpha1.ProgressDeadlineAnnotation, "20 off"),
	"paused":      workloadAnnotation(berthv1alpha1.PausedAnnotation, "off true"),
	"optIn": {oneOf("on off"), func(m *manifest, v string) {
		setUnlessOff(&m.template.Labels, berthv1alpha1.InPlaceLabel, map[string]string{"on": "true", off: off}[v])
	}},
	"note": {oneOf("a b off"), func(m *manifest, v string) { setUnlessOff(&m.template.Annotations, "note", v) }},

	// The API server itself refuses a workload with the image "invalid".
	"image":           {oneOf("v2 v1 v3 alias v2 v1 unready missing private"), asForSets("image").apply},
	"proxy":           asForSets("proxy"),
	"sidecar":         asForSets("sidecar"),
	"mesh":            asForSets("mesh"),
	"args":            asForSets("args"),
	"label":           asForSets("label"),
	"cpu":             asForSets("cpu"),
	"resizePolicy":    asForSets("resizePolicy"),
	"autoRollback":    asForSets("autoRollback"),
	"pullFirst":       asForSets("pullFirst"),
	"pullParallelism": asForSets("pullParallelism"),
	"noDrain":         asForSets("noDrain"),

	// gate is for a cluster with no policies. Nobody opens it for a workload that has not opted in.
	"gate": {oneOf("on off"), func(m *manifest, v string) {
		m.template.Spec.ReadinessGates = nil
		if v != off {
			m.template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
		}
	}},
}

// asForSets is a CloneSet's setting of its template or its annotations.
func asForSets(key string) setting[*manifest] {
	return setting[*manifest]{setSettings[key].values, func(m *manifest, v string) {
		set := &v1alpha1.CloneSet{ObjectMeta: *m.meta, Spec: v1alpha1.CloneSetSpec{Template: *m.template}}
		setSettings[key].apply(set, v)
		*m.meta = set.ObjectMeta
		*m.template = set.Spec.Template
	}}
}

func workloadAnnotation(key, values string) setting[*manifest] {
	return setting[*manifest]{oneOf(values), func(m *manifest, v string) { setUnlessOff(&m.meta.Annotations, key, v) }}
}

func setUnlessOff(entries *map[string]string, key, value string) {
	if value == off {
		delete(*entries, key)
		return
	}
	if *entries == nil {
		*entries = map[string]string{}
	}
	(*entries)[key] = value
}

func (m *manifest) setStrategy(usual bool) {
	switch o := m.object.(type) {
	case *appsv1.Deployment:
		o.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		if usual {
			o.Spec.Strategy.Type = appsv1.RollingUpdateDeploymentStrategyType
			o.Spec.Strategy.RollingUpdate = m.rolling
		}
	case *appsv1.StatefulSet:
		o.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		if usual {
			o.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		}
	case *appsv1.DaemonSet:
		o.Spec.UpdateStrategy.Type = appsv1.RollingUpdateDaemonSetStrategyType
		if usual {
			o.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
		}
	}
}

// newWorkload has opted in. It has four replicas, since a Deployment's default budget of three is none.
func newWorkload(name string) object {
	meta, selector := named(name), new(withLabel("app", name))
	replicas, history := new(int32(4)), new(int32(10))
	var workload object
	switch name {
	case "deployment":
		workload = &appsv1.Deployment{
			ObjectMeta: meta,
			Spec: appsv1.DeploymentSpec{
				Replicas: replicas, Selector: selector, RevisionHistoryLimit: history,
				ProgressDeadlineSeconds: new(int32(600)),
			},
			Status: appsv1.DeploymentStatus{CollisionCount: new(int32)},
		}
	case "daemonset":
		spec := appsv1.DaemonSetSpec{Selector: selector, RevisionHistoryLimit: history}
		workload = &appsv1.DaemonSet{ObjectMeta: meta, Spec: spec}
	default:
		policies := map[string]appsv1.PodManagementPolicyType{
			"ordered": appsv1.OrderedReadyPodManagement, "parallel": appsv1.ParallelPodManagement,
		}
		workload = &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Replicas: replicas, Selector: selector, RevisionHistoryLimit: history, PodManagementPolicy: policies[name],
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
		}}
	}

	m := manifestOf(workload)
	m.setStrategy(true)
	m.template.Labels = map[string]string{"app": name, berthv1alpha1.InPlaceLabel: "true"}
	m.template.Spec.Containers = []corev1.Container{{Name: "app", Image: imageNamed("v1")}}
	return workload
}

// builtInWorkloads returns all Deployments, StatefulSets and DaemonSets.
func (w *world) builtInWorkloads() []object {
	objectsOf := func(resource string) []object { return w.store.tableNamed(resource).objects }
	return slices.Concat(objectsOf("deployments"), objectsOf("statefulsets"), objectsOf("daemonsets"))
}

// findWorkload returns nil if there is none of that name.
func (w *world) findWorkload(name string) object {
	for _, workload := range w.builtInWorkloads() {
		if workload.GetName() == name {
			return workload
		}
	}
	return nil
}

func (w *world) applyWorkload(name string, pairs words) {
	workload := w.findWorkload(name)
	if workload == nil {
		workload = newWorkload(name)
	}
	w.hadSet = true
	w.editWorkload(workload, func(m *manifest) { configure(m, workloadSettings, pairs) })
}

func onWorkloads(change func(*manifest, words)) verb {
	return verb{nil, func(w *world, args words) {
		for _, workload := range w.builtInWorkloads() {
			w.editWorkload(workload, func(m *manifest) { change(m, args) })
		}
	}}
}

func (w *world) editWorkload(workload object, change func(*manifest)) {
	before, m := manifestOf(workload), manifestOf(workload.DeepCopyObject().(object))
	m.previous = w.previousTemplates[workload.GetUID()]
	change(m)
	if !berthv1alpha1.OptsIn(m.template) {
		m.template.Spec.ReadinessGates = nil
	}
	m.template.Spec = storedForm(m.template).Spec
	if workload.GetUID() != "" && !same(before.template, m.template) {
		w.previousTemplates[workload.GetUID()] = before.template
	}
	w.mostReplicas = max(w.mostReplicas, int64(*m.replicas))
	w.apply(m.object)
}

// storedForm gives a template the API server's defaults.
func storedForm(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	stored := podtemplate.Defaulted(template)
	for _, container := range podstate.LongRunning(&stored.Spec) {
		container.ImagePullPolicy = corev1.PullIfNotPresent
	}
	// Berth's own form of a template drops this, and the Deployment controller would see the difference.
	stored.Spec.EnableServiceLinks = new(true)
	return stored
}
