package inplace

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// These types are stored on pods and shared with OpenKruise: members may be added, never changed.

const (
	stateKey = v1alpha1.InPlaceUpdateStateAnnotation
	graceKey = v1alpha1.InPlaceUpdateGraceAnnotation
)

// olderKeys are spellings that are read but never written.
var olderKeys = map[string]string{stateKey: "inplace-update-state", graceKey: "inplace-update-grace"}

// stateRecord describes the pod's latest update. It stays after completion.
type stateRecord struct {
	Revision        string              `json:"revision"`
	UpdateTimestamp metav1.Time         `json:"updateTimestamp"`
	Baselines       map[string]baseline `json:"lastContainerStatuses"` // empty until images are applied
	UpdateImages    bool                `json:"updateImages,omitempty"`
	Batches         []batchRecord       `json:"containerBatchesRecord,omitempty"`
	// Parked says that a graceRecord belongs beside this one.
	Parked bool `json:"parked,omitempty"`
}

type batchRecord struct {
	Timestamp  metav1.Time `json:"timestamp"`
	Containers []string    `json:"containers"`
}

// baseline is a container as it was just before its image changed.
type baseline struct {
	ImageID      string `json:"imageID,omitempty"` // for OpenKruise; Berth does not read it
	ContainerID  string `json:"containerID,omitempty"`
	RestartCount int32  `json:"restartCount,omitempty"`
	// Image is the spec's image that this instance was started with; empty if unknown.
	Image string `json:"image,omitempty"`
	// Conclusive means that the next instance can only have the new image.
	Conclusive bool `json:"conclusive,omitempty"`
	// Watched is an instance whose status proves nothing, and that has run since WatchedSince.
	Watched      string      `json:"watchedContainerID,omitempty"`
	WatchedSince metav1.Time `json:"watchedSince,omitzero"`
}

// graceRecord is a change that waits for its grace period to end.
type graceRecord struct {
	Revision        string            `json:"revision"`
	ContainerImages map[string]string `json:"containerImages,omitempty"`
	MetaDataPatch   []byte            `json:"metaDataPatch,omitempty"`
	GraceSeconds    int32             `json:"graceSeconds,omitempty"`
	// DrainTimestamp is more precise than the condition's whole seconds.
	DrainTimestamp metav1.MicroTime `json:"drainTimestamp,omitzero"`
}

// metadataPatch is the strategic merge patch in a graceRecord.
type metadataPatch struct {
	Metadata struct {
		Labels           map[string]*string `json:"labels,omitempty"`
		Annotations      map[string]*string `json:"annotations,omitempty"`
		AddFinalizers    []string           `json:"finalizers,omitempty"`
		RemoveFinalizers []string           `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
	} `json:"metadata"`
}

func (g *graceRecord) park(change Change) (err error) {
	g.ContainerImages = change.Images
	if len(change.Labels)+len(change.Annotations)+len(change.Finalizers) == 0 {
		return nil
	}
	var patch metadataPatch
	meta := &patch.Metadata
	meta.Labels, meta.Annotations = change.Labels, change.Annotations
	for _, finalizer := range slices.Sorted(maps.Keys(change.Finalizers)) {
		if change.Finalizers[finalizer] {
			meta.AddFinalizers = append(meta.AddFinalizers, finalizer)
		} else {
			meta.RemoveFinalizers = append(meta.RemoveFinalizers, finalizer)
		}
	}
	g.MetaDataPatch, err = json.Marshal(patch)
	return err
}

// parked returns the waiting change, unless the record is damaged.
func (g *graceRecord) parked() (change Change, intact bool) {
	var patch metadataPatch
	if len(g.MetaDataPatch) > 0 && json.Unmarshal(g.MetaDataPatch, &patch) != nil {
		return Change{}, false
	}
	meta := patch.Metadata
	change = Change{Images: g.ContainerImages, Labels: meta.Labels, Annotations: meta.Annotations, Finalizers: map[string]bool{}}
	for _, finalizer := range meta.AddFinalizers {
		change.Finalizers[finalizer] = true
	}
	for _, finalizer := range meta.RemoveFinalizers {
		change.Finalizers[finalizer] = false
	}
	return change, len(g.ContainerImages)+len(g.MetaDataPatch) > 0
}

// readRecord returns nil if the annotation is missing or malformed.
func readRecord[R stateRecord | graceRecord](pod *corev1.Pod, key string) *R {
	text, found := pod.Annotations[key]
	if !found {
		if text, found = pod.Annotations[olderKeys[key]]; !found {
			return nil
		}
	}
	record := new(R)
	if json.Unmarshal([]byte(text), record) != nil {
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
