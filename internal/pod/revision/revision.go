// Package revision stores pod templates in ControllerRevisions and finds them again by meaning.
package revision

import (
	"encoding/json"
	"errors"
	"hash/fnv"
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
	return &Revision{
		ControllerRevision: object,
		Template:           decodeTemplate(object.Data.Raw),
	}
}

// decodeTemplate returns nil for data that is malformed or has no container.
func decodeTemplate(data []byte) *corev1.PodTemplateSpec {
	if err := quantities.Check(data); err != nil {
		return nil
	}
	var patch struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	if err := utiljson.Unmarshal(data, &patch); err != nil {
		return nil
	}
	template := &patch.Spec.Template
	if len(template.Spec.Containers) == 0 {
		return nil
	}
	return podtemplate.Defaulted(template)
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
	hash := rand.SafeEncodeString(strconv.FormatUint(uint64(digest.Sum32()), 10))
	return apiobject.JoinName(owner, hash)
}

// Hash returns the hash in a revision's name or in a pod's revision label.
func Hash(name string) string {
	return name[strings.LastIndex(name, "-")+1:]
}
