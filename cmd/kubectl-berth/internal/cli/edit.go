package cli

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
)

// edit is a change to a workload, and what to say about it.
type edit struct {
	// patch is nil if there is nothing to change.
	patch *jsonpatch.Patch
	// outcome follows the workload's name, as "paused" does.
	outcome string
	notes   []string
}

// newEdit starts an edit that applies only while the workload's spec is as it was read.
func newEdit(w metav1.Object, outcome string) edit {
	return edit{
		patch:   jsonpatch.For(w).AtGeneration(w.GetGeneration()),
		outcome: outcome,
	}
}

const annotationsPath = "/metadata/annotations"

func (e edit) setAnnotation(w metav1.Object, key, value string) {
	if len(w.GetAnnotations()) > 0 {
		e.patch.Add(jsonpatch.Member(annotationsPath, key), value)
		return
	}
	// Without the test, this would wipe out an annotation that someone has just added.
	e.patch.Test(annotationsPath, nil)
	e.patch.Add(annotationsPath, map[string]string{key: value})
}

func (e edit) removeAnnotation(w metav1.Object, key string) {
	if _, found := w.GetAnnotations()[key]; found {
		e.patch.Remove(jsonpatch.Member(annotationsPath, key))
	}
}

// apply sends the edit's patch, and prints its outcome and notes.
func (s *session) apply(ctx context.Context, w workload, e edit) error {
	if e.patch == nil {
		return s.printEdit(w, e)
	}
	patched, err := jsonpatch.Send(ctx, s.clientFor(w.kind(), w.GetNamespace()), e.patch)
	if err != nil {
		return withCauseFirst(err)
	}
	latest, err := s.handFieldsBack(ctx, w, workloadOf(patched))
	if err != nil {
		e.notes = append(e.notes, fmt.Sprintf("warning: %s still owns what it changed, so the next server-side "+
			"apply may need --force-conflicts: %v", fieldManager, err))
	}
	return s.printEdit(latest, e)
}

// rehearse prints the edit's outcome and notes, and stores nothing. Only the API server can show the edited object.
func (s *session) rehearse(ctx context.Context, w workload, e edit, askServer bool) error {
	e.outcome += " (dry run)"
	if !askServer && s.output != formatText {
		return errors.New("--output needs --dry-run=server")
	}
	if e.patch == nil || !askServer {
		return s.printEdit(w, e)
	}
	patched, err := jsonpatch.DryRun(ctx, s.clientFor(w.kind(), w.GetNamespace()), e.patch)
	if err != nil {
		return withCauseFirst(err)
	}
	return s.printEdit(workloadOf(patched), e)
}

func (s *session) printEdit(w workload, e edit) error {
	k := w.kind()
	printed := w.DeepCopyObject().(apiobject.Object)
	printed.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	printed.SetManagedFields(nil)

	describeNotes := func(out *textWriter) {
		for _, note := range e.notes {
			out.linef("%s", note)
		}
	}
	err := s.print(printed, func(out *textWriter) {
		out.linef("%s.%s/%s %s", k.singular(), k.Group, w.GetName(), e.outcome)
		describeNotes(out)
	})
	if err != nil || s.output == formatText {
		return err
	}
	// JSON and YAML have no place for the notes.
	return printText(s.ErrOut, describeNotes)
}
