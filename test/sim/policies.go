package sim

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// These stand for the admission policies in manifests/admission.

func (w *world) setPolicies(installed bool) {
	if w.hadSet && installed == w.store.admission.noPolicies {
		w.checker.PoliciesChanged(w.now)
	}
	w.store.admission.noPolicies = !installed
}

func (a *admission) policiesApplyTo(pod *corev1.Pod) bool {
	return !a.noPolicies && pod.Labels[berthv1alpha1.InPlaceLabel] == "true"
}

// addGate is the policy on new pods.
func (a *admission) addGate(pod *corev1.Pod) {
	owner := metav1.GetControllerOfNoCopy(pod)
	ofBuiltInKind := owner != nil && owner.APIVersion == appsv1.SchemeGroupVersion.String()
	if a.policiesApplyTo(pod) && ofBuiltInKind && !podstate.HasGate(pod, v1alpha1.InPlaceUpdateReady) {
		gate := corev1.PodReadinessGate{ConditionType: v1alpha1.InPlaceUpdateReady}
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, gate)
	}
}

// gatesToOpen are those that the policy on pods' statuses looks after.
func (a *admission) gatesToOpen(pod *corev1.Pod) []corev1.PodConditionType {
	switch {
	case !a.noPolicies && pod.Labels[v1alpha1.OpenGatesLabel] == "true":
		return []corev1.PodConditionType{v1alpha1.InPlaceUpdateReady, v1alpha1.KruisePodReady}
	case a.policiesApplyTo(pod) && pod.Labels[berthv1alpha1.RevisionLabel] == "":
		return []corev1.PodConditionType{v1alpha1.InPlaceUpdateReady}
	default:
		return nil
	}
}

// mutateUpdate applies the policies on updates, to anyone's. after may share its maps and slices with before.
func (a *admission) mutateUpdate(before, after object) {
	switch after := after.(type) {
	case *corev1.Pod:
		for _, gate := range a.gatesToOpen(after) {
			unset := podstate.HasGate(after, gate) && podstate.Condition(after, gate) == nil
			if unset && !same(&before.(*corev1.Pod).Status, &after.Status) {
				open := corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue}
				after.Status.Conditions = append(slices.Clone(after.Status.Conditions), open)
			}
		}
	case *appsv1.Deployment:
		if !a.noPolicies && specChanged(before, after) {
			hold(before.(*appsv1.Deployment), after)
		}
	}
}

// hold pauses a Deployment whose rollout starts, and drops a mark whose pause begins or ends.
func hold(before, after *appsv1.Deployment) {
	staysOptedIn := berthv1alpha1.OptsIn(&before.Spec.Template) && berthv1alpha1.OptsIn(&after.Spec.Template)
	pausedByUser := before.Spec.Paused && before.Annotations[berthv1alpha1.HeldAnnotation] != "true"
	status := &before.Status
	mayHaveOldPods := status.UpdatedReplicas < status.Replicas || status.ObservedGeneration < before.Generation
	startsRollout := !same(&before.Spec.Template, &after.Spec.Template) || (pausedByUser && mayHaveOldPods)

	after.Annotations = maps.Clone(after.Annotations)
	switch {
	case staysOptedIn && startsRollout && !after.Spec.Paused:
		after.Spec.Paused = true
		metav1.SetMetaDataAnnotation(&after.ObjectMeta, berthv1alpha1.HeldAnnotation, "true")
	case !before.Spec.Paused || !after.Spec.Paused:
		delete(after.Annotations, berthv1alpha1.HeldAnnotation)
	}
}
