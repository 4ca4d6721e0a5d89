package inplace

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// These types are stored on pods and shared with OpenKruise: members may be added, never changed.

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

	// RestartOnly says that the pod has had this revision all along.
	RestartOnly bool `json:"restartOnly,omitempty"`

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
	// Stop asks the node's daemon to stop this instance, and Resize awaits the container's and the pod's resources.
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
	PodResources       *corev1.ResourceRequirements           `json:"podResources,omitempty"`
	// Only OpenKruise parks the keys that feed variables apart from the rest.
	ContainerMetadata map[string]metav1.ObjectMeta `json:"containerRefMetadata,omitempty"`
	MetaDataPatch     []byte                       `json:"metaDataPatch,omitempty"`
	GraceSeconds      int32                        `json:"graceSeconds,omitempty"`
	// DrainTimestamp is more precise than the condition's whole seconds.
	DrainTimestamp metav1.MicroTime `json:"drainTimestamp,omitzero"`
	// RestartOn has the parked annotations that are in Target.RestartOn. Whoever finishes the update may not know them.
	RestartOn []string `json:"restartOn,omitempty"`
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

// park stores the change in the record.
func (g *graceRecord) park(change Change) error {
	g.ContainerImages = change.Images
	g.ContainerResources = change.Resources
	if change.HasPodResources() {
		g.PodResources = &change.PodResources
	}
	if len(change.Labels)+len(change.Annotations)+len(change.Finalizers) == 0 {
		return nil
	}

	var patch metadataPatch
	meta := &patch.Metadata
	meta.Labels = change.Labels
	meta.Annotations = change.Annotations
	for _, finalizer := range slices.Sorted(maps.Keys(change.Finalizers)) {
		if change.Finalizers[finalizer] {
			meta.AddFinalizers = append(meta.AddFinalizers, finalizer)
		} else {
			meta.RemoveFinalizers = append(meta.RemoveFinalizers, finalizer)
		}
	}
	var err error
	g.MetaDataPatch, err = json.Marshal(patch)
	return err
}

// parked returns the waiting change. A record that cannot be read, or that holds no change, is not intact.
func (g *graceRecord) parked() (change Change, intact bool) {
	var patch metadataPatch
	if len(g.MetaDataPatch) > 0 {
		if err := json.Unmarshal(g.MetaDataPatch, &patch); err != nil {
			return Change{}, false
		}
	}
	change = Change{
		Images:       g.ContainerImages,
		Resources:    g.ContainerResources,
		PodResources: ptr.Deref(g.PodResources, corev1.ResourceRequirements{}),
		Labels:       patch.Metadata.Labels,
		Annotations:  patch.Metadata.Annotations,
		Finalizers:   map[string]bool{},
	}
	for _, finalizer := range patch.Metadata.AddFinalizers {
		change.Finalizers[finalizer] = true
	}
	for _, finalizer := range patch.Metadata.RemoveFinalizers {
		change.Finalizers[finalizer] = false
	}
	return change.then(settingKeys(g.ContainerMetadata)), !g.empty()
}

func (g *graceRecord) empty() bool {
	entries := len(g.ContainerImages) + len(g.ContainerResources) + len(g.ContainerMetadata) + len(g.MetaDataPatch)
	return entries == 0 && (g.PodResources == nil || !hasValues(*g.PodResources))
}

// laterBatches returns the change that waits for containers of a higher launch priority.
func (s *stateRecord) laterBatches() Change {
	later := Change{
		Images:    s.NextImages,
		Resources: s.NextResources,
	}
	return later.then(settingKeys(s.NextMetadata))
}

func (s *stateRecord) hasLaterBatches() bool {
	return len(s.NextImages)+len(s.NextStops)+len(s.NextMetadata)+len(s.NextResources) > 0
}

func (s *stateRecord) clearLaterBatches() {
	s.NextImages = nil
	s.NextStops = nil
	s.NextMetadata = nil
	s.NextResources = nil
}

// addBatch records that these containers are updated now, and drops the oldest batches to bound the annotation.
func (s *stateRecord) addBatch(containers []string, now time.Time) {
	const mostBatches = 10
	surplus := max(len(s.Batches)+1-mostBatches, 0)
	s.Batches = append(s.Batches[surplus:], batchRecord{
		Timestamp:  metav1.NewTime(now),
		Containers: containers,
	})
}

// appliedAt returns when the latest batch was applied.
func (s *stateRecord) appliedAt() time.Time {
	if len(s.Batches) == 0 {
		return s.UpdateTimestamp.Time
	}
	return s.Batches[len(s.Batches)-1].Timestamp.Time
}

// settingKeys returns the change that sets the labels and annotations which OpenKruise records by container.
func settingKeys(byContainer map[string]metav1.ObjectMeta) Change {
	var change Change
	for _, meta := range byContainer {
		change = change.then(metadataChange(&corev1.PodTemplateSpec{}, &corev1.PodTemplateSpec{ObjectMeta: meta}))
	}
	return change
}
