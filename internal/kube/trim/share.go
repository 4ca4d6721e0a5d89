package trim

import (
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// mostExamples bounds the memory that images which no node lists any more can hold.
const mostExamples = 4096

// Sharer has cached objects point to one copy of what they have in common. A workload's pods differ in little, and a
// standing job gives every NodeImage nearly the same entry. Nothing is lost, and nobody changes a cached object.
// The zero value is ready to use.
type Sharer struct {
	mu       sync.Mutex
	examples map[exampleKey]*example
	strings  map[string]string
}

type exampleKey struct{ name, tag string }

// example is the entry that was last seen for an image.
type example struct {
	name   string
	spec   v1alpha1.ImageTagSpec
	status v1alpha1.ImageTagStatus
}

// Object is the package's Object, and shares.
func (s *Sharer) Object(object any) (any, error) {
	switch object := object.(type) {
	case *corev1.Pod:
		s.sharePod(object)
	case *v1alpha1.NodeImage:
		s.shareNodeImage(object)
	}
	return Object(object)
}

func (s *Sharer) shareNodeImage(nodeImage *v1alpha1.NodeImage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	nodeImage.Spec.Images = withSharedKeys(nodeImage.Spec.Images, s.shareSpec)
	nodeImage.Status.ImageStatuses = withSharedKeys(nodeImage.Status.ImageStatuses, s.shareStatus)
}

// withSharedKeys builds a map of just the right size. The function returns the name to use.
func withSharedKeys[V v1alpha1.ImageSpec | v1alpha1.ImageStatus](
	images map[string]V, share func(name string, image V) string,
) map[string]V {
	if len(images) == 0 {
		return images
	}
	shared := make(map[string]V, len(images))
	for name, image := range images {
		shared[share(name, image)] = image
	}
	return shared
}

func (s *Sharer) exampleFor(name, tag string) *example {
	if s.examples == nil || len(s.examples) > mostExamples {
		s.examples = map[exampleKey]*example{}
	}
	key := exampleKey{name, tag}
	if s.examples[key] == nil {
		s.examples[key] = &example{name: name}
	}
	return s.examples[key]
}

func (s *Sharer) shareSpec(name string, image v1alpha1.ImageSpec) string {
	for i := range image.Tags {
		tag := &image.Tags[i]
		e := s.exampleFor(name, tag.Tag)
		share(&tag.Tag, e.spec.Tag)
		share(&tag.CreatedAt, e.spec.CreatedAt)
		share(&tag.PullPolicy, e.spec.PullPolicy)
		share(&tag.OwnerReferences, e.spec.OwnerReferences)
		share(&tag.ImagePullPolicy, e.spec.ImagePullPolicy)
		share(&tag.PullSecrets, e.spec.PullSecrets)
		share(&tag.SandboxConfig, e.spec.SandboxConfig)
		for j := range min(len(tag.Claims), len(tag.OwnerReferences)) {
			share(&tag.Claims[j].UID, tag.OwnerReferences[j].UID)
		}
		share(&tag.Claims, e.spec.Claims)
		e.spec, name = *tag, e.name
	}
	return name
}

func (s *Sharer) shareStatus(name string, image v1alpha1.ImageStatus) string {
	for i := range image.Tags {
		tag := &image.Tags[i]
		e := s.exampleFor(name, tag.Tag)
		share(&tag.Tag, e.status.Tag)
		share(&tag.Phase, e.status.Phase)
		share(&tag.ImageID, e.status.ImageID)
		share(&tag.Digest, e.status.Digest)
		share(&tag.StartTime, e.status.StartTime)
		share(&tag.CompletionTime, tag.StartTime)
		share(&tag.CompletionTime, e.status.CompletionTime)
		e.status, name = *tag, e.name
	}
	return name
}

// share replaces a value by a known one that is equal, so that its own memory can be freed.
func share[T any](value *T, known T) {
	if reflect.DeepEqual(*value, known) {
		*value = known
	}
}
