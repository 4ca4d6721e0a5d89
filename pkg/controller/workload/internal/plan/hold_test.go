package plan

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

var (
	waits     = outcome{Reason: berthv1alpha1.ReasonUpdating}
	handsOver = outcome{Release: true, Reason: berthv1alpha1.ReasonRollingUpdate}
)

func updates(pods ...string) outcome {
	want := outcome{Actions: actions{}, Reason: berthv1alpha1.ReasonUpdating}
	for _, name := range pods {
		want.Actions[name] = "StartUpdate"
	}
	return want
}

func (w *world) scaleToThree() {
	*w.deployment().Spec.Replicas = 3
	w.deployment().Status.Replicas = 3
	w.Pods = w.Pods[:3]
}

func TestAHeldDeploymentIsUpdatedInPlace(t *testing.T) {
	runCases(t, heldDeployment, map[string]planCase{
		"within its own maxUnavailable": {want: updates("web-0")},
		"within the annotation's budget": {
			given: func(w *world) { w.annotate(berthv1alpha1.MaxUnavailableAnnotation, "30%") },
			want:  updates("web-0", "web-1"),
		},
		"only once its controller has seen the pause": {
			given: func(w *world) { w.deployment().Status.ObservedGeneration = 1 },
			want:  waits,
		},
		"also while its hold is pending": {
			given: func(w *world) {
				w.deployment().Spec.Paused = false
				w.annotate(berthv1alpha1.HeldAnnotation, "pending-1")
			},
			want: updates("web-0"),
		},
		"only once the node has the image": {
			given:       func(w *world) { w.startDaemon(pulling) },
			want:        waits,
			wantMessage: "node node to pull new",
		},
		"not while a pod that it has yet to get uses the budget": {
			given:       func(w *world) { w.Pods = w.Pods[:3] },
			want:        waits,
			wantMessage: "to create 1 of 4 pods",
		},
		"not with the budget of pods that it is about to lose": {
			given: func(w *world) {
				*w.deployment().Spec.Replicas = 2
				w.annotate(berthv1alpha1.MaxUnavailableAnnotation, "1")
			},
			want: updates("web-0"),
		},
		"with no budget at all, if only labels change": {
			given: func(w *world) {
				w.scaleToThree()
				w.revertTemplate()
				w.editTemplate(func(template *corev1.PodTemplateSpec) { template.Labels["tier"] = "front" })
			},
			want: updates("web-0", "web-1", "web-2"),
		},
		"and back again after a revert": {
			given: func(w *world) {
				w.breakHighestPod()
				w.revertTemplate()
			},
			want: updates("web-3"),
		},
	})
}

func TestAHeldDeploymentGoesToARollingUpdate(t *testing.T) {
	runCases(t, heldDeployment, map[string]planCase{
		"for a new variable": {given: (*world).addVariable, want: handsOver, wantMessage: "env"},
		"if 25% of its pods is none": {
			given:       (*world).scaleToThree,
			want:        handsOver,
			wantMessage: "lets none of 3 pods be out of service",
		},
		"if its budget has a bad value": {
			given:       func(w *world) { w.annotate(berthv1alpha1.MaxUnavailableAnnotation, "0") },
			want:        handsOver,
			wantMessage: `berth.dev/max-unavailable is "0"`,
		},
		"under Recreate": {
			given: func(w *world) {
				w.deployment().Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
			},
			want:        handsOver,
			wantMessage: "Recreate",
		},
		"at zero replicas": {
			given: func(w *world) {
				*w.deployment().Spec.Replicas = 0
				w.Pods = nil
			},
			want:        handsOver,
			wantMessage: "no pods",
		},
		"if its ReplicaSet has made no pod": {
			given: func(w *world) {
				w.Pods = nil
				w.deployment().Status.Replicas = 0
			},
			want:        handsOver,
			wantMessage: "no pods",
		},
		"if two ReplicaSets are active": {
			given:       func(w *world) { w.addReplicaSet("second", "other", 1, "2") },
			want:        handsOver,
			wantMessage: "has not finished",
		},
		"if the API server refuses the template": {
			given:       func(w *world) { w.Refusal = "denied by a policy" },
			want:        handsOver,
			wantMessage: "denied by a policy",
		},
		"for a changed annotation, if no daemon can restart the containers": {
			given: func(w *world) {
				w.revertTemplate()
				w.editTemplate(func(t *corev1.PodTemplateSpec) { t.Annotations = map[string]string{"owner": "blue"} })
			},
			want:        handsOver,
			wantMessage: "no daemon",
		},
		"after its deadline": {
			given: func(w *world) {
				w.breakHighestPod()
				w.timeOut()
			},
			want:        handsOver,
			wantMessage: "timed out",
		},
		"not because the cache lacks its ReplicaSet": {
			given: func(w *world) { w.ReplicaSets, w.Pods = nil, nil },
			want:  waits,
		},
		"not before the pull has ended": {
			given: func(w *world) {
				w.addVariable()
				w.startDaemon(pulling)
			},
			want: waits,
		},
		"once the pull has ended": {
			given: func(w *world) {
				w.addVariable()
				w.startDaemon(pulled)
			},
			want: handsOver,
		},
	})
}

func TestADeploymentStaysPaused(t *testing.T) {
	runCases(t, heldDeployment, map[string]planCase{
		"if the pause is a user's": {
			given: func(w *world) { delete(w.object.GetAnnotations(), berthv1alpha1.HeldAnnotation) },
			want:  outcome{Reason: berthv1alpha1.ReasonPaused},
		},
		"if a user's pause has met a pending hold": {
			given: func(w *world) { w.annotate(berthv1alpha1.HeldAnnotation, "pending-1") },
			want:  outcome{Reason: berthv1alpha1.ReasonPaused},
		},
		"under Berth's pause annotation, whatever the change": {
			given: func(w *world) {
				w.addVariable()
				w.annotate(berthv1alpha1.PausedAnnotation, "true")
			},
			want: outcome{Reason: berthv1alpha1.ReasonPaused},
		},
		"for a mistyped tag, also after the deadline": {
			given: func(w *world) {
				w.startDaemon(notFound)
				w.timeOut()
			},
			want: outcome{Reason: v1alpha1.ReasonImageNotFound},
		},
		"while an automatic rollback returns its pods": {
			given: func(w *world) {
				w.annotate(v1alpha1.AutoRollbackAnnotation, "true")
				w.breakHighestPod()
				w.timeOut()
			},
			want: outcome{Actions: actions{"web-3": "StartUpdate"}, Reason: v1alpha1.ReasonRolledBack},
		},
	})
}

func TestTheEndOfAHold(t *testing.T) {
	committed := func(w *world) {
		w.updatePods(w.Pods...)
		w.ReplicaSets[0] = w.plan().Commit.After
	}
	runCases(t, heldDeployment, map[string]planCase{
		"the commit comes once all pods are updated": {
			given: func(w *world) { w.updatePods(w.Pods...) },
			want:  outcome{Commits: true, Reason: berthv1alpha1.ReasonUpdating},
		},
		"the commit waits for the pods that the cache lacks": {
			given: func(w *world) {
				w.ReplicaSets[0].Status.Replicas = 4
				w.Pods = nil
			},
			want: waits,
		},
		"the commit waits for the last pod to be available": {
			given: func(w *world) {
				w.updatePods(w.Pods...)
				w.deployment().Spec.MinReadySeconds = 90
			},
			want: waits,
		},
		"the release waits for the Deployment's controller to see the commit": {given: committed, want: waits},
		"the release comes once it has": {
			given: func(w *world) {
				committed(w)
				w.deployment().Status.UpdatedReplicas = 4
			},
			want: outcome{Release: true, Reason: berthv1alpha1.ReasonUpdating},
		},
		"a revert between a commit's steps has the copy of the old template deleted first": {
			given: func(w *world) {
				w.addReplicaSet("copy", "old", 0, "1")
				w.revertTemplate()
				w.deployment().Status.UpdatedReplicas = 4
			},
			want: outcome{Commits: true, Reason: berthv1alpha1.ReasonUpdating},
		},
		"a copy is deleted too if someone ended the hold just before the commit": {
			given: func(w *world) {
				committed(w)
				w.addReplicaSet("copy", "new", 0, "3")
				w.deployment().Status.UpdatedReplicas = 4
				w.deployment().Spec.Paused = false
				delete(w.deployment().Annotations, berthv1alpha1.HeldAnnotation)
			},
			want: outcome{Commits: true, Reason: berthv1alpha1.ReasonComplete},
		},
		"the rollout is complete after the release": {
			given: func(w *world) {
				committed(w)
				w.deployment().Status.UpdatedReplicas = 4
				w.deployment().Spec.Paused = false
				delete(w.object.GetAnnotations(), berthv1alpha1.HeldAnnotation)
			},
			want: outcome{Reason: berthv1alpha1.ReasonComplete},
		},
		"if someone else unpauses it, Berth only drops its mark": {
			given: func(w *world) { w.deployment().Spec.Paused = false },
			want:  handsOver,
		},
	})
}

func TestARollingUpdateBackToTheFirstReplicaSet(t *testing.T) {
	rollingBack := func() *world {
		w := heldDeployment()
		w.addReplicaSet("second", "new", 1, "2")
		w.revertTemplate()
		w.deployment().Spec.Paused = false
		delete(w.object.GetAnnotations(), berthv1alpha1.HeldAnnotation)
		return w
	}
	rolls := outcome{Reason: berthv1alpha1.ReasonRollingUpdate}
	runCases(t, rollingBack, map[string]planCase{
		"loses the pod that was broken in place": {
			given: (*world).breakHighestPod,
			want:  outcome{Actions: actions{"web-3": "Recreate"}, Reason: berthv1alpha1.ReasonRollingUpdate},
		},
		"keeps one that serves":               {given: func(w *world) { w.updatePods(w.Pods[3]) }, want: rolls},
		"keeps one that has its own template": {given: func(w *world) { w.crash(w.Pods[3]) }, want: rolls},
	})
}
