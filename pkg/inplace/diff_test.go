package inplace

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// guaranteedTemplate has an init container, a native sidecar and app, each limited to 1 CPU and 1Gi.
// App restarts for new memory, and has two variables: its label "version" and its CPU limit.
func guaranteedTemplate() *corev1.PodTemplateSpec {
	template := templateOf("a")
	spec := &template.Spec
	spec.InitContainers = []corev1.Container{containerOf("init", "a"), containerOf("sidecar", "a")}
	spec.InitContainers[0].Resources = limits("1")
	spec.InitContainers[1].Resources = limits("1")
	spec.InitContainers[1].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)

	app := &spec.Containers[0]
	app.Resources = limits("1")
	app.ResizePolicy = resizePolicy(corev1.ResourceMemory, corev1.RestartContainer)
	versionLabel := &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['version']"}
	cpuLimit := &corev1.ResourceFieldSelector{Resource: "limits.cpu"}
	app.Env = []corev1.EnvVar{
		{
			Name:      "VERSION",
			ValueFrom: &corev1.EnvVarSource{FieldRef: versionLabel},
		},
		{
			Name:      "CPU",
			ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: cpuLimit},
		},
	}
	return template
}

func TestWhatAChangeDoes(t *testing.T) {
	const restartedAt = "metadata.annotations['berth.dev/restarted-at']"
	for name, c := range map[string]struct {
		edit templateEdit
		want Effect
	}{
		"another spelling of a quantity does nothing": {
			edit: setMemoryLimit("1073741824"),
		},
		"a new image needs no daemon for a new variable": {
			edit: all(setLabel("version", "b"), setImage("app", "b")),
			want: Effect{Restarts: []string{"app"}},
		},
		"removing a label restarts the container that reads it": {
			edit: func(template *corev1.PodTemplateSpec) { delete(template.Labels, "version") },
			want: Effect{
				Restarts:    []string{"app"},
				NeedsDaemon: "spec.containers[0].env[0]",
			},
		},
		"a restart annotation restarts all that keeps running": {
			edit: setAnnotation("berth.dev/restarted-at", ""),
			want: Effect{
				Restarts:          []string{"sidecar", "app"},
				NeedsDaemon:       restartedAt,
				RestartAnnotation: restartedAt,
			},
		},
		"a sidecar's image restarts the sidecar": {
			edit: setImage("sidecar", "b"),
			want: Effect{Restarts: []string{"sidecar"}},
		},
		"a sidecar is resized without a restart": {
			edit: setResources("sidecar", limits("2")),
			want: Effect{Resizes: true},
		},
		"a resize restarts if its policy says so": {
			edit: setMemoryLimit("2Gi"),
			want: Effect{
				Restarts: []string{"app"},
				Resizes:  true,
			},
		},
		"a value that a variable reads is resized along with a restart": {
			edit: all(setResources("app", limits("2")), setImage("app", "b")),
			want: Effect{
				Restarts: []string{"app"},
				Resizes:  true,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			from := guaranteedTemplate()
			to := guaranteedTemplate()
			c.edit(to)
			change, err := DefaultChange(from, to)
			if err != nil {
				t.Fatal(err)
			}
			pod := &corev1.Pod{
				ObjectMeta: from.ObjectMeta,
				Spec:       from.Spec,
			}
			if diff := cmp.Diff(c.want, change.EffectOn(pod, to), cmpopts.IgnoreUnexported(Effect{})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhatCannotChangeInPlace(t *testing.T) {
	for name, c := range map[string]struct {
		edit      templateEdit
		wantField string
	}{
		"a value that a running container's variable reads": {
			edit:      setResources("app", limits("2")),
			wantField: "spec.containers[0].env[1]",
		},
		"the QoS class": {
			edit: editContainer("app", func(c *corev1.Container) {
				c.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m")}
			}),
			wantField: "spec.containers[0].resources",
		},
		"whether there are limits": {
			edit:      setResources("app", corev1.ResourceRequirements{}),
			wantField: "spec.containers[0].resources.limits",
		},
		"an init container's resources": {
			edit:      setResources("init", limits("2")),
			wantField: "spec.initContainers[0].resources.limits",
		},
		"an init container's image": {
			edit:      setImage("init", "b"),
			wantField: "spec.initContainers[0].image",
		},
		"a container's name": {
			edit:      editContainer("app", func(c *corev1.Container) { c.Name = "other" }),
			wantField: "spec.containers[0].name",
		},
		"the number of containers": {
			edit: func(template *corev1.PodTemplateSpec) {
				template.Spec.Containers = append(template.Spec.Containers, corev1.Container{})
			},
			wantField: "spec.containers",
		},
		"any other field of the spec": {
			edit:      func(template *corev1.PodTemplateSpec) { template.Spec.HostNetwork = true },
			wantField: "spec.hostNetwork",
		},
	} {
		t.Run(name, func(t *testing.T) {
			to := guaranteedTemplate()
			c.edit(to)
			_, err := DefaultChange(guaranteedTemplate(), to)
			refusal, refused := errors.AsType[*NotInPlaceError](err)
			if !refused || refusal.Field != c.wantField {
				t.Errorf("got %v, want a refusal of %s", err, c.wantField)
			}
		})
	}
}

func TestMetadataSurvivesParkingAndKeepsForeignEntries(t *testing.T) {
	from := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{
		Annotations: map[string]string{"gone": "1", "same": "1"},
		Finalizers:  []string{"a/gone"},
	}}
	to := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{
		Annotations: map[string]string{"new": "", "same": "1"},
		Finalizers:  []string{"a/new"},
	}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Annotations: map[string]string{"gone": "1", "same": "edited", "foreign": "1"},
		Finalizers:  []string{"a/gone", "b/foreign"},
	}}
	want := metav1.ObjectMeta{
		Labels:      map[string]string{},
		Annotations: map[string]string{"new": "", "same": "edited", "foreign": "1"},
		Finalizers:  []string{"b/foreign", "a/new"},
	}

	change, err := DefaultChange(from, to)
	if err != nil {
		t.Fatal(err)
	}
	var record graceRecord
	if err := record.park(change); err != nil {
		t.Fatal(err)
	}
	parked, _ := record.parked()
	parked.ApplyTo(pod)
	if diff := cmp.Diff(want, pod.ObjectMeta); diff != "" {
		t.Error(diff)
	}
}
