package podedit

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

const gate corev1.PodConditionType = "example.com/gate"

// servingPod has something in every field that an Edit can change or require.
func servingPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            "web",
			UID:             "uid",
			ResourceVersion: "1",
			Generation:      1,
			Labels:          map[string]string{"app": "web", "example.com/version": "1"},
			Annotations:     map[string]string{"note": "1"},
			Finalizers:      []string{"example.com/first"},
			ManagedFields:   []metav1.ManagedFieldsEntry{{Operation: metav1.ManagedFieldsOperationUpdate}},
		},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{container("sidecar")},
			Containers:     []corev1.Container{container("app"), container("logs")},
		},
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{
				trueCondition(corev1.PodReady), trueCondition(gate), trueCondition(corev1.ContainersReady),
			},
			InitContainerStatuses: []corev1.ContainerStatus{started("sidecar")},
			ContainerStatuses:     []corev1.ContainerStatus{started("app"), started("logs")},
		},
	}
}

func container(name string) corev1.Container {
	return corev1.Container{
		Name:  name,
		Image: name + ":1",
	}
}

func trueCondition(conditionType corev1.PodConditionType) corev1.PodCondition {
	return corev1.PodCondition{
		Type:    conditionType,
		Status:  corev1.ConditionTrue,
		Message: "all is well",
	}
}

func started(name string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name:        name,
		ContainerID: name + "-first",
	}
}

// change is what the editor, or someone else, does to a pod.
type change func(*corev1.Pod)

// on returns a changed copy of the pod. A nil change changes nothing.
func (c change) on(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	if c != nil {
		c(pod)
	}
	return pod
}

func all(changes ...change) change {
	return func(pod *corev1.Pod) {
		for _, c := range changes {
			c(pod)
		}
	}
}

func setLabel(key, value string) change {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

func removeLabel(key string) change {
	return func(pod *corev1.Pod) { delete(pod.Labels, key) }
}

func setAnnotation(key, value string) change {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func removeAnnotations(pod *corev1.Pod) { pod.Annotations = nil }

func addFinalizer(finalizer string) change {
	return func(pod *corev1.Pod) { pod.Finalizers = append(pod.Finalizers, finalizer) }
}

func removeFinalizers(pod *corev1.Pod) { pod.Finalizers = nil }

func clearManagedFields(pod *corev1.Pod) { pod.ManagedFields = []metav1.ManagedFieldsEntry{{}} }

// addManager puts the new manager first, which is where the API server sorts one that applies.
func addManager(operation metav1.ManagedFieldsOperationType) change {
	return func(pod *corev1.Pod) {
		pod.ManagedFields = append([]metav1.ManagedFieldsEntry{{Operation: operation}}, pod.ManagedFields...)
	}
}

func setImage(container, image string) change {
	return func(pod *corev1.Pod) { podstate.Container(&pod.Spec, container).Image = image }
}

func setCPU(container, request string) change {
	return func(pod *corev1.Pod) {
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(request)}
		podstate.Container(&pod.Spec, container).Resources.Requests = requests
	}
}

func setGeneration(generation int64) change {
	return func(pod *corev1.Pod) { pod.Generation = generation }
}

func setFalse(conditionType corev1.PodConditionType) change {
	return func(pod *corev1.Pod) { podstate.Condition(pod, conditionType).Status = corev1.ConditionFalse }
}

func reword(conditionType corev1.PodConditionType) change {
	return func(pod *corev1.Pod) { podstate.Condition(pod, conditionType).Message = "other words" }
}

func addCondition(conditionType corev1.PodConditionType) change {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, trueCondition(conditionType))
	}
}

func swapConditions(pod *corev1.Pod) {
	conditions := pod.Status.Conditions
	conditions[0], conditions[1] = conditions[1], conditions[0]
}

func removeConditions(pod *corev1.Pod) { pod.Status.Conditions = nil }

func setInstance(container, containerID string) change {
	return func(pod *corev1.Pod) { podstate.ContainerStatus(pod, container).ContainerID = containerID }
}

func setPodIP(pod *corev1.Pod) { pod.Status.PodIP = "192.0.2.1" }

func replacePod(pod *corev1.Pod) { pod.UID = "successor" }

// setState changes the state of the container app.
func setState(state corev1.ContainerState) change {
	return func(pod *corev1.Pod) { podstate.ContainerStatus(pod, "app").State = state }
}
