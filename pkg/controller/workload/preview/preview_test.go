package preview_test

import (
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/workload/preview"
)

// outcome is what a forecast comes to. Its texts need only be parts of the real ones.
type outcome struct {
	// methods has each pod's, or "-".
	methods          string
	waves            []preview.Wave
	notInPlace, held string
}

const (
	allInPlace   = "in-place in-place in-place"
	allRecreated = "recreate recreate recreate"
	noChange     = "- - -"
)

func update(pods ...string) preview.Wave { return preview.Wave{Update: pods} }

func recreate(pod string) preview.Wave { return preview.Wave{Recreate: []string{pod}, Create: 1} }

var (
	twoThenOne     = []preview.Wave{update("web-0", "web-1"), update("web-2")}
	fromTheHighest = []preview.Wave{update("web-2"), update("web-1"), update("web-0")}
)

func methodsOf(pods []preview.PodReport) string {
	var methods []string
	for _, pod := range pods {
		if pod.Next == nil {
			methods = append(methods, "-")
		} else {
			methods = append(methods, pod.Next.Method)
		}
	}
	return strings.Join(methods, " ")
}

func (want outcome) check(t *testing.T, got *preview.Rollout) {
	t.Helper()
	expectEqual(t, methodsOf(got.Pods), want.methods)
	expectEqual(t, got.Waves, want.waves)
	expectPart(t, "NotInPlace", got.NotInPlace, want.notInPlace)
	expectPart(t, "Held", got.Held, want.held)
	expectPart(t, "Unchecked", got.Unchecked, "")
}

// expectPart wants an empty text for an empty part.
func expectPart(t *testing.T, name, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) || (part == "" && text != "") {
		t.Errorf("%s is %q, want %q", name, text, part)
	}
}

type forecastCase struct {
	edits []edit
	want  outcome
}

func runCases(t *testing.T, kind apiobject.Kind, opted standing, cases map[string]forecastCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			rollout, _ := newWorld(t, kind, opted).apply(c.edits).forecast()
			c.want.check(t, rollout)
		})
	}
}

func TestForecastOfADeployment(t *testing.T) {
	rolledBack := func(w *world) {
		w.storeRevision("web-v2")
		w.State = berthv1alpha1.RolloutStateStatus{UpdateRevision: "web-v2", RolledBackRevision: "web-v2"}
		annotation(v1alpha1.AutoRollbackAnnotation, "true")(w)
	}
	runCases(t, apiobject.Deployment, optedIn, map[string]forecastCase{
		"no change": {
			want: outcome{methods: noChange},
		},
		"an image goes in place, within the budget": {
			edits: []edit{newImage, held},
			want:  outcome{methods: allInPlace, waves: twoThenOne},
		},
		"minReadySeconds ends no forecast": {
			edits: []edit{newImage, held, func(w *world) { w.deployment().Spec.MinReadySeconds = 60 }},
			want:  outcome{methods: allInPlace, waves: twoThenOne},
		},
		"an argument is left to a rolling update": {
			edits: []edit{newArgument, held},
			want:  outcome{methods: allRecreated, notInPlace: "spec.containers[0].args"},
		},
		"so is a budget of no pod": {
			edits: []edit{newImage, held, defaultBudget},
			want:  outcome{methods: allRecreated, notInPlace: "lets none of 3 pods be out of service"},
		},
		"so is a change that no policy has held": {
			edits: []edit{newImage},
			want:  outcome{methods: allRecreated, notInPlace: "needs Berth's admission policies"},
		},
		"a user's pause stops the waves, and hides no route": {
			edits: []edit{newImage, pausedSpec},
			want:  outcome{methods: allInPlace, held: "the Deployment is paused"},
		},
		"nor does it hide a rolling update": {
			edits: []edit{newArgument, pausedSpec},
			want:  outcome{methods: allRecreated, notInPlace: "args", held: "the Deployment is paused"},
		},
		"a template that was rolled back stays so": {
			edits: []edit{newImage, held, rolledBack},
			want:  outcome{methods: noChange, held: "stay on revision web-v1"},
		},
		"a pod that is added starts old": {
			edits: []edit{newImage, held, replicas(4)},
			want: outcome{methods: allInPlace, waves: []preview.Wave{
				{Create: 1, Update: []string{"(new 1)", "web-0"}}, update("web-1", "web-2"),
			}},
		},
		"scaling in": {
			edits: []edit{replicas(2)},
			want:  outcome{methods: noChange, waves: []preview.Wave{{Delete: []string{"web-0"}}}},
		},
		"scaling to zero replaces no pod": {
			edits: []edit{newImage, held, replicas(0)},
			want:  outcome{methods: noChange, waves: []preview.Wave{{Delete: []string{"web-0", "web-1", "web-2"}}}},
		},
		"a new one": {
			edits: []edit{notCreatedYet},
			want:  outcome{waves: []preview.Wave{{Create: 3}}},
		},
	})
}

func TestForecastOfAStatefulSet(t *testing.T) {
	parallel := func(w *world) { w.statefulSet().Spec.PodManagementPolicy = appsv1.ParallelPodManagement }
	runCases(t, apiobject.StatefulSet, optedIn, map[string]forecastCase{
		"an image goes in place, from the highest ordinal": {
			edits: []edit{newImage},
			want:  outcome{methods: allInPlace, waves: fromTheHighest},
		},
		"an argument has Berth replace the pods": {
			edits: []edit{newArgument},
			want: outcome{
				methods: allRecreated,
				waves:   []preview.Wave{recreate("web-2"), recreate("web-1"), recreate("web-0")},
			},
		},
		"a pod that scaling removes is not updated": {
			edits: []edit{newImage, replicas(2)},
			want: outcome{methods: "in-place in-place -", waves: []preview.Wave{
				{Delete: []string{"web-2"}, Update: []string{"web-1"}}, update("web-0"),
			}},
		},
		"pods are added one by one": {
			edits: []edit{replicas(5)},
			want:  outcome{methods: noChange, waves: []preview.Wave{{Create: 1}, {Create: 1}}},
		},
		"or in parallel": {
			edits: []edit{replicas(5), parallel},
			want:  outcome{methods: noChange, waves: []preview.Wave{{Create: 2}}},
		},
		"paused": {
			edits: []edit{newImage, annotation(berthv1alpha1.PausedAnnotation, "true")},
			want:  outcome{methods: allInPlace, held: "the StatefulSet is paused"},
		},
		"a budget of zero": {
			edits: []edit{newImage, annotation(berthv1alpha1.MaxUnavailableAnnotation, "0")},
			want:  outcome{methods: noChange, held: `berth.dev/max-unavailable is "0"`},
		},
		"the wrong strategy": {
			edits: []edit{newImage, strategy(appsv1.RollingUpdateStatefulSetStrategyType)},
			want:  outcome{methods: allRecreated, notInPlace: "RollingUpdate, not OnDelete"},
		},
	})
}

func TestForecastOfADaemonSet(t *testing.T) {
	runCases(t, apiobject.DaemonSet, optedIn, map[string]forecastCase{
		"a budget of two": {
			edits: []edit{newImage, annotation(berthv1alpha1.MaxUnavailableAnnotation, "2")},
			want:  outcome{methods: allInPlace, waves: twoThenOne},
		},
		"an argument": {
			edits: []edit{newArgument},
			want: outcome{
				methods: allRecreated,
				waves:   []preview.Wave{recreate("web-0"), recreate("web-1"), recreate("web-2")},
			},
		},
	})
}

func TestTheChangeThatOptsInReplacesThePods(t *testing.T) {
	runCases(t, apiobject.Deployment, notOptedIn, map[string]forecastCase{
		"of a Deployment": {
			edits: []edit{addLabel},
			want:  outcome{methods: allRecreated, notInPlace: "from before it opted in"},
		},
	})
	runCases(t, apiobject.StatefulSet, notOptedIn, map[string]forecastCase{
		"of a StatefulSet": {
			edits: []edit{addLabel, strategy(appsv1.OnDeleteStatefulSetStrategyType)},
			want: outcome{
				methods: allRecreated,
				waves:   []preview.Wave{recreate("web-2"), recreate("web-1"), recreate("web-0")},
			},
		},
	})
}

func TestForecastSaysWhatOptingInWouldGive(t *testing.T) {
	partition := func(w *world) {
		w.statefulSet().Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{
			Partition: new(int32(2)),
		}
	}
	rolls := outcome{methods: allRecreated, notInPlace: "it has not opted in"}
	tests := map[string]struct {
		kind              apiobject.Kind
		edits             []edit
		want, wantOptIn   outcome
		wantImageSupposed bool
	}{
		"a new image would go in place": {
			kind:      apiobject.Deployment,
			edits:     []edit{newImage},
			want:      rolls,
			wantOptIn: outcome{methods: allInPlace, waves: twoThenOne},
		},
		"with no change, an image is supposed": {
			kind:              apiobject.Deployment,
			want:              outcome{methods: noChange},
			wantOptIn:         outcome{methods: allInPlace, waves: twoThenOne},
			wantImageSupposed: true,
		},
		"an argument would gain nothing": {
			kind:      apiobject.Deployment,
			edits:     []edit{newArgument},
			want:      rolls,
			wantOptIn: outcome{methods: allRecreated, notInPlace: "spec.containers[0].args"},
		},
		"three pods would need a budget": {
			kind:      apiobject.Deployment,
			edits:     []edit{newImage, defaultBudget},
			want:      rolls,
			wantOptIn: outcome{methods: allRecreated, notInPlace: "set berth.dev/max-unavailable"},
		},
		"a Deployment would need the policies": {
			kind:              apiobject.Deployment,
			edits:             []edit{noPolicies},
			want:              outcome{methods: noChange},
			wantOptIn:         outcome{methods: allRecreated, notInPlace: "policies are not in force"},
			wantImageSupposed: true,
		},
		"a StatefulSet's partition would no longer count": {
			kind:      apiobject.StatefulSet,
			edits:     []edit{newImage, partition},
			want:      outcome{methods: "- - recreate", notInPlace: "it has not opted in"},
			wantOptIn: outcome{methods: allInPlace, waves: fromTheHighest},
		},
		"under OnDelete, nobody updates the pods now": {
			kind:      apiobject.DaemonSet,
			edits:     []edit{newImage, annotation(berthv1alpha1.MaxUnavailableAnnotation, "2")},
			want:      outcome{methods: noChange, held: "only new pods get the template"},
			wantOptIn: outcome{methods: allInPlace, waves: twoThenOne},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			rollout, optIn := newWorld(t, test.kind, notOptedIn).apply(test.edits).forecast()
			test.want.check(t, rollout)
			test.wantOptIn.check(t, &optIn.Rollout)
			expectEqual(t, optIn.ImageSupposed, test.wantImageSupposed)
		})
	}
}

func TestForecastNamesABadAnnotation(t *testing.T) {
	w := newWorld(t, apiobject.DaemonSet, optedIn)
	annotation(berthv1alpha1.PausedAnnotation, "yes")(w)
	rollout, _ := w.forecast()
	expectPart(t, "Problems", strings.Join(rollout.Problems, ";"), `berth.dev/paused is "yes"`)
}

func TestForecastAsksAdmission(t *testing.T) {
	w := newWorld(t, apiobject.StatefulSet, optedIn).apply([]edit{newImage})
	w.refusal = apierrors.NewInternalError(errors.New("the webhook is down"))
	rollout, _ := w.forecast()
	expectPart(t, "Unchecked", rollout.Unchecked, "the webhook is down")
	expectEqual(t, rollout.Waves, fromTheHighest)

	causes := field.ErrorList{field.NotFound(field.NewPath("spec", "volumes"), "none")}
	w.refusal = apierrors.NewInvalid(corev1.SchemeGroupVersion.WithKind("Pod").GroupKind(), "web", causes)
	_, _, err := preview.Forecast(t.Context(), w.client(), w.Snapshot, 10)
	if err == nil || !strings.Contains(err.Error(), "spec.volumes") {
		t.Errorf("the error is %v", err)
	}
}

func TestReport(t *testing.T) {
	crash := func(w *world) { w.Pods[0].Status.Conditions[0].Status = corev1.ConditionFalse }
	updateFirstPod := func(w *world) {
		w.storeRevision("web-v2")
		w.Pods[0].Spec.Containers[0].Image = "web:v2"
		w.Pods[0].Labels[berthv1alpha1.RevisionLabel] = "web-v2"
	}
	revert := func(w *world) { w.template.Spec.Containers[0].Image = "web:v1" }
	tests := map[string]struct {
		edits         []edit
		wantMethods   string
		wantRevisions string
		wantComplete  bool
	}{
		"at rest": {
			wantMethods:   noChange,
			wantRevisions: "web-v1 web-v1 web-v1",
			wantComplete:  true,
		},
		"a pod has crashed": {
			edits:         []edit{crash},
			wantMethods:   noChange,
			wantRevisions: "web-v1 web-v1 web-v1",
		},
		"in mid-rollout": {
			edits:         []edit{newImage, held, updateFirstPod},
			wantMethods:   "- in-place in-place",
			wantRevisions: "web-v2 web-v1 web-v1",
		},
		"released in mid-rollout, when the updated pod is replaced too": {
			edits:         []edit{newImage, updateFirstPod},
			wantMethods:   allRecreated,
			wantRevisions: "web-v2 web-v1 web-v1",
		},
		"reverted, when the Deployment's own status counts all pods as updated": {
			edits:         []edit{newImage, updateFirstPod, revert},
			wantMethods:   "in-place - -",
			wantRevisions: "web-v2 web-v1 web-v1",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			pods, complete := preview.Report(newWorld(t, apiobject.Deployment, optedIn).apply(test.edits).Snapshot)
			var revisions []string
			for _, pod := range pods {
				revisions = append(revisions, pod.Revision)
			}
			expectEqual(t, methodsOf(pods), test.wantMethods)
			expectEqual(t, strings.Join(revisions, " "), test.wantRevisions)
			expectEqual(t, complete, test.wantComplete)
		})
	}
}
