package trim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// mostStrings bounds the memory that strings which no pod has any more can hold.
const mostStrings = 16384

// sharePod has a pod point to one copy of each string that pods have in common. That also makes a plan quicker,
// which compares the same few strings of all pods.
func (s *Sharer) sharePod(pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shareString(&pod.Namespace)
	pod.Labels = s.withSharedEntries(pod.Labels, func(key string) bool { return key != v1alpha1.InstanceIDLabel })
	pod.Annotations = s.withSharedEntries(pod.Annotations, func(string) bool { return false })
	for i := range pod.OwnerReferences {
		s.shareOwner(&pod.OwnerReferences[i])
	}
	s.shareString(&pod.Spec.NodeName)
	s.shareString(&pod.Spec.ServiceAccountName)
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			s.shareContainer(&containers[i])
		}
	}
	for i := range pod.Spec.ReadinessGates {
		s.shareString((*string)(&pod.Spec.ReadinessGates[i].ConditionType))
	}

	// Decoding has left room for eight conditions, where there are five to seven.
	pod.Status.Conditions = slices.Clone(pod.Status.Conditions)
	for i := range pod.Status.Conditions {
		condition := &pod.Status.Conditions[i]
		s.shareString((*string)(&condition.Type))
		s.shareString((*string)(&condition.Status))
	}
	s.shareString((*string)(&pod.Status.Phase))
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		s.shareString(&status.Name)
		s.shareString(&status.Image)
		s.shareString(&status.ImageID)
	}
}

func (s *Sharer) shareContainer(container *corev1.Container) {
	s.shareString(&container.Name)
	s.shareString(&container.Image)
	s.shareString((*string)(&container.ImagePullPolicy))
	for i := range container.Env {
		s.shareString(&container.Env[i].Name)
		s.shareString(&container.Env[i].Value)
	}
}

func (s *Sharer) shareOwner(owner *metav1.OwnerReference) {
	s.shareString(&owner.APIVersion)
	s.shareString(&owner.Kind)
	s.shareString(&owner.Name)
	s.shareString((*string)(&owner.UID))
}

// withSharedEntries shares all keys, and the values that are likely to be the same on many pods.
func (s *Sharer) withSharedEntries(entries map[string]string, isCommon func(key string) bool) map[string]string {
	if len(entries) == 0 {
		return entries
	}
	shared := make(map[string]string, len(entries))
	for key, value := range entries {
		s.shareString(&key)
		if isCommon(key) {
			s.shareString(&value)
		}
		shared[key] = value
	}
	return shared
}

func (s *Sharer) shareString(text *string) {
	const longest = 256
	if known, found := s.strings[*text]; found {
		*text = known
		return
	}
	if s.strings == nil || len(s.strings) >= mostStrings {
		s.strings = map[string]string{}
	}
	if len(*text) <= longest {
		s.strings[*text] = *text
	}
}
