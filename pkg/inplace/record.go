package inplace

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/quantities"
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
	UpdateResources bool                `json:"updateResources,omitempty"`
	UpdateEnv       bool                `json:"updateEnvFromMetadata,omitempty"`
	Batches         []batchRecord       `json:"containerBatchesRecord,omitempty"`

	// NextImages, NextStops and NextResources wait until the containers in PreCheck are updated and ready.
	NextImages    map[string]string                      `json:"nextContainerImages,omitempty"`
	NextStops     []string                               `json:"nextContainerStops,omitempty"`
	PreCheck      preCheck                               `json:"preCheckBeforeNext,omitzero"`
	NextResources map[string]corev1.ResourceRequirements `json:"nextContainerResources,omitempty"`
	// Only OpenKruise leaves this for a later batch.
	NextMetadata map[string]metav1.ObjectMeta `json:"nextContainerRefMetadata,omitempty"`

	// These keep Target.From, Target.AdmittedImages and Target.Abandon.
	PreviousRevision string            `json:"previousRevision,omitempty"`
	AdmittedImages   map[string]string `json:"admittedImages,omitempty"`
	Abandoned        bool              `json:"abandoned,omitempty"`

	// ResizeRefusal is the API server's answer to the parked resize.
	ResizeRefusal string `json:"resizeRefusal,omitempty"`
	// PlannedRestarts counts the restarts of all of the pod's updates.
	PlannedRestarts int32 `json:"plannedRestarts,omitempty"`
	// Parked says that a graceRecord belongs beside this one.
	Parked bool `json:"parked,omitempty"`
}

type preCheck struct {
	Containers []string `json:"containersRequiredReady,omitempty"`
}

type batchRecord struct {
	Timestamp  metav1.Time `json:"timestamp"`
	Containers []string    `json:"containers"`
}

// baseline is a container as it was just before its update.
type baseline struct {
	ImageID      string `json:"imageID,omitempty"` // for OpenKruise; Berth does not read it
	ContainerID  string `json:"containerID,omitempty"`
	RestartCount int32  `json:"restartCount,omitempty"`
	// Image is the spec's image that this instance was started with; empty if unknown.
	Image string `json:"image,omitempty"`
	// Conclusive means that the next instance can only have the new image.
	Conclusive bool `json:"conclusive,omitempty"`
	// Stop asks the node's daemon to stop this instance, and Resize awaits the spec's resources.
	Stop   bool `json:"stop,omitempty"`
	Resize bool `json:"resize,omitempty"`
	// ResizeRestarts says that the resize comes with a new instance.
	ResizeRestarts bool `json:"resizeRestarts,omitempty"`
	// Watched is an instance whose status proves nothing, and that has run since WatchedSince.
	Watched      string      `json:"watchedContainerID,omitempty"`
	WatchedSince metav1.Time `json:"watchedSince,omitzero"`
}

// graceRecord is a change that waits for its grace period to end.
type graceRecord struct {
	Revision           string                                 `json:"revision"`
	ContainerImages    map[string]string                      `json:"containerImages,omitempty"`
	ContainerResources map[string]corev1.ResourceRequirements `json:"containerResources,omitempty"`
	// Only OpenKruise parks the keys that feed variables apart from the rest.
	ContainerMetadata map[string]metav1.ObjectMeta `json:"containerRefMetadata,omitempty"`
	MetaDataPatch     []byte                       `json:"metaDataPatch,omitempty"`
	GraceSeconds      int32                        `json:"graceSeconds,omitempty"`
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
	g.ContainerImages, g.ContainerResources = change.Images, change.Resources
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
	change = Change{Images: g.ContainerImages, Resources: g.ContainerResources, Labels: meta.Labels, Annotations: meta.Annotations, Finalizers: map[string]bool{}}
	for _, finalizer := range meta.AddFinalizers {
		change.Finalizers[finalizer] = true
	}
	for _, finalizer := range meta.RemoveFinalizers {
		change.Finalizers[finalizer] = false
	}
	return change.then(settingKeys(g.ContainerMetadata)), len(g.ContainerImages)+len(g.ContainerResources)+len(g.ContainerMetadata)+len(g.MetaDataPatch) > 0
}

// next returns what waits for a later batch.
func (s *stateRecord) next() Change {
	return Change{Images: s.NextImages, Resources: s.NextResources}.then(settingKeys(s.NextMetadata))
}

func settingKeys(byContainer map[string]metav1.ObjectMeta) (change Change) {
	for _, meta := range byContainer {
		change = change.then(metadataChange(&corev1.PodTemplateSpec{}, &corev1.PodTemplateSpec{ObjectMeta: meta}))
	}
	return change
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
	if quantities.Check([]byte(text)) != nil || json.Unmarshal([]byte(text), record) != nil {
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
