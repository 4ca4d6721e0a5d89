package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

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
	return s.commandOnWorkload("history KIND/NAME", "List the revisions", s.history)
}

func (s *session) history(ctx context.Context, w workload, _ []string) error {
	h, err := w.history(ctx, s)
	if err != nil {
		return err
	}
	entries := []historyEntry{}
	for _, r := range h.revisions {
		entries = append(entries, h.entryFor(r))
	}
	return s.print(entries, func(out *textWriter) {
		out.linef("REVISION\tNAME\tROLE\tIMAGES\tCHANGE-CAUSE")
		for _, entry := range entries {
			roles := strings.Join(entry.Roles, ",")
			images := strings.Join(entry.Images, ",")
			out.linef("%d\t%s\t%s\t%s\t%s", entry.Revision, entry.Name, roles, images, entry.ChangeCause)
		}
	})
}

// historyEntry is what history prints for one revision.
type historyEntry struct {
	Revision    int64    `json:"revision"`
	Name        string   `json:"name"`
	Roles       []string `json:"roles,omitempty"`
	Images      []string `json:"images"`
	ChangeCause string   `json:"changeCause,omitempty"`
}

func (h *history) entryFor(r *revision.Revision) historyEntry {
	entry := historyEntry{
		Revision:    r.Revision,
		Name:        r.Name,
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
