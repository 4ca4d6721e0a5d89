package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (s *session) restartCommand() *cobra.Command {
	return s.commandOnSet("restart NAME", "Restart all containers, within the budgets", s.restart)
}

func (s *session) restart(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
	// The patch replaces all the template's metadata, which would be lost if it could not be read.
	if set.Spec.DecodeError != "" {
		return errors.New("the template cannot be decoded: " + set.Spec.DecodeError)
	}
	metadata := set.Spec.Template.ObjectMeta.DeepCopy()
	metav1.SetMetaDataAnnotation(metadata, v1alpha1.RestartedAtAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	patch := patchFor(set)
	patch.Add("/spec/template/metadata", metadata)
	return s.edit(ctx, set, patch, "restarted")
}
