package revision

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// History is one owner's revisions, oldest first.
type History []*Revision

// NewHistory sorts the revisions.
func NewHistory(revisions ...*Revision) History {
	return slices.SortedFunc(slices.Values(revisions), func(a, b *Revision) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Name, b.Name))
	})
}

// DecodeHistory reads ControllerRevisions, which may be in any order.
func DecodeHistory(objects []*appsv1.ControllerRevision) History {
	var revisions []*Revision
	for _, object := range objects {
		revisions = append(revisions, Decode(object))
	}
	return NewHistory(revisions...)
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

// EndsWith reports whether r has a higher number than all others. An adopted revision can have the same.
func (h History) EndsWith(r *Revision) bool {
	isAsNew := func(other *Revision) bool { return other.Name != r.Name && other.Revision >= r.Revision }
	return !slices.ContainsFunc(h, isAsNew)
}

// With returns the history with r added or replaced.
func (h History) With(r *Revision) History {
	others := slices.DeleteFunc(slices.Clone(h), func(old *Revision) bool { return old.Name == r.Name })
	return NewHistory(append(others, r)...)
}
