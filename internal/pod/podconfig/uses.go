// Package podconfig tells which ConfigMaps and Secrets a pod's containers use, and whether they are up to date.
//
// No pod can be asked what it has read. So a workload's status keeps a Timeline of each source, and a container is
// judged by when it read its configuration.
package podconfig

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// The kinds of Object.
const (
	ConfigMap = "ConfigMap"
	Secret    = "Secret"
)

// Object names a ConfigMap or Secret in the pod's namespace.
type Object struct{ Kind, Name string }

func (o Object) String() string { return o.Kind + " " + o.Name }

// ParseObject reads configmap/NAME or secret/NAME, in any case.
func ParseObject(text string) (object Object, valid bool) {
	kind, name, _ := strings.Cut(text, "/")
	for _, known := range []string{ConfigMap, Secret} {
		if strings.EqualFold(kind, known) && name != "" {
			return Object{Kind: known, Name: name}, true
		}
	}
	return Object{}, false
}

// Source is one key of an object or, if Key is empty, all of them.
type Source struct {
	Object
	Key string
}

func compareSources(a, b Source) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key))
}

// Use is one way in which a container reads a source.
type Use struct {
	Source
	Container string
	// RunsOnce says that it is an init container, which only a new pod runs again.
	RunsOnce bool
	// AsFile says that it reads a volume, and not a variable.
	AsFile bool
	// Optional says that the container starts without the source.
	Optional bool
	// Unread says that the key is in a volume of the container, but outside its subPath. It only has to exist.
	Unread bool
}

// UsesOf lists what the containers of a spec use.
func UsesOf(spec *corev1.PodSpec) (uses []Use) {
	add := func(container *corev1.Container, runsOnce bool) {
		for _, use := range slices.Concat(variablesOf(container), filesOf(container, spec.Volumes)) {
			use.Container = container.Name
			use.RunsOnce = runsOnce
			uses = append(uses, use)
		}
	}
	for i := range spec.InitContainers {
		add(&spec.InitContainers[i], !podstate.IsSidecar(&spec.InitContainers[i]))
	}
	for i := range spec.Containers {
		add(&spec.Containers[i], false)
	}
	return uses
}

func useOf(kind, name, key string, optional *bool) Use {
	return Use{Source: Source{Object{kind, name}, key}, Optional: ptr.Deref(optional, false)}
}

func variablesOf(container *corev1.Container) (uses []Use) {
	for _, from := range container.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			uses = append(uses, useOf(ConfigMap, ref.Name, "", ref.Optional))
		}
		if ref := from.SecretRef; ref != nil {
			uses = append(uses, useOf(Secret, ref.Name, "", ref.Optional))
		}
	}
	for _, env := range container.Env {
		from := ptr.Deref(env.ValueFrom, corev1.EnvVarSource{})
		if ref := from.ConfigMapKeyRef; ref != nil {
			uses = append(uses, useOf(ConfigMap, ref.Name, ref.Key, ref.Optional))
		}
		if ref := from.SecretKeyRef; ref != nil {
			uses = append(uses, useOf(Secret, ref.Name, ref.Key, ref.Optional))
		}
	}
	return uses
}

func filesOf(container *corev1.Container, volumes []corev1.Volume) (uses []Use) {
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		if i < 0 {
			continue
		}
		projections := projectionsOf(&volumes[i])
		for _, p := range projections {
			uses = append(uses, p.usesThrough(path.Clean(mount.SubPath), len(projections) > 1)...)
		}
	}
	return uses
}

// projection is one object in a volume. With no items, each key is a file.
type projection struct {
	kind, name string
	items      []corev1.KeyToPath
	optional   *bool
}

func projectionsOf(volume *corev1.Volume) (projections []projection) {
	if v := volume.ConfigMap; v != nil {
		projections = append(projections, projection{ConfigMap, v.Name, v.Items, v.Optional})
	}
	if v := volume.Secret; v != nil {
		projections = append(projections, projection{Secret, v.SecretName, v.Items, v.Optional})
	}
	for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if v := source.ConfigMap; v != nil {
			projections = append(projections, projection{ConfigMap, v.Name, v.Items, v.Optional})
		}
		if v := source.Secret; v != nil {
			projections = append(projections, projection{Secret, v.Name, v.Items, v.Optional})
		}
	}
	return projections
}

// wholeVolume is an empty subPath, cleaned.
const wholeVolume = "."

// usesThrough returns what a mount shows of the projection. Shared says that the volume has other objects too.
func (p projection) usesThrough(subPath string, shared bool) (uses []Use) {
	file := func(key string) Use {
		use := useOf(p.kind, p.name, key, p.optional)
		use.AsFile = true
		return use
	}
	switch {
	case len(p.items) > 0:
		for _, item := range p.items {
			use := file(item.Key)
			use.Unread = subPath != wholeVolume && !strings.HasPrefix(path.Clean(item.Path)+"/", subPath+"/")
			uses = append(uses, use)
		}
		return uses
	case subPath == wholeVolume:
		return []Use{file("")}
	default:
		whole, one := file(""), file(subPath)
		whole.Unread = true
		// Another of the volume's objects may supply that file.
		one.Optional = one.Optional || shared
		return []Use{whole, one}
	}
}
