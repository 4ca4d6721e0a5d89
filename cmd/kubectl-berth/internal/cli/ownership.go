package cli

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// fieldManager is the plugin's name in managedFields.
const fieldManager = "kubectl-berth"

// handBack returns the set's managedFields with the plugin's fields given to those who apply the set, or nil if
// there is nothing to give. The entries in before are from before the plugin's write.
//
// The API server makes the plugin the owner of all that it changes. Helm 4, which applies on the server, would then
// get a conflict for each such field that its chart changes, and could not remove those that its chart lacks.
// So a field returns to the appliers that had it, and a new one goes to the applier of the whole set.
func handBack(before []metav1.ManagedFieldsEntry, set *v1alpha1.CloneSet) ([]metav1.ManagedFieldsEntry, error) {
	appliers, err := readAppliers(before)
	if err != nil {
		return nil, err
	}
	ourIndex := slices.IndexFunc(set.ManagedFields, isPluginEntry)
	if len(appliers) == 0 || ourIndex < 0 {
		return nil, nil
	}
	ours, err := fieldsOf(set.ManagedFields[ourIndex])
	if err != nil {
		return nil, err
	}

	unclaimed := ours
	for _, a := range appliers {
		unclaimed = unclaimed.Difference(a.fields)
	}
	kept := unclaimed
	mainIndex := slices.IndexFunc(appliers, applier.appliesWholeSet)
	if mainIndex >= 0 {
		kept = unclaimed.Intersection(outlastingUpgrades(set))
	}
	if kept.Equals(ours) {
		return nil, nil
	}

	entries := slices.Clone(set.ManagedFields)
	entries[ourIndex], err = withFields(entries[ourIndex], kept)
	if err != nil {
		return nil, err
	}
	for i, a := range appliers {
		given := ours.Intersection(a.fields)
		if i == mainIndex {
			given = given.Union(unclaimed.Difference(kept))
		}
		entries, err = give(entries, a.entry, given)
		if err != nil {
			return nil, err
		}
	}
	// The API server drops an entry that has no fields left.
	return entries, nil
}

// outlastingUpgrades are the fields that an applier would remove if it owned them, and so resume or restart the set.
func outlastingUpgrades(set *v1alpha1.CloneSet) *fieldpath.Set {
	fields := fieldpath.NewSet(
		fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations"),
		fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations", v1alpha1.RestartedAtAnnotation),
	)
	if set.Spec.UpdateStrategy.Paused {
		fields.Insert(fieldpath.MakePathOrDie("spec", "updateStrategy", "paused"))
	}
	return fields
}

type applier struct {
	entry  metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

// appliesWholeSet tells Helm or Flux from a tool that applies only the replicas or a sidecar, and that would delete
// any other field of its own with its next write. Only a whole manifest has the selector.
func (a applier) appliesWholeSet() bool {
	return a.fields.Has(fieldpath.MakePathOrDie("spec", "selector"))
}

func readAppliers(entries []metav1.ManagedFieldsEntry) ([]applier, error) {
	var appliers []applier
	for _, entry := range entries {
		if entry.Operation != metav1.ManagedFieldsOperationApply || entry.Subresource != "" {
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		appliers = append(appliers, applier{entry, fields})
	}
	return appliers, nil
}

func isPluginEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationUpdate
}

// give adds fields to an applier's entry. That is gone if the plugin's write took all it had.
func give(
	entries []metav1.ManagedFieldsEntry, to metav1.ManagedFieldsEntry, fields *fieldpath.Set,
) ([]metav1.ManagedFieldsEntry, error) {
	i := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == to.Manager && entry.Operation == to.Operation && entry.Subresource == to.Subresource
	})
	if i < 0 {
		entry, err := withFields(to, fields)
		return append(entries, entry), err
	}
	owned, err := fieldsOf(entries[i])
	if err != nil {
		return nil, err
	}
	entries[i], err = withFields(entries[i], owned.Union(fields))
	return entries, err
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	err := fields.FromJSON(entry.FieldsV1.GetRawReader())
	if err != nil {
		return nil, fmt.Errorf("reading the managedFields of %s: %w", entry.Manager, err)
	}
	return fields, nil
}

func withFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) (metav1.ManagedFieldsEntry, error) {
	data, err := fields.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	return entry, err
}
