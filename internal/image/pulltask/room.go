package pulltask

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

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

	// The bytes of an entry with its answer, and of an owner with its claim, less their names and messages.
	entryBytes = 520
	ownerBytes = 340
)

// Demand is what a job's request would add to a NodeImage.
type Demand struct {
	job   corev1.ObjectReference
	image imageref.Key
	terms int
}

// Demand measures the request. It is the same for each of a job's nodes.
func (r *Request) Demand() Demand {
	return Demand{job: r.Job, image: r.Image, terms: termsSize(r.Secrets, r.SandboxConfig)}
}

// charge is the size of one entry's terms, and the namespace that answers for it.
type charge struct {
	namespace string
	terms     int
}

// Room tells whether a NodeImage can take more requests.
type Room struct {
	nodeImage   *v1alpha1.NodeImage
	tags, bytes int
	byEntry     map[imageref.Key]charge
	byNamespace map[string]int
}

// RoomIn measures a NodeImage.
func RoomIn(nodeImage *v1alpha1.NodeImage) *Room {
	r := &Room{nodeImage: nodeImage, byEntry: map[imageref.Key]charge{}, byNamespace: map[string]int{}}
	for name, image := range nodeImage.Spec.Images {
		r.tags += len(image.Tags)
		r.bytes += termsSize(SharedSecrets(image), image.SandboxConfig)
		for i := range image.Tags {
			tag := &image.Tags[i]
			key := imageref.Key{Name: name, Tag: tag.Tag}
			terms := termsSize(tag.PullSecrets, tag.SandboxConfig)
			// The name lists the tag's Secrets too.
			r.bytes += entrySize(key) + terms + termsSize(tag.PullSecrets, nil)
			for _, owner := range tag.OwnerReferences {
				r.bytes += ownerSize(owner)
			}
			if terms > 0 {
				r.charge(key, charge{NamespaceOf(tag), terms})
			}
		}
	}
	return r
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

	terms := d.terms
	if replaced := r.byEntry[d.image]; replaced.namespace == d.job.Namespace {
		terms -= replaced.terms
	}
	if terms > 0 && stored(r.byNamespace[d.job.Namespace]+terms) > mostTermsPerNamespace {
		return fmt.Sprintf("the sandbox configs and pull secrets of namespace %s are at their limit of %d KiB in its NodeImage",
			d.job.Namespace, mostTermsPerNamespace>>10)
	}
	if growth := r.growth(d); growth > 0 && r.bytes+growth > mostBytes {
		return fmt.Sprintf("its NodeImage is at the limit of %d KiB", mostBytes>>10)
	}
	return ""
}

// Take counts a demand that is about to be entered.
func (r *Room) Take(d Demand) {
	r.bytes += r.growth(d)
	if SpecOf(r.nodeImage, d.image) == nil {
		r.tags++
	}
	// A job that waits for another's pull leaves that one's terms in place, so only larger terms are counted.
	if d.terms > r.byEntry[d.image].terms {
		r.charge(d.image, charge{d.job.Namespace, d.terms})
	}
}

func (r *Room) charge(key imageref.Key, next charge) {
	replaced := r.byEntry[key]
	r.byNamespace[replaced.namespace] -= replaced.terms
	r.byNamespace[next.namespace] += next.terms
	r.byEntry[key] = next
}

// growth is the most that the demand adds to the NodeImage.
func (r *Room) growth(d Demand) int {
	growth := stored(max(d.terms-r.byEntry[d.image].terms, 0))
	tag := SpecOf(r.nodeImage, d.image)
	if tag == nil {
		return growth + entrySize(d.image) + ownerSize(d.job)
	}
	if !slices.ContainsFunc(tag.OwnerReferences, func(ref corev1.ObjectReference) bool { return ref.UID == d.job.UID }) {
		return growth + ownerSize(d.job)
	}
	return growth
}

// stored doubles the size of terms, which are kept under the tag and again under the image's name.
func stored(terms int) int { return 2 * terms }

// entrySize counts the name in the spec, the status and the image ID, and the tag in the first two.
func entrySize(key imageref.Key) int { return entryBytes + 3*len(key.Name) + 2*len(key.Tag) }

func ownerSize(ref corev1.ObjectReference) int {
	return ownerBytes + len(ref.Namespace) + len(ref.Name)
}

func termsSize(secrets []v1alpha1.ReferenceObject, sandbox *v1alpha1.SandboxConfig) (size int) {
	if len(secrets) > 0 {
		size += encodedSize(secrets)
	}
	if sandbox != nil {
		size += encodedSize(sandbox)
	}
	return size
}

func encodedSize(value any) int {
	encoded, _ := json.Marshal(value) // plain data always encodes
	return len(encoded)
}

// ShortenMessages cuts each message to an equal share of mostMessageBytes.
func ShortenMessages(results []*v1alpha1.PullResult) {
	withMessage := slices.DeleteFunc(slices.Clone(results), func(r *v1alpha1.PullResult) bool { return r.Message == "" })
	for _, result := range withMessage {
		for result.Message != "" && encodedSize(result.Message) > mostMessageBytes/len(withMessage) {
			result.Message = strings.ToValidUTF8(result.Message[:len(result.Message)*3/4], "")
		}
	}
}
