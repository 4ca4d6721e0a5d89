package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (s *session) restartCommand() *cobra.Command {
	return s.commandOnWorkload("restart KIND/NAME", "Restart all containers, within the budgets", s.restart)
}

func (s *session) restart(ctx context.Context, w workload, _ []string) error {
	// The patch replaces all the template's metadata, which would be lost if it could not be read.
	template, err := w.template()
	if err != nil {
		return err
	}
	metadata := template.ObjectMeta.DeepCopy()
	metav1.SetMetaDataAnnotation(metadata, v1alpha1.RestartedAtAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	e := newEdit(w, "restarted")
	e.patch.Add(templatePath+"/metadata", metadata)
	return s.apply(ctx, w, e)
}
