package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// partition is the field of a CloneSet or StatefulSet that holds pods back. The zero value is none.
type partition struct{ path, value string }

func (p partition) exists() bool { return p != partition{} }

// decideOnPartition edits the spec, which is where a partition lives. without is the error if there is none.
func (s *session) decideOnPartition(ctx context.Context, w workload, d decision, without error) error {
	if !w.partition().exists() {
		return fmt.Errorf("%s %w", nameOfWorkload(w), without)
	}
	if d.action == berthv1alpha1.Retry || d.step != 0 {
		return fmt.Errorf("%s has a partition, which has no steps", nameOfWorkload(w))
	}
	h, err := w.history(ctx, s)
	if err != nil {
		return err
	}
	stable, err := h.stableBehindPartition(d)
	if err != nil {
		return fmt.Errorf("%s %w", nameOfWorkload(w), err)
	}
	e := newEdit(w, "promoted: lifted the partition of "+w.partition().value+", for revision "+h.update)
	e.patch.Add(w.partition().path, 0)
	if d.action == berthv1alpha1.Abort {
		e, err = w.rollBack(ctx, s, stable)
	}
	if err != nil {
		return err
	}
	return s.apply(ctx, w, e)
}

// stableBehindPartition returns the revision that the partition keeps pods on. Its error lacks the subject.
func (h *history) stableBehindPartition(d decision) (*revision.Revision, error) {
	if update := h.revisions.Named(h.update); update == nil || !update.Holds(h.template) {
		return nil, errors.New("has a template that its controller has not seen yet")
	}
	if h.stable == nil {
		return nil, errors.New("is in no rollout: its partition holds no pod back")
	}
	return h.stable, d.checkRevision(h.update)
}
