package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// restartOptions are the flags of restart.
type restartOptions struct {
	containers, pods []string
	recreate         bool
}

func (s *session) restartCommand() *cobra.Command {
	var options restartOptions
	run := func(ctx context.Context, w workload, _ []string) error { return s.restart(ctx, w, options) }
	cmd := s.commandOnWorkload("restart KIND/NAME", "Restart containers, within the budgets", run)
	flags := cmd.Flags()
	flags.StringSliceVarP(&options.containers, "container", "c", nil, "Restart only these containers.")
	flags.StringSliceVar(&options.pods, "pod", nil, "Restart only these pods. The workload is not edited.")
	flags.BoolVar(&options.recreate, "recreate", false, "Replace the pods, so that their init containers run again.")
	_ = cmd.RegisterFlagCompletionFunc("container", s.completing(s.containerNames))
	_ = cmd.RegisterFlagCompletionFunc("pod", s.completing(s.podNames))
	return cmd
}

func (s *session) restart(ctx context.Context, w workload, options restartOptions) error {
	// The patch replaces all the template's metadata, which would be lost if it could not be read.
	template, err := w.template()
	if err != nil {
		return err
	}
	if err := options.validate(w, &template.Spec); err != nil {
		return err
	}
	if len(options.pods) > 0 {
		return s.restartPods(ctx, w, options)
	}

	metadata := template.ObjectMeta.DeepCopy()
	now := time.Now().UTC().Format(time.RFC3339Nano)
	for _, key := range options.templateKeys() {
		metav1.SetMetaDataAnnotation(metadata, key, now)
	}
	e := newEdit(w, "restarted")
	e.patch.Add(templatePath+"/metadata", metadata)
	if cause := w.whyUpdatesWait(); cause != "" {
		e.outcome = "is marked for a restart, which waits: " + cause
	} else if p := w.partition(); p.exists() {
		e.notes = append(e.notes, "the pods within the partition of "+p.value+" wait until it is lowered")
	}
	return s.apply(ctx, w, e)
}

func (o restartOptions) validate(w workload, spec *corev1.PodSpec) error {
	if o.recreate && len(o.containers) > 0 {
		return errors.New("--recreate replaces whole pods, so it takes no --container")
	}
	for _, name := range o.containers {
		hasName := func(c *corev1.Container) bool { return c.Name == name }
		if slices.ContainsFunc(podstate.LongRunning(spec), hasName) {
			continue
		}
		if podstate.Container(spec, name) != nil {
			return fmt.Errorf("the init container %s runs only in a new pod; use --recreate", name)
		}
		return fmt.Errorf("%s has no container %q", nameOfWorkload(w), name)
	}
	return w.checkRestart(o)
}

// templateKeys are the annotations that ask for this restart of all pods.
func (o restartOptions) templateKeys() (keys []string) {
	if o.recreate {
		return []string{berthv1alpha1.RecreatedAtAnnotation}
	}
	if len(o.containers) == 0 {
		return []string{v1alpha1.RestartedAtAnnotation}
	}
	for _, name := range o.containers {
		keys = append(keys, name+berthv1alpha1.RestartContainerSuffix)
	}
	return keys
}

// checkRestart refuses what the strategy would never carry out.
func (c cloneSet) checkRestart(o restartOptions) error {
	strategy := c.Spec.UpdateStrategy.Type
	switch {
	case o.recreate && strategy == v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType:
		return errors.New("updateStrategy.type is InPlaceOnly, so Berth replaces no pod")
	case len(o.containers) > 0 && strategy == v1alpha1.RecreateCloneSetUpdateStrategyType:
		return errors.New("updateStrategy.type is ReCreate, so no container restarts on its own")
	case len(o.pods) > 0 && strategy == v1alpha1.OnDeleteCloneSetUpdateStrategyType:
		return errors.New("updateStrategy.type is OnDelete, so Berth restarts no pod")
	default:
		return nil
	}
}

// checkRestart refuses what only Berth could carry out, if the workload has not opted in.
func (b builtIn) checkRestart(o restartOptions) error {
	if len(o.containers)+len(o.pods) > 0 && !b.optsIn() {
		return b.notOptedInError()
	}
	return nil
}

// restartPods leaves a request on each pod, once it has found them all.
func (s *session) restartPods(ctx context.Context, w workload, options restartOptions) error {
	pods, err := s.ownPods(ctx, w, options.pods)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if err := s.requestRestart(ctx, pod, options); err != nil {
			return fmt.Errorf("asking for a restart of pod %s: %w", pod.Name, err)
		}
	}
	outcome := fmt.Sprintf("restarts %d of its pods, within the budgets", len(pods))
	if cause := w.whyUpdatesWait(); cause != "" {
		outcome = fmt.Sprintf("has %d of its pods marked for a restart, which waits: %s", len(pods), cause)
	}
	return s.printEdit(w, edit{outcome: outcome})
}

func (s *session) ownPods(ctx context.Context, w workload, names []string) (pods []*corev1.Pod, err error) {
	report, observed, err := s.readStatus(ctx, w)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		item, _, _ := observed.pods.GetByKey(w.GetNamespace() + "/" + name)
		if !slices.ContainsFunc(report.Pods, func(pod preview.PodReport) bool { return pod.Name == name }) {
			return nil, fmt.Errorf("%s has no running pod %q", nameOfWorkload(w), name)
		}
		pods = append(pods, item.(*corev1.Pod))
	}
	return pods, nil
}

// requestRestart adds to a request that Berth has yet to begin.
func (s *session) requestRestart(ctx context.Context, pod *corev1.Pod, options restartOptions) error {
	request := podstate.RestartRequest{UID: pod.UID, Containers: options.containers, Recreate: options.recreate}
	if earlier := podstate.RestartRequestOf(pod); earlier != nil {
		request = request.With(*earlier)
	}
	value, err := json.Marshal(request)
	if err != nil {
		return err
	}
	var patch metav1.PartialObjectMetadata
	patch.UID = pod.UID
	patch.Annotations = map[string]string{berthv1alpha1.RestartRequestAnnotation: string(value)}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = s.kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, data, metav1.PatchOptions{})
	return err
}
