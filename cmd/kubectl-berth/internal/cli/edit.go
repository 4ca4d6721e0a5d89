package cli

import (
	"context"
	"fmt"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// patchFor starts a patch that applies only while the set's spec is as it was read.
func patchFor(set *v1alpha1.CloneSet) *jsonpatch.Patch {
	return jsonpatch.For(set).AtGeneration(set.Generation)
}

// edit sends a patch, and prints its outcome, such as "paused", and the notes.
func (s *session) edit(
	ctx context.Context, set *v1alpha1.CloneSet, patch *jsonpatch.Patch, outcome string, notes ...string,
) error {
	patched, err := jsonpatch.Send(ctx, s.berth.AppsV1alpha1().CloneSets(set.Namespace), patch)
	if err != nil {
		return err
	}
	latest, err := s.handFieldsBack(ctx, set, patched)
	if err != nil {
		notes = append(notes, fmt.Sprintf("warning: %s still owns what it changed, so the next server-side apply "+
			"may need --force-conflicts: %v", fieldManager, err))
	}
	return s.printEdit(latest, outcome, notes)
}

func (s *session) printEdit(set *v1alpha1.CloneSet, outcome string, notes []string) error {
	printed := *set
	printed.APIVersion = v1alpha1.SchemeGroupVersion.String()
	printed.Kind = string(apiobject.CloneSet)
	printed.ManagedFields = nil

	describeNotes := func(out *textWriter) {
		for _, note := range notes {
			out.linef("%s", note)
		}
	}
	err := s.print(&printed, func(out *textWriter) {
		out.linef("cloneset.%s/%s %s", v1alpha1.GroupName, set.Name, outcome)
		describeNotes(out)
	})
	if err != nil || s.output == formatText {
		return err
	}
	// JSON and YAML have no place for the notes.
	return printText(s.ErrOut, describeNotes)
}
