package pulltask

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// All namespaces share a node's NodeImage, and etcd stores at most 1.5 MiB. The limits leave room for its
// metadata beside mostBytes and two lots of messages: those of the status and those of the claims.
const (
	mostImageNames = 256
	mostTags       = 1024

	mostBytes        = 1024 << 10
	mostMessageBytes = 128 << 10
	// mostTermsPerNamespace bounds the sandbox configs and secret references that one namespace has in a NodeImage.
	mostTermsPerNamespace = 256 << 10
)

// Demand is what a job's request would add to a NodeImage.
type Demand struct {
	job        corev1.ObjectReference
	image      imageref.Key
	termsBytes int
}

// Demand measures the request. It is the same for each of a job's nodes.
func (r *Request) Demand() Demand {
	return Demand{
		job:        r.Job,
		image:      r.Image,
		termsBytes: termsSize(r.Secrets, r.SandboxConfig),
	}
}

// usage is the size of one entry's terms, and the namespace whose limit they count against.
type usage struct {
	namespace  string
	termsBytes int
}

// Room tells whether a NodeImage can take more requests.
type Room struct {
	nodeImage *v1alpha1.NodeImage
	tags      int
	bytes     int
	byEntry   map[imageref.Key]usage
	// byNamespace sums the bytes in byEntry.
	byNamespace map[string]int
}

// RoomIn measures a NodeImage.
func RoomIn(nodeImage *v1alpha1.NodeImage) *Room {
	r := &Room{
		nodeImage:   nodeImage,
		byEntry:     map[imageref.Key]usage{},
		byNamespace: map[string]int{},
	}
	for name, image := range nodeImage.Spec.Images {
		r.bytes += termsSize(SharedSecrets(image), image.SandboxConfig)
		for i := range image.Tags {
			r.countEntry(name, &image.Tags[i])
		}
	}
	return r
}

func (r *Room) countEntry(name string, tag *v1alpha1.ImageTagSpec) {
	key := imageref.Key{Name: name, Tag: tag.Tag}
	termsBytes := termsSize(tag.PullSecrets, tag.SandboxConfig)
	r.tags++
	r.bytes += entrySize(key) + termsBytes
	r.bytes += termsSize(tag.PullSecrets, nil) // the name lists the tag's Secrets too
	for _, owner := range tag.OwnerReferences {
		r.bytes += ownerSize(owner)
	}
	if termsBytes > 0 {
		r.setUsage(key, usage{namespace: NamespaceOf(tag), termsBytes: termsBytes})
	}
}

// Refusal says why there is no room for the demand, or "".
func (r *Room) Refusal(d Demand) string {
	_, knownName := r.nodeImage.Spec.Images[d.image.Name]
	if !knownName && len(r.nodeImage.Spec.Images) >= mostImageNames {
		return fmt.Sprintf("its NodeImage is at the limit of %d images", mostImageNames)
	}
	if r.tags >= mostTags && SpecOf(r.nodeImage, d.image) == nil {
		return fmt.Sprintf("its NodeImage is at the limit of %d tags", mostTags)
	}
	if r.exceedsNamespaceLimit(d) {
		return fmt.Sprintf(
			"the sandbox configs and pull secrets of namespace %s are at their limit of %d KiB in its NodeImage",
			d.job.Namespace, mostTermsPerNamespace>>10)
	}
	if growth := r.growth(d); growth > 0 && r.bytes+growth > mostBytes {
		return fmt.Sprintf("its NodeImage is at the limit of %d KiB", mostBytes>>10)
	}
	return ""
}

// exceedsNamespaceLimit counts only what the demand adds. If terms of 30 KiB replace 20 KiB of the same
// namespace, that is 10 KiB. If they replace another namespace's, it is all 30.
func (r *Room) exceedsNamespaceLimit(d Demand) bool {
	added := d.termsBytes
	if replaced := r.byEntry[d.image]; replaced.namespace == d.job.Namespace {
		added -= replaced.termsBytes
	}
	return added > 0 && storedSize(r.byNamespace[d.job.Namespace]+added) > mostTermsPerNamespace
}

// Take counts a demand that is about to be entered.
func (r *Room) Take(d Demand) {
	r.bytes += r.growth(d)
	if SpecOf(r.nodeImage, d.image) == nil {
		r.tags++
	}
	// A job that waits for another's pull leaves that one's terms in place, so only larger terms are counted.
	if d.termsBytes > r.byEntry[d.image].termsBytes {
		r.setUsage(d.image, usage{namespace: d.job.Namespace, termsBytes: d.termsBytes})
	}
}

func (r *Room) setUsage(key imageref.Key, next usage) {
	replaced := r.byEntry[key]
	r.byNamespace[replaced.namespace] -= replaced.termsBytes
	r.byNamespace[next.namespace] += next.termsBytes
	r.byEntry[key] = next
}

// growth is the most that the demand adds to the NodeImage.
func (r *Room) growth(d Demand) int {
	largerTerms := storedSize(max(d.termsBytes-r.byEntry[d.image].termsBytes, 0))
	tag := SpecOf(r.nodeImage, d.image)
	switch {
	case tag == nil:
		return largerTerms + entrySize(d.image) + ownerSize(d.job)
	case !OwnedBy(tag, d.job.UID):
		return largerTerms + ownerSize(d.job)
	default:
		return largerTerms
	}
}
