package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (s *session) historyCommand() *cobra.Command {
	return s.commandOnSet("history NAME", "List the revisions", s.history)
}

func (s *session) history(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
	history, err := s.readHistory(ctx, set)
	if err != nil {
		return err
	}
	entries := []historyEntry{}
	for _, r := range history {
		entries = append(entries, newHistoryEntry(r, &set.Status))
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

func newHistoryEntry(r *revision.Revision, status *v1alpha1.CloneSetStatus) historyEntry {
	entry := historyEntry{
		Revision:    r.Revision,
		Name:        r.Name,
		ChangeCause: r.Annotations["kubernetes.io/change-cause"],
	}
	if r.Name == status.CurrentRevision {
		entry.Roles = append(entry.Roles, "current")
	}
	if r.Name == status.UpdateRevision {
		entry.Roles = append(entry.Roles, "update")
	}
	if r.Template != nil {
		for _, container := range podstate.LongRunning(&r.Template.Spec) {
			entry.Images = append(entry.Images, container.Image)
		}
	}
	return entry
}
