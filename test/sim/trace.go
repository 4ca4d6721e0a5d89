package sim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/promise"
)

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

type trace struct{ lines []string }

// Trace plays a history and returns all that happened, a line each.
func Trace(history History) []string {
	t := &trace{}
	_ = play(history, t) // Run reports a broken promise
	return t.lines
}

func (w *world) tracef(format string, args ...any) {
	if w.trace != nil && !w.halted {
		timestamp := fmt.Sprintf("%8.3f ", w.Since(epoch).Seconds())
		w.trace.lines = append(w.trace.lines, timestamp+fmt.Sprintf(format, args...))
	}
}

// traceRequest notes all that Berth sends, so that equal traces mean equal behaviour.
func (w *world) traceRequest(action clienttesting.Action) {
	if w.trace == nil {
		return
	}
	body, err := json.Marshal(action)
	w.judge(err)
	if patch, is := action.(clienttesting.PatchActionImpl); is {
		operations := []json.RawMessage{patch.Patch}
		if patch.PatchType == types.JSONPatchType {
			operations = nil
			w.judge(json.Unmarshal(patch.Patch, &operations))
		}
		// The order of labels and annotations in a patch is that of a map.
		slices.SortFunc(operations, func(a, b json.RawMessage) int { return bytes.Compare(a, b) })
		body = fmt.Appendf(nil, "%s/%s %v %s", patch.Name, patch.Subresource, patch.PatchOptions.DryRun, operations)
	}
	w.tracef("berth sends %s %s %s", action.GetVerb(), action.GetResource().Resource, body)
}

func (w *world) traceChange(t *table, change promise.Change) {
	if w.trace == nil {
		return
	}
	actor, state := "     ", describe(change.Object.(object))
	if change.ByBerth {
		actor = "BERTH"
	}
	if change.Gone {
		state = "gone"
	} else if change.Object.GetDeletionTimestamp() != nil {
		state = "terminating"
	}
	state = strings.ReplaceAll(state, repository, "")
	w.tracef("%s %d %s/%s %s", actor, change.Version, t.name, change.Object.GetName(), state)
}

func describe(o object) string {
	switch o := o.(type) {
	case *corev1.Pod:
		return describePod(o)
	case *v1alpha1.CloneSet:
		s := &o.Status
		progress := cmp.Or(s.Condition(v1alpha1.CloneSetConditionProgressing), &v1alpha1.CloneSetCondition{})
		return fmt.Sprintf("generation=%d/%d pods=%d available=%d updated=%d %s→%s %s: %s",
			s.ObservedGeneration, o.Generation, s.Replicas, s.AvailableReplicas, s.UpdatedReplicas,
			s.CurrentRevision, s.UpdateRevision, progress.Reason, progress.Message)
	case *v1alpha1.ImagePullJob:
		s := &o.Status
		return fmt.Sprintf("%s desired=%d active=%d succeeded=%d failed=%d %v %s",
			o.UID, s.Desired, s.Active, s.Succeeded, s.Failed, o.Finalizers, s.Message)
	case *v1alpha1.NodeImage:
		return describeNodeImage(o)
	case *appsv1.Deployment:
		return fmt.Sprintf("generation=%d/%d pods=%d/%d updated=%d paused=%t %s %v", o.Status.ObservedGeneration,
			o.Generation, o.Status.Replicas, *o.Spec.Replicas, o.Status.UpdatedReplicas, o.Spec.Paused,
			o.Spec.Template.Spec.Containers[0].Image, o.Annotations)
	case *appsv1.ReplicaSet:
		return fmt.Sprintf("revision=%d pods=%d/%d available=%d %s", revisionNumber(o), o.Status.Replicas,
			*o.Spec.Replicas, o.Status.AvailableReplicas, o.Spec.Template.Spec.Containers[0].Image)
	case *appsv1.StatefulSet:
		return fmt.Sprintf("generation=%d/%d pods=%d/%d %s→%s", o.Status.ObservedGeneration, o.Generation,
			o.Status.Replicas, *o.Spec.Replicas, o.Status.CurrentRevision, o.Status.UpdateRevision)
	case *appsv1.DaemonSet:
		return fmt.Sprintf("generation=%d/%d pods=%d/%d", o.Status.ObservedGeneration, o.Generation,
			o.Status.CurrentNumberScheduled, o.Status.DesiredNumberScheduled)
	case *berthv1alpha1.RolloutState:
		s := &o.Status
		found := meta.FindStatusCondition(s.Conditions, berthv1alpha1.ConditionProgressing)
		progress := cmp.Or(found, &metav1.Condition{})
		return fmt.Sprintf("generation=%d pods=%d available=%d updated=%d →%s %s: %s %s", s.WorkloadGeneration,
			s.Replicas, s.AvailableReplicas, s.UpdatedReplicas, s.UpdateRevision, progress.Reason, progress.Message,
			s.NotInPlace) + describeSteps(s.Canary)
	default:
		return fmt.Sprint(o.GetAnnotations())
	}
}

func describeNodeImage(nodeImage *v1alpha1.NodeImage) string {
	var text string
	for key, tag := range pulltask.Entries(nodeImage) {
		answer := cmp.Or(pulltask.Answer(nodeImage, key.Name, tag), &v1alpha1.ImageTagStatus{})
		text += fmt.Sprintf("%s#%d=%s", key, tag.Version, answer.Phase)
		for _, claim := range tag.Claims {
			text += fmt.Sprintf("(%s waiting=%t done=%t)", claim.UID, claim.Waiting, claim.Result != nil)
		}
		text += " "
	}
	return text
}

// A trace shows which of these conditions a pod lacks, and which of these labels and annotations it has.
var (
	tracedConditions = []corev1.PodConditionType{corev1.PodReady, v1alpha1.InPlaceUpdateReady, v1alpha1.KruisePodReady}
	tracedKeys       = []string{
		v1alpha1.SurgeAnnotation, v1alpha1.InPlaceUpdateGraceAnnotation, v1alpha1.AbandonedUpdateAnnotation,
		v1alpha1.SpecifiedDeleteLabel, normalMark, updateMark,
	}
)

func describePod(pod *corev1.Pod) string {
	words := []string{
		pod.Spec.NodeName,
		string(pod.Status.Phase),
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey],
		pod.Labels[v1alpha1.LifecycleStateLabel],
	}
	if inPlace, labelled := pod.Labels[berthv1alpha1.InPlaceLabel]; labelled {
		revisions := pod.Labels[appsv1.ControllerRevisionHashLabelKey] + "→" + pod.Labels[berthv1alpha1.RevisionLabel]
		gate := cmp.Or(podstate.Condition(pod, v1alpha1.InPlaceUpdateReady), &corev1.PodCondition{})
		words = append(words, "in-place="+inPlace, revisions, gate.Reason)
	}
	for _, conditionType := range tracedConditions {
		if !podstate.Is(pod, conditionType, corev1.ConditionTrue) {
			words = append(words, "!"+string(conditionType))
		}
	}
	for _, container := range podstate.LongRunning(&pod.Spec) {
		status := podstate.ContainerStatus(pod, container.Name)
		words = append(words, fmt.Sprintf("%s[%s#%d running=%t]",
			container.Image, status.Image, status.RestartCount, status.State.Running != nil))
		if status.Resources != nil {
			wanted, granted := container.Resources.Requests.Cpu(), status.Resources.Requests.Cpu()
			words = append(words, fmt.Sprintf("%s[%s]", wanted, granted))
		}
	}
	for _, key := range tracedKeys {
		if pod.Annotations[key]+pod.Labels[key] != "" {
			words = append(words, key[strings.Index(key, "/")+1:])
		}
	}
	return strings.Join(append(words, pod.Finalizers...), " ")
}

func describeSteps(run *berthv1alpha1.CanaryStatus) string {
	if run == nil {
		return ""
	}
	return fmt.Sprintf(" [%s run=%s step=%d %d/%d %s→%s]",
		run.Phase, run.Run, run.Step, run.AvailablePods, run.WantedPods, run.StableRevision, run.Revision)
}
