package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// fieldManager is the plugin's name in managedFields.
const fieldManager = "kubectl-berth"

// handFieldsBack gives the fields that a patch took to those who apply the workload. That needs a write of its own: in
// the write that changes a field, the API server gives it to the writer. It returns the workload as it last saw it,
// also if it fails.
func (s *session) handFieldsBack(ctx context.Context, before, patched workload) (latest workload, err error) {
	client := s.clientFor(before.kind(), before.GetNamespace())
	// The patch has just woken the controller, whose status writes cause conflicts.
	backoff := wait.Backoff{
		Steps:    30,
		Duration: 10 * time.Millisecond,
		Factor:   1.1,
		Jitter:   1,
	}
	latest = patched
	err = retry.RetryOnConflict(backoff, func() error {
		entries, err := withFieldsHandedBack(before.GetManagedFields(), latest)
		if err != nil || entries == nil {
			return err
		}
		patch := jsonpatch.For(before).AtVersion(latest.GetResourceVersion())
		patch.Replace("/metadata/managedFields", entries)
		_, patchErr := jsonpatch.Send(ctx, client, patch)
		if read, err := client.Get(ctx, before.GetName(), metav1.GetOptions{}); err == nil {
			latest = workloadOf(read)
		}
		return patchErr
	})
	return latest, err
}

// withFieldsHandedBack returns the workload's managedFields with the plugin's fields given to those who apply it, or
// nil if there is nothing to give. The entries in before are from before the plugin's write.
//
// The API server makes the plugin the owner of all that it changes. Helm 4, which applies on the server, would then
// get a conflict for each such field that its chart changes, and could not remove those that its chart lacks.
// So a field returns to the appliers that had it, and a new one goes to the applier of the whole workload.
func withFieldsHandedBack(before []metav1.ManagedFieldsEntry, w workload) ([]metav1.ManagedFieldsEntry, error) {
	appliers, err := readAppliers(before)
	if err != nil {
		return nil, err
	}
	entries := slices.Clone(w.GetManagedFields())
	ourIndex := slices.IndexFunc(entries, isPluginEntry)
	if len(appliers) == 0 || ourIndex < 0 {
		return nil, nil
	}
	ours, err := fieldsOf(entries[ourIndex])
	if err != nil {
		return nil, err
	}
	kept, shares := divideFields(ours, appliers, outlastingUpgrades(w))
	if kept.Equals(ours) {
		return nil, nil
	}

	// If the plugin keeps no field, the API server drops its entry.
	entries[ourIndex], err = withFields(entries[ourIndex], kept)
	if err != nil {
		return nil, err
	}
	for i, receiver := range appliers {
		entries, err = giveFields(entries, receiver.entry, shares[i])
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// divideFields splits the plugin's fields into those that it keeps, and a share for each applier.
//
// Say that the plugin owns the image, the partition and paused, and that Helm had the image. The image returns to
// Helm. The partition is new, and goes to Helm as the applier of the whole workload. Paused is new too, but is to
// outlast upgrades, so the plugin keeps it.
func divideFields(
	ours *fieldpath.Set, appliers []applier, outlasting *fieldpath.Set,
) (kept *fieldpath.Set, shares []*fieldpath.Set) {
	newFields := ours
	for _, previous := range appliers {
		shares = append(shares, ours.Intersection(previous.fields))
		newFields = newFields.Difference(previous.fields)
	}
	whole := slices.IndexFunc(appliers, applier.appliesAll)
	if whole < 0 {
		return newFields, shares
	}
	kept = newFields.Intersection(outlasting)
	shares[whole] = shares[whole].Union(newFields.Difference(kept))
	return kept, shares
}

// outlastingUpgrades are the fields that an applier would remove if it owned them, and so resume or restart a rollout.
func outlastingUpgrades(w workload) *fieldpath.Set {
	fields := fieldpath.NewSet(
		fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations"),
		fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations", v1alpha1.RestartedAtAnnotation),
	)
	for _, path := range w.pauseFields() {
		fields.Insert(path)
	}
	return fields
}

// applier is a manager that applies the workload on the server, with the fields that it had before the plugin's write.
type applier struct {
	entry  metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

// appliesAll tells Helm or Flux from a tool that applies only the replicas or a sidecar, and that would delete
// any other field of its own with its next write. Only a whole manifest has the selector.
func (a applier) appliesAll() bool {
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
		appliers = append(appliers, applier{
			entry:  entry,
			fields: fields,
		})
	}
	return appliers, nil
}

func isPluginEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationUpdate
}

// giveFields adds fields to an applier's entry. It restores the entry if the plugin's write took all that it had.
func giveFields(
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
	if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
		return nil, fmt.Errorf("reading the managedFields of %s: %w", entry.Manager, err)
	}
	return fields, nil
}

func withFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) (metav1.ManagedFieldsEntry, error) {
	data, err := fields.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	return entry, err
}
