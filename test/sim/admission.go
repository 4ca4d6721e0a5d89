package sim

import (
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-project/berth/internal/pod/podstate"
)

const (
	mirror = "mirror.example/app:"
	// banned is the tag that a refusing policy turns away.
	banned = "v3"
	// meshAnnotation asks the injector for a sidecar: "plain" or "native".
	meshAnnotation = "mesh.example/inject"
)

// policies are an effect and the operations that it applies to.
var policies = oneOf(`
	mirror:create refuse:update mirror:both refuse:create mirror:update refuse:both
	double-cpu:create double-cpu:both refuse-resize:update disown:create`)

// admission stands for a cluster's webhooks. Its injector always runs; at most one other policy does.
type admission struct {
	effect             string
	onCreate, onUpdate bool
	// noPolicies says that Berth's own policies are not installed.
	noPolicies bool
}

// setAdmission counts only before the first set. Later, nothing could say what Berth should have known.
func (w *world) setAdmission(policy string) {
	if w.hadSet {
		return
	}
	effect, operations, _ := strings.Cut(policy, ":")
	a := &w.store.admission
	a.effect = effect
	a.onCreate = operations != "update"
	a.onUpdate = operations != "create"
}

var errDenied = errors.New(`admission webhook "policy.example" denied the request`)

func denial(pod *corev1.Pod) error {
	return apierrors.NewForbidden(corev1.Resource("pods"), pod.Name, errDenied)
}

func isDenial(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), errDenied.Error())
}

// admitCreation changes the pod.
func (a *admission) admitCreation(pod *corev1.Pod) error {
	for _, container := range podstate.LongRunning(&pod.Spec) {
		if a.onCreate && !a.admitContainer(&corev1.Container{}, container) {
			return denial(pod)
		}
	}
	a.addGate(pod)
	if a.disowns(pod) {
		pod.Labels["app"] = "taken"
	}
	sidecar := corev1.Container{Name: "mesh", Image: imageNamed("mesh")}
	switch pod.Annotations[meshAnnotation] {
	case "plain":
		pod.Spec.Containers = append(pod.Spec.Containers, sidecar)
	case "native":
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, sidecar)
	}
	return nil
}

// disowns reports whether the policy takes a new pod out of its set's selector.
func (a *admission) disowns(pod *corev1.Pod) bool {
	return a.effect == "disown" && tagOf(pod.Spec.Containers[0].Image) == banned
}

// admitUpdate may change the containers of after that differ from those of before.
func (a *admission) admitUpdate(before, after *corev1.Pod, subresource string) error {
	for _, container := range podstate.LongRunning(&after.Spec) {
		old := podstate.Container(&before.Spec, container.Name)
		resizes := !equality.Semantic.DeepEqual(&old.Resources, &container.Resources)
		if resizes && subresource != "resize" {
			problem := field.Forbidden(field.NewPath("spec"), "pod updates may not change resources")
			return apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, after.Name, field.ErrorList{problem})
		}
		if a.onUpdate && !a.admitContainer(old, container) {
			return denial(after)
		}
	}
	return nil
}

// admitContainer applies the policy to what is new in a container, and reports whether it lets that pass.
func (a *admission) admitContainer(old, container *corev1.Container) bool {
	newImage, cpu := old.Image != container.Image, container.Resources.Requests.Cpu()
	newCPU := !old.Resources.Requests.Cpu().Equal(*cpu)
	switch {
	case a.effect == "refuse" && newImage:
		return tagOf(container.Image) != banned
	case a.effect == "refuse-resize":
		return !newCPU
	case a.effect == "mirror" && newImage:
		container.Image = mirror + tagOf(container.Image)
	case a.effect == "double-cpu" && newCPU:
		cpu.Mul(2)
		container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: *cpu}
	}
	return true
}

// newPod is promise.Cluster.NewPod.
func (a *admission) newPod(template *corev1.PodTemplateSpec) (*corev1.PodSpec, error) {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: *template.Spec.DeepCopy()}
	// Berth's policies ask for an owner of a built-in kind, and leave a CloneSet's pod alone for lack of the label.
	pod.OwnerReferences = dependentOf(&appsv1.ReplicaSet{}, "ReplicaSet", "", nil).OwnerReferences
	if a.disowns(pod) {
		return nil, denial(pod)
	}
	err := a.admitCreation(pod)
	if err != nil {
		return nil, err
	}
	return &pod.Spec, validate(pod)
}

// refusesUpdate is promise.Cluster.RefusesUpdate.
func (a *admission) refusesUpdate(pod *corev1.Pod, spec *corev1.PodSpec) bool {
	if !a.onUpdate {
		return false
	}
	return slices.ContainsFunc(podstate.LongRunning(spec), func(wanted *corev1.Container) bool {
		live, sent := podstate.Container(&pod.Spec, wanted.Name), wanted.DeepCopy()
		return live != nil && (!a.admitContainer(live, sent) || !equality.Semantic.DeepEqual(sent, wanted))
	})
}
