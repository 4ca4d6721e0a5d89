package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// revisionsOf returns the revisions of a StatefulSet or DaemonSet, the lowest number first.
func (w *world) revisionsOf(owner object) []*appsv1.ControllerRevision {
	revisions := ownedBy[*appsv1.ControllerRevision](w.store, owner)
	slices.SortFunc(revisions, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	return revisions
}

// ensureRevision returns the template's revision, which has the highest number afterwards.
func (w *world) ensureRevision(
	owner object, kind string, template *corev1.PodTemplateSpec, hashLabel string,
) *appsv1.ControllerRevision {
	members := bytes.TrimPrefix(encoded(template), []byte("{"))
	data := fmt.Appendf(nil, `{"spec":{"template":{"$patch":"replace",%s}}`, members)
	revisions := w.revisionsOf(owner)
	var highest int64
	if len(revisions) > 0 {
		highest = revisions[len(revisions)-1].Revision
	}
	for _, revision := range revisions {
		if !bytes.Equal(revision.Data.Raw, data) {
			continue
		}
		if revision.Revision < highest {
			edit(w.store, revision, func(next *appsv1.ControllerRevision) { next.Revision = highest + 1 })
		}
		return revision
	}

	// The revision of a deleted owner may still have the name.
	for collisions := int32(0); ; collisions++ {
		hash := hashOf(template, collisions)
		revision := &appsv1.ControllerRevision{
			ObjectMeta: dependentOf(owner, kind, owner.GetName()+"-"+hash, template.Labels),
			Data:       runtime.RawExtension{Raw: data},
			Revision:   highest + 1,
		}
		revision.Labels[hashLabel] = hash
		if w.store.create(revision, false) == nil {
			return revision
		}
	}
}

// pruneRevisions deletes the revisions beyond the limit that are not named, here or by a pod's label.
func (w *world) pruneRevisions(owner object, limit int32, named ...string) {
	for _, pod := range ownedBy[*corev1.Pod](w.store, owner) {
		named = append(named, pod.Labels[appsv1.ControllerRevisionHashLabelKey])
	}
	unused := slices.DeleteFunc(w.revisionsOf(owner), func(revision *appsv1.ControllerRevision) bool {
		hash := strings.TrimPrefix(revision.Name, owner.GetName()+"-")
		return slices.Contains(named, revision.Name) || slices.Contains(named, hash)
	})
	for _, revision := range unused[:max(len(unused)-int(limit), 0)] {
		w.store.delete(revision, false)
	}
}

// countOn counts the pods whose revision label has a value.
func countOn(pods []*corev1.Pod, label string) (n int32) {
	for _, pod := range pods {
		if pod.Labels[appsv1.ControllerRevisionHashLabelKey] == label {
			n++
		}
	}
	return n
}

// replaceOne is a step of the strategy RollingUpdate: while all pods are available, it deletes the last old one.
func (w *world) replaceOne(pods []*corev1.Pod, update string, minReadySeconds int32) {
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !w.isAvailable(pod, minReadySeconds) }) {
		return
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(b.Name, a.Name) })
	for _, pod := range pods {
		if pod.Labels[appsv1.ControllerRevisionHashLabelKey] != update {
			w.store.delete(pod, false)
			return
		}
	}
}
