package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

type planReport struct {
	Namespace string          `json:"namespace"`
	Name      string          `json:"name"`
	Changes   []plannedChange `json:"changes"`
	Waves     []preview.Wave  `json:"waves"`
	// Held says why old pods are left as they are.
	Held string `json:"held,omitempty"`
	// Unchecked says why admission's answers are not part of the plan.
	Unchecked string `json:"unchecked,omitempty"`
	// Truncated says that there are more waves.
	Truncated bool `json:"truncated,omitempty"`
}

// plannedChange is the old pods that share a route.
type plannedChange struct {
	preview.Route
	Pods []string `json:"pods"`
}

func (s *session) planCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "plan -f FILE", Short: "Say what applying a file would do to its CloneSets' pods", Args: cobra.NoArgs,
		RunE: s.connected(func(ctx context.Context, _ []string) error {
			reports, err := s.planFile(ctx, path)
			if err != nil && path == "-" {
				return fmt.Errorf("standard input: %w", err)
			} else if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			return s.print(reports, func(line func(string, ...any)) {
				for i := range reports {
					reports[i].describe(line)
				}
			})
		}),
	}
	cmd.Flags().StringVarP(&path, "filename", "f", "", "The file, or - for standard input.")
	_ = cmd.MarkFlagRequired("filename")
	return cmd
}

func (s *session) planFile(ctx context.Context, path string) (reports []planReport, err error) {
	input := s.In
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		defer file.Close()
		input = file
	}
	documents, err := readCloneSets(input)
	if err != nil {
		return nil, err
	}
	var total forecastLoad
	for _, d := range documents {
		report, err := s.planDocument(ctx, d, &total)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.place, err)
		}
		reports = append(reports, report)
	}
	return reports, nil
}

// asApplied has the API server validate and default the set as kubectl apply would leave it, in a dry run.
func (s *session) asApplied(ctx context.Context, d document) (*v1alpha1.CloneSet, error) {
	if s.namespaceGiven && d.namespace != "" && d.namespace != s.namespace {
		return nil, fmt.Errorf("its namespace %s is not the --namespace %s", d.namespace, s.namespace)
	}
	namespace, dryRun := cmp.Or(d.namespace, s.namespace), []string{metav1.DryRunAll}
	sets := s.berth.AppsV1alpha1().CloneSets(namespace)
	live, err := sets.Get(ctx, d.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		var created v1alpha1.CloneSet
		return &created, s.berth.AppsV1alpha1().RESTClient().Post().Namespace(namespace).Resource("clonesets").
			Param("dryRun", metav1.DryRunAll).Param("fieldValidation", metav1.FieldValidationStrict).Body([]byte(d.raw)).Do(ctx).Into(&created)
	} else if err != nil {
		return nil, err
	}
	current, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	// What was last applied has the namespace and the annotations, even if the file had neither.
	var lastApplied struct {
		Metadata struct {
			Labels      map[string]string `json:"labels,omitempty"`
			Annotations map[string]string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec json.RawMessage `json:"spec,omitempty"`
	}
	_ = json.Unmarshal([]byte(live.Annotations[corev1.LastAppliedConfigAnnotation]), &lastApplied) // none removes nothing
	original, err := json.Marshal(lastApplied)
	if err != nil {
		return nil, err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(original, d.raw, current)
	if err != nil {
		return nil, err
	}
	return sets.Patch(ctx, d.name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
}

func (s *session) planDocument(ctx context.Context, d document, total *forecastLoad) (planReport, error) {
	set, err := s.asApplied(ctx, d)
	if err != nil {
		return planReport{}, err
	}
	if problem := preview.Validate(&set.Spec); problem != "" {
		return planReport{}, errors.New(problem)
	}
	waveLimit, err := total.add(&set.Spec, int(set.Status.Replicas))
	if err != nil {
		return planReport{}, err
	}
	observed, err := s.observe(ctx, set)
	if err != nil {
		return planReport{}, err
	}
	snapshot := observed.snapshot(set)
	template := podtemplate.Defaulted(&set.Spec.Template)
	if snapshot.Update = snapshot.History.Holding(template, set.Status.UpdateRevision); snapshot.Update == nil {
		object := &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: set.Name + "-planned"}, Revision: snapshot.History.NextNumber()}
		snapshot.Update = &revision.Revision{ControllerRevision: object, Template: template}
		snapshot.History = snapshot.History.With(snapshot.Update)
	}

	snapshot, unchecked := s.askAdmission(ctx, snapshot)
	if snapshot.Refusal != "" {
		return planReport{}, errors.New(snapshot.Refusal)
	}

	now := time.Now()
	waves := preview.Forecast(snapshot, now, waveLimit+1)
	report := planReport{
		Namespace: set.Namespace, Name: set.Name, Held: heldBy(&set.Spec.UpdateStrategy), Unchecked: unchecked,
		Waves: waves[:min(len(waves), waveLimit)], Truncated: len(waves) > waveLimit,
	}
	for _, pod := range preview.Report(snapshot, now) {
		if pod.Next == nil {
			continue
		}
		i := slices.IndexFunc(report.Changes, func(c plannedChange) bool { return reflect.DeepEqual(&c.Route, pod.Next) })
		if i < 0 {
			i, report.Changes = len(report.Changes), append(report.Changes, plannedChange{Route: *pod.Next})
		}
		report.Changes[i].Pods = append(report.Changes[i].Pods, pod.Name)
	}
	return report, nil
}

// askAdmission makes the controller's dry runs of pods. If they settle nothing, it says why and leaves the snapshot.
func (s *session) askAdmission(
	ctx context.Context, snapshot preview.Snapshot,
) (informed preview.Snapshot, unchecked string) {
	var answers preview.Admission
	answers.Follow(snapshot.Update)
	answers.Ask(ctx, s.kube.CoreV1(), snapshot, clock.RealClock{})
	informed = answers.Inform(snapshot, time.Now())
	switch {
	case lacksObject.MatchString(informed.Refusal):
		return snapshot, informed.Refusal
	case informed.Refusal == "" && answers.Unanswered() != "":
		return snapshot, answers.Unanswered()
	default:
		return informed, ""
	}
}

// lacksObject matches the refusals that may pass once the rest of the file is applied.
// Admission gives them all the same status as a policy's.
var lacksObject = regexp.MustCompile(`(?i)(serviceaccount|runtimeclass|namespaces) "[^"]*" not found|no PriorityClass`)

func heldBy(strategy *v1alpha1.CloneSetUpdateStrategy) string {
	switch {
	case strategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType:
		return "updateStrategy.type is OnDelete, so only new pods get the template"
	case strategy.Paused:
		return "the set is paused, so no update starts"
	case hasPartition(strategy):
		return "the partition of " + strategy.Partition.String() + " stays on old revisions"
	default:
		return ""
	}
}

func (r *planReport) describe(line func(string, ...any)) {
	line("CloneSet %s/%s", r.Namespace, r.Name)
	if len(r.Changes)+len(r.Waves) == 0 {
		line("  no pod changes")
	}
	for _, c := range r.Changes {
		line("  %d pods: %s", len(c.Pods), strings.TrimSuffix(c.Method+": "+c.Cause, ": "))
		if len(c.Restarts) > 0 {
			line("  containers that restart: %s", strings.Join(c.Restarts, ", "))
		} else if c.Resizes {
			line("  resized, with no restart")
		}
	}
	if r.Held != "" {
		line("  %s", r.Held)
	}
	if r.Unchecked != "" {
		line("  admission was not checked, so the controller may replace or refuse pods instead: %s", r.Unchecked)
	}
	for i, wave := range r.Waves {
		var parts []string
		add := func(verb string, pods []string) {
			if len(pods) > 0 {
				parts = append(parts, verb+" "+apiobject.SampleNames(pods))
			}
		}
		add("update", wave.Update)
		add("recreate", wave.Recreate)
		add("delete", wave.Delete)
		if wave.Create > 0 {
			parts = append(parts, fmt.Sprint("create ", wave.Create))
		}
		line("  wave %d: %s", i+1, strings.Join(parts, "; "))
	}
	if r.Truncated {
		line("  later waves are not shown")
	}
}
