package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const templatePath = "/spec/template"

// templated is the part of a workload that is the same for all built-in kinds.
type templated interface {
	// template fails if the template cannot be decoded.
	template() (*corev1.PodTemplateSpec, error)
}

var _ templated = builtIn{}

// workload is an object of any kind, as it was read. The commands know no kind: all that differs is here.
type workload interface {
	apiobject.Object
	kind() *kind
	templated

	pause() (edit, error)
	resume() edit
	// whyUpdatesWait says what keeps every update from starting, such as a pause, or "".
	whyUpdatesWait() string
	// pauseFields are those that keep the workload paused.
	pauseFields() []fieldpath.Path

	partition() partition
	checkRestart(options restartOptions) error
	history(ctx context.Context, s *session) (*history, error)
	rollBack(ctx context.Context, s *session, to *revision.Revision) (edit, error)

	// observe loads what status needs. A later version of the workload can use the same observation.
	observe(ctx context.Context, o *observer) (*observation, error)
	status(observed *observation) (*statusReport, error)

	// validate says why the controller would refuse a spec that the API server accepts.
	validate() error
	// podsToForecast counts the pods that it wants or those that it has, whichever are more.
	podsToForecast() int
	// plan forecasts the rollout of a spec that need not be stored yet.
	plan(ctx context.Context, o *observer, input forecastInput) (*planReport, error)
}

// workloadOf takes an object that the kind's client has returned.
func workloadOf(object apiobject.Object) workload {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return newDeployment(object)
	case *appsv1.StatefulSet:
		return newStatefulSet(object)
	case *appsv1.DaemonSet:
		return newDaemonSet(object)
	default:
		return cloneSet{object.(*v1alpha1.CloneSet)}
	}
}

// nameOfWorkload is the workload's name on the command line.
func nameOfWorkload(w workload) string { return w.kind().argument(w.GetName()) }

// workloadAction is what a command does with a workload. The args are those that follow its name.
type workloadAction func(ctx context.Context, w workload, args []string) error

// commandOnWorkload makes a command whose first argument names a workload.
func (s *session) commandOnWorkload(use, short string, run workloadAction) *cobra.Command {
	return &cobra.Command{
		Use:               use,
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.completeWorkload,
		RunE: s.connected(func(ctx context.Context, args []string) error {
			w, err := s.readWorkload(ctx, args[0])
			if err != nil {
				return err
			}
			return run(ctx, w, args[1:])
		}),
	}
}

func (s *session) readWorkload(ctx context.Context, arg string) (workload, error) {
	k, name, err := parseArgument(arg)
	if err != nil {
		return nil, err
	}
	object, err := s.clientFor(k, s.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && arg == name {
		return nil, fmt.Errorf("%w; a bare name is a CloneSet, so write the kind of any other, as in %s",
			err, deploymentKind.argument(name))
	}
	if err != nil {
		return nil, err
	}
	return workloadOf(object), nil
}
