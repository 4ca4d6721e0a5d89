package inplace

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/quantities"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	stateKey = v1alpha1.InPlaceUpdateStateAnnotation
	graceKey = v1alpha1.InPlaceUpdateGraceAnnotation
)

// olderKeys are spellings that are read but never written.
var olderKeys = map[string]string{stateKey: "inplace-update-state", graceKey: "inplace-update-grace"}

// ContainersToStop names the containers whose running instances the node's daemon should
// stop, so that the kubelet starts them anew. An instance is named until the status shows another.
func ContainersToStop(pod *corev1.Pod) (names []string) {
	state := readRecord[stateRecord](pod, stateKey)
	if state == nil || !underWay(pod) {
		return nil
	}
	for _, container := range podstate.LongRunning(&pod.Spec) {
		status := podstate.ContainerStatus(pod, container.Name)
		if state.Baselines[container.Name].awaitsDaemon(container, status) {
			names = append(names, container.Name)
		}
	}
	return names
}

// PlannedRestarts counts the container restarts that in-place updates have asked of the pod.
func PlannedRestarts(pod *corev1.Pod) int32 {
	if state := readRecord[stateRecord](pod, stateKey); state != nil {
		return state.PlannedRestarts
	}
	return 0
}

// AdmittedImages returns the Target.AdmittedImages of the pod's latest update.
func AdmittedImages(pod *corev1.Pod) map[string]string {
	if state := readRecord[stateRecord](pod, stateKey); state != nil {
		return state.AdmittedImages
	}
	return nil
}

// readRecord returns nil if the annotation is missing or malformed.
func readRecord[R stateRecord | graceRecord](pod *corev1.Pod, key string) *R {
	text, found := pod.Annotations[key]
	if !found {
		text, found = pod.Annotations[olderKeys[key]]
	}
	if !found {
		return nil
	}
	if err := quantities.Check([]byte(text)); err != nil {
		return nil
	}
	record := new(R)
	if err := json.Unmarshal([]byte(text), record); err != nil {
		return nil
	}
	return record
}

func writeRecord[R stateRecord | graceRecord](pod *corev1.Pod, key string, record *R) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	removeRecord(pod, key)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, string(text))
	return nil
}

func removeRecord(pod *corev1.Pod, key string) {
	delete(pod.Annotations, key)
	delete(pod.Annotations, olderKeys[key])
}
