// Package revision stores pod templates in ControllerRevisions and finds them again by meaning.
package revision

import (
	"cmp"
	"encoding/json"
	"errors"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/quantities"
	"github.com/berth-project/berth/internal/pod/podtemplate"
)

// HashLabel holds the hash that ends a revision's name.
const HashLabel = "controller.kubernetes.io/hash"

// Revision is a decoded ControllerRevision.
type Revision struct {
	*appsv1.ControllerRevision
	// Template is defaulted. It is nil if the data cannot be decoded.
	Template *corev1.PodTemplateSpec
}

// Decode reads a ControllerRevision.
func Decode(object *appsv1.ControllerRevision) *Revision {
	var data struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	r := &Revision{ControllerRevision: object}
	if quantities.Check(object.Data.Raw) == nil && utiljson.Unmarshal(object.Data.Raw, &data) == nil && len(data.Spec.Template.Spec.Containers) > 0 {
		r.Template = podtemplate.Defaulted(&data.Spec.Template)
	}
	return r
}

// Holds reports whether the revision means the same as a defaulted template.
func (r *Revision) Holds(template *corev1.PodTemplateSpec) bool {
	return r.Template != nil && equality.Semantic.DeepEqual(r.Template, template)
}

// Encode returns a defaulted template as revision data, byte for byte as OpenKruise 1.9
// writes it: a strategic merge patch with sorted keys and null creation timestamps.
func Encode(template *corev1.PodTemplateSpec) ([]byte, error) {
	text, err := json.Marshal(template)
	if err != nil {
		return nil, err
	}
	// Only a generic tree gives sorted keys and takes members that the type lacks.
	var tree map[string]any
	if err := utiljson.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	metadata, ok := tree["metadata"].(map[string]any)
	if !ok {
		return nil, errors.New("the template has no metadata")
	}
	metadata["creationTimestamp"] = nil
	tree["$patch"] = "replace"
	return json.Marshal(map[string]map[string]any{"spec": {"template": tree}})
}

// Name returns the name of a new revision. It fits a label.
func Name(owner string, data []byte, collisionCount int32) string {
	digest := fnv.New32()
	digest.Write(data)
	digest.Write([]byte(strconv.Itoa(int(collisionCount))))
	return apiobject.JoinName(owner, rand.SafeEncodeString(strconv.FormatUint(uint64(digest.Sum32()), 10)))
}

// Hash returns the hash in a revision's name or in a pod's revision label.
func Hash(name string) string {
	return name[strings.LastIndex(name, "-")+1:]
}

// History is one owner's revisions, oldest first.
type History []*Revision

// NewHistory sorts the revisions.
func NewHistory(revisions ...*Revision) History {
	return slices.SortedFunc(slices.Values(revisions), func(a, b *Revision) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Name, b.Name))
	})
}

// Named returns the revision that a name or a pod's label refers to, or nil.
func (h History) Named(name string) *Revision {
	hash := Hash(name)
	for _, r := range h {
		if Hash(r.Name) == hash {
			return r
		}
	}
	return nil
}

// Holding returns the revision of a defaulted template, or nil. Of several, it takes the
// preferred one, else the newest.
func (h History) Holding(template *corev1.PodTemplateSpec, preferred string) *Revision {
	if r := h.Named(preferred); r != nil && r.Holds(template) {
		return r
	}
	for _, r := range slices.Backward(h) {
		if r.Holds(template) {
			return r
		}
	}
	return nil
}

// NextNumber is the number that makes a revision the newest.
func (h History) NextNumber() int64 {
	if len(h) == 0 {
		return 1
	}
	return h[len(h)-1].Revision + 1
}

// With returns the history with r added or replaced.
func (h History) With(r *Revision) History {
	others := slices.DeleteFunc(slices.Clone(h), func(old *Revision) bool { return old.Name == r.Name })
	return NewHistory(append(others, r)...)
}
