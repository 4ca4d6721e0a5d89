package pulltask

import (
	"iter"
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Entries yields every entry of the spec, by name. The NodeImage may be nil.
func Entries(nodeImage *v1alpha1.NodeImage) iter.Seq2[imageref.Key, *v1alpha1.ImageTagSpec] {
	return func(yield func(imageref.Key, *v1alpha1.ImageTagSpec) bool) {
		if nodeImage == nil {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(nodeImage.Spec.Images)) {
			tags := nodeImage.Spec.Images[name].Tags
			for i := range tags {
				if !yield(imageref.Key{Name: name, Tag: tags[i].Tag}, &tags[i]) {
					return
				}
			}
		}
	}
}

// Finished reports whether there is an answer and it is final.
func Finished(status *v1alpha1.ImageTagStatus) bool {
	return status != nil && stateOf(status.Phase) != Running
}

// SpecOf returns the entry for an image, or nil.
func SpecOf(nodeImage *v1alpha1.NodeImage, key imageref.Key) *v1alpha1.ImageTagSpec {
	if nodeImage == nil {
		return nil
	}
	tags := nodeImage.Spec.Images[key.Name].Tags
	for i := range tags {
		if tags[i].Tag == key.Tag {
			return &tags[i]
		}
	}
	return nil
}

// StatusOf returns the status entry for an image, of any version, or nil.
func StatusOf(nodeImage *v1alpha1.NodeImage, key imageref.Key) *v1alpha1.ImageTagStatus {
	tags := nodeImage.Status.ImageStatuses[key.Name].Tags
	for i := range tags {
		if tags[i].Tag == key.Tag {
			return &tags[i]
		}
	}
	return nil
}

// Answer returns the status entry that has the spec entry's version, or nil.
func Answer(nodeImage *v1alpha1.NodeImage, name string, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
	status := StatusOf(nodeImage, imageref.Key{Name: name, Tag: tag.Tag})
	if status == nil || status.Version != tag.Version {
		return nil
	}
	return status
}

// PolicyOf returns an entry's policy, which an object stored under another schema may lack.
func PolicyOf(tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagPullPolicy {
	if tag.PullPolicy == nil {
		return &v1alpha1.ImageTagPullPolicy{}
	}
	return tag.PullPolicy
}
