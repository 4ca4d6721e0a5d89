package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// edit applies a patch if the spec is still as it was read, and says what was done.
func (s *session) edit(
	ctx context.Context, set *v1alpha1.CloneSet, done string, change func(*jsonpatch.Patch), notes ...string,
) error {
	patch := jsonpatch.For(set).AtGeneration(set.Generation)
	change(patch)
	patched, err := jsonpatch.Send(ctx, s.berth.AppsV1alpha1().CloneSets(set.Namespace), patch)
	if err != nil {
		return err
	}
	handBackErr := s.handFieldsBack(ctx, set, patched)
	if handBackErr != nil {
		notes = append(notes, fmt.Sprintf("warning: %s still owns what it changed, so the next server-side apply "+
			"may need --force-conflicts: %v", fieldManager, handBackErr))
	}

	patched.APIVersion, patched.Kind, patched.ManagedFields = v1alpha1.SchemeGroupVersion.String(), "CloneSet", nil
	printNotes := func(line func(string, ...any)) {
		for _, note := range notes {
			line("%s", note)
		}
	}
	err = s.print(patched, func(line func(string, ...any)) {
		line("cloneset.%s/%s %s", v1alpha1.GroupName, set.Name, done)
		printNotes(line)
	})
	if err != nil || s.output == "" {
		return err
	}
	return printText(s.ErrOut, printNotes)
}

// handFieldsBack needs a write of its own: in the write that changes a field, the API server takes it for the writer.
// It leaves in patched the set as it last saw it.
func (s *session) handFieldsBack(ctx context.Context, before, patched *v1alpha1.CloneSet) error {
	client := s.berth.AppsV1alpha1().CloneSets(before.Namespace)
	// The edit has just woken the controller, whose status writes cause conflicts.
	backoff := wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Factor: 1.1, Jitter: 1}
	return retry.RetryOnConflict(backoff, func() error {
		entries, err := handBack(before.ManagedFields, patched)
		if err != nil || entries == nil {
			return err
		}
		patch := jsonpatch.For(before).AtVersion(patched.ResourceVersion).Replace("/metadata/managedFields", entries)
		_, patchErr := jsonpatch.Send(ctx, client, patch)
		latest, err := client.Get(ctx, before.Name, metav1.GetOptions{})
		if err == nil {
			*patched = *latest
		}
		return patchErr
	})
}

func (s *session) pauseCommand(pause bool) *cobra.Command {
	verb, short := "resume", "Let updates start again"
	if pause {
		verb, short = "pause", "Start no more updates"
	}
	return s.onSet(verb+" NAME", short, func(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
		return s.edit(ctx, set, verb+"d", func(p *jsonpatch.Patch) {
			const path = "/spec/updateStrategy/paused"
			p.Add(path, pause)
			// A field that is absent has no owner. The Add lets the Remove succeed on a set that was not paused.
			if !pause {
				p.Remove(path)
			}
		})
	})
}

func (s *session) restartCommand() *cobra.Command {
	return s.onSet("restart NAME", "Restart all containers, within the budgets", func(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
		if set.Spec.DecodeError != "" {
			return errors.New("the template cannot be decoded: " + set.Spec.DecodeError)
		}
		meta := &set.Spec.Template.ObjectMeta
		metav1.SetMetaDataAnnotation(meta, v1alpha1.RestartedAtAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
		return s.edit(ctx, set, "restarted", func(p *jsonpatch.Patch) { p.Add("/spec/template/metadata", meta) })
	})
}

func (s *session) setImageCommand() *cobra.Command {
	cmd := s.onSet("image NAME CONTAINER=IMAGE...", "Change images; the container * means all", func(ctx context.Context, set *v1alpha1.CloneSet, pairs []string) error {
		images, err := imagesByPath(&set.Spec.Template.Spec, pairs)
		if err != nil {
			return err
		}
		return s.edit(ctx, set, "image updated", func(p *jsonpatch.Patch) {
			for path, image := range images {
				p.Add(path, image)
			}
		})
	})
	cmd.Args = cobra.MinimumNArgs(2)
	return cmd
}

func imagesByPath(spec *corev1.PodSpec, pairs []string) (map[string]string, error) {
	images := map[string]string{}
	for _, pair := range pairs {
		name, image, found := strings.Cut(pair, "=")
		if !found {
			return nil, fmt.Errorf("%q is not CONTAINER=IMAGE", pair)
		} else if _, err := imageref.Parse(image); err != nil {
			return nil, err
		} else if name != "*" && podstate.Container(spec, name) == nil {
			return nil, fmt.Errorf("the template has no container %q", name)
		}
		for list, containers := range map[string][]corev1.Container{"containers": spec.Containers, "initContainers": spec.InitContainers} {
			for i := range containers {
				if name == "*" || containers[i].Name == name {
					images[fmt.Sprintf("/spec/template/spec/%s/%d/image", list, i)] = image
				}
			}
		}
	}
	return images, nil
}

type historyEntry struct {
	Revision    int64    `json:"revision"`
	Name        string   `json:"name"`
	Roles       []string `json:"roles,omitempty"`
	Images      []string `json:"images"`
	ChangeCause string   `json:"changeCause,omitempty"`
}

func newHistoryEntry(r *revision.Revision, status *v1alpha1.CloneSetStatus) historyEntry {
	entry := historyEntry{Revision: r.Revision, Name: r.Name, ChangeCause: r.Annotations["kubernetes.io/change-cause"]}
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

func (s *session) historyCommand() *cobra.Command {
	return s.onSet("history NAME", "List the revisions", func(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
		history, err := s.history(ctx, set)
		if err != nil {
			return err
		}
		entries := []historyEntry{}
		for _, r := range history {
			entries = append(entries, newHistoryEntry(r, &set.Status))
		}
		return s.print(entries, func(line func(string, ...any)) {
			line("REVISION\tNAME\tROLE\tIMAGES\tCHANGE-CAUSE")
			for _, e := range entries {
				line("%d\t%s\t%s\t%s\t%s", e.Revision, e.Name, strings.Join(e.Roles, ","), strings.Join(e.Images, ","), e.ChangeCause)
			}
		})
	})
}
