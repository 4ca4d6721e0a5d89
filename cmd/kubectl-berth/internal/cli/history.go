package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
)

const changeCauseAnnotation = "kubernetes.io/change-cause"

// history is a workload's revisions, and the parts that they play.
type history struct {
	revisions revision.History
	// template is the workload's, in the form that the revisions' templates have.
	template *corev1.PodTemplateSpec
	// current names the revisions that the rollout comes from, and update the one that it goes to.
	current []string
	update  string
	// stable, if not nil, is where undo goes instead of to the revision before.
	stable *revision.Revision
}

func (s *session) historyCommand() *cobra.Command {
	var compared []int64
	run := func(ctx context.Context, w workload, _ []string) error { return s.history(ctx, w, compared) }
	cmd := s.commandOnWorkload("history KIND/NAME", "List the revisions, or compare two", run)
	cmd.Flags().Int64SliceVar(&compared, "diff", nil,
		"Show the changes from one revision to another, as in 2,3, or from one to the present template.")
	_ = cmd.RegisterFlagCompletionFunc("diff", s.completing(s.revisionNumbers))
	return cmd
}

func (s *session) history(ctx context.Context, w workload, compared []int64) error {
	if len(compared) > 2 {
		return errors.New("--diff takes one revision or two")
	}
	h, err := w.history(ctx, s)
	if err != nil {
		return err
	}
	if len(compared) > 0 {
		return s.printDiff(w, h, compared)
	}
	entries := []historyEntry{}
	for _, r := range h.revisions {
		entries = append(entries, h.entryFor(r))
	}
	return s.print(entries, func(out *textWriter) {
		out.linef("REVISION\tNAME\tROLE\tAGE\tIMAGES\tCHANGE-CAUSE")
		for _, entry := range entries {
			roles := strings.Join(entry.Roles, ",")
			age := duration.HumanDuration(time.Since(entry.Created.Time))
			images := strings.Join(entry.Images, ",")
			out.linef("%d\t%s\t%s\t%s\t%s\t%s", entry.Revision, entry.Name, roles, age, images, entry.ChangeCause)
		}
	})
}

// historyDiff is what history --diff prints.
type historyDiff struct {
	Lines []string `json:"lines"`
}

func (s *session) printDiff(w workload, h *history, numbers []int64) error {
	sides := []namedTemplate{{}, h.present()}
	for i, number := range numbers {
		r, err := h.numbered(number)
		if err != nil {
			return fmt.Errorf("%s %w", nameOfWorkload(w), err)
		}
		sides[i] = templateOfRevision(r)
	}
	lines, err := diffTemplates(sides[0], sides[1])
	if err != nil {
		return err
	}
	return s.print(historyDiff{Lines: append([]string{}, lines...)}, func(out *textWriter) {
		for _, line := range lines {
			out.linef("%s", line)
		}
		if len(lines) == 0 {
			out.linef("%s and %s are the same", sides[0].name, sides[1].name)
		}
	})
}

func (h *history) present() namedTemplate { return namedTemplate{"the present template", h.template} }

func templateOfRevision(r *revision.Revision) namedTemplate {
	return namedTemplate{fmt.Sprint("revision ", r.Revision), r.Template}
}

// numbered finds a revision that can be decoded. Its error lacks the subject.
func (h *history) numbered(number int64) (*revision.Revision, error) {
	for _, r := range decodable(h.revisions) {
		if r.Revision == number {
			return r, nil
		}
	}
	return nil, fmt.Errorf("has no revision %d; see kubectl berth history", number)
}

// historyEntry is what history prints for one revision.
type historyEntry struct {
	Revision    int64    `json:"revision"`
	Name        string   `json:"name"`
	Roles       []string `json:"roles,omitempty"`
	Images      []string `json:"images"`
	ChangeCause string   `json:"changeCause,omitempty"`
	// Created is when the revision was made. A return to a template may give its revision a new number, and keep this.
	Created metav1.Time `json:"created"`
}

func (h *history) entryFor(r *revision.Revision) historyEntry {
	entry := historyEntry{
		Revision:    r.Revision,
		Name:        r.Name,
		Created:     r.CreationTimestamp,
		ChangeCause: r.Annotations[changeCauseAnnotation],
	}
	if slices.Contains(h.current, r.Name) {
		entry.Roles = append(entry.Roles, "current")
	}
	if r.Name == h.update {
		entry.Roles = append(entry.Roles, "update")
	}
	if r.Template != nil {
		for _, container := range podstate.LongRunning(&r.Template.Spec) {
			entry.Images = append(entry.Images, container.Image)
		}
	}
	return entry
}

// nameOfRevisionHolding returns "" if no revision holds the template.
func nameOfRevisionHolding(revisions revision.History, template *corev1.PodTemplateSpec) string {
	if r := revisions.Holding(template, ""); r != nil {
		return r.Name
	}
	return ""
}
