package inplace

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// templateOf has one container, app, and the image's name in its label "version".
func templateOf(image string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"version": image}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{containerOf("app", image)}},
	}
}

func containerOf(name, image string) corev1.Container {
	return corev1.Container{
		Name:  name,
		Image: image,
	}
}

// limits has this CPU limit, a memory limit of 1Gi and no requests.
func limits(cpu string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Limits: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse(cpu),
		corev1.ResourceMemory: resource.MustParse("1Gi"),
	}}
}

// requesting has this CPU request, under a limit of 4.
func requesting(cpu string) corev1.ResourceRequirements {
	resources := limits("4")
	resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	return resources
}

func resizePolicy(name corev1.ResourceName, policy corev1.ResourceResizeRestartPolicy) []corev1.ContainerResizePolicy {
	return []corev1.ContainerResizePolicy{{
		ResourceName:  name,
		RestartPolicy: policy,
	}}
}

// templateEdit is a user's change to a template.
type templateEdit func(*corev1.PodTemplateSpec)

func all(edits ...templateEdit) templateEdit {
	return func(template *corev1.PodTemplateSpec) {
		for _, edit := range edits {
			edit(template)
		}
	}
}

func editContainer(name string, edit func(*corev1.Container)) templateEdit {
	return func(template *corev1.PodTemplateSpec) { edit(podstate.Container(&template.Spec, name)) }
}

func setImage(container, image string) templateEdit {
	return editContainer(container, func(c *corev1.Container) { c.Image = image })
}

func setResources(container string, resources corev1.ResourceRequirements) templateEdit {
	return editContainer(container, func(c *corev1.Container) { c.Resources = resources })
}

func setCPURequest(cpu string) templateEdit {
	return setResources("app", requesting(cpu))
}

func setMemoryLimit(memory string) templateEdit {
	return editContainer("app", func(c *corev1.Container) {
		c.Resources.Limits[corev1.ResourceMemory] = resource.MustParse(memory)
	})
}

func setLabel(key, value string) templateEdit {
	return func(template *corev1.PodTemplateSpec) { metav1.SetMetaDataLabel(&template.ObjectMeta, key, value) }
}

func setAnnotation(key, value string) templateEdit {
	return func(template *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, value) }
}

func askForRestart() templateEdit {
	return setAnnotation(v1alpha1.RestartedAtAnnotation, "1")
}
