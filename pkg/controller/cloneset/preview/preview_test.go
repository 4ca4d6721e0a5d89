package preview_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

func templateOf(version string) *corev1.PodTemplateSpec {
	container := corev1.Container{
		Name:            "web",
		Image:           "web:" + version,
		ImagePullPolicy: corev1.PullIfNotPresent,
	}
	return podtemplate.Defaulted(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}},
	})
}

func revisionOf(t *testing.T, version string, number int64) *appsv1.ControllerRevision {
	t.Helper()
	data, err := revision.Encode(templateOf(version))
	if err != nil {
		t.Fatal(err)
	}
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Name: "web-" + version},
		Revision:   number,
		Data:       runtime.RawExtension{Raw: data},
	}
}

// readyPod runs the revision web-v1. Pods with a higher index are older, and so are updated later.
func readyPod(set *v1alpha1.CloneSet, index int) *corev1.Pod {
	name := fmt.Sprint("web-", index)
	template := templateOf("v1")
	pod := &corev1.Pod{
		ObjectMeta: template.ObjectMeta,
		Spec:       template.Spec,
	}
	pod.Namespace = set.Namespace
	pod.Name = name
	pod.UID = types.UID(name)
	pod.ResourceVersion = "1"
	pod.CreationTimestamp = metav1.Date(2020-index, time.January, 1, 0, 0, 0, 0, time.UTC)
	pod.OwnerReferences = []metav1.OwnerReference{apiobject.CloneSet.ControllerRef(set)}
	pod.Labels[appsv1.ControllerRevisionHashLabelKey] = "web-v1"
	pod.Labels[v1alpha1.InstanceIDLabel] = fmt.Sprint(index)
	pod.Labels[v1alpha1.LifecycleStateLabel] = string(v1alpha1.LifecycleStateNormal)
	pod.Spec.NodeName = "node-a"
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
	pod.Status.Phase = corev1.PodRunning
	for _, condition := range []corev1.PodConditionType{corev1.PodReady, v1alpha1.InPlaceUpdateReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type:   condition,
			Status: corev1.ConditionTrue,
		})
	}
	return pod
}

// settledSet has the ready pods web-0, web-1 and web-2 at its only revision, web-v1. It updates two pods at a time.
func settledSet(t *testing.T) preview.Snapshot {
	t.Helper()
	set := &v1alpha1.CloneSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default",
			Name:      "web",
			UID:       "web",
		},
		Spec: v1alpha1.CloneSetSpec{
			Replicas: new(int32(3)),
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
			Template: *templateOf("v1"),
			UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{
				Type:           "InPlaceIfPossible",
				MaxUnavailable: new(intstr.FromInt32(2)),
			},
		},
		Status: v1alpha1.CloneSetStatus{
			CurrentRevision: "web-v1",
			UpdateRevision:  "web-v1",
		},
	}
	return preview.Snapshot{
		Set:       set,
		Pods:      []*corev1.Pod{readyPod(set, 2), readyPod(set, 0), readyPod(set, 1)},
		Revisions: []*appsv1.ControllerRevision{revisionOf(t, "v1", 1)},
	}
}

// editedSet is a settled set with the image web:v2, which the controller has not seen yet.
func editedSet(t *testing.T) preview.Snapshot {
	t.Helper()
	snapshot := settledSet(t)
	snapshot.Set.Spec.Template = *templateOf("v2")
	return snapshot
}

// updatingSet is an edited set whose new revision the controller has stored.
func updatingSet(t *testing.T) preview.Snapshot {
	t.Helper()
	snapshot := editedSet(t)
	snapshot.Revisions = append(snapshot.Revisions, revisionOf(t, "v2", 2))
	snapshot.Set.Status.UpdateRevision = "web-v2"
	return snapshot
}

// apiServer has the snapshot's pods, and answers the creation of a pod with refusal or, if that is nil, with the pod.
// It fails the test for any request that is not a dry run.
func apiServer(t *testing.T, snapshot preview.Snapshot, refusal error) corev1client.CoreV1Interface {
	var pods []runtime.Object
	for _, pod := range snapshot.Pods {
		pods = append(pods, pod)
	}
	client := fake.NewSimpleClientset(pods...)
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, action.(clienttesting.CreateAction).GetObject(), refusal
	})
	t.Cleanup(func() {
		for _, action := range client.Actions() {
			if !isDryRun(action) {
				t.Errorf("%s %s is not a dry run", action.GetVerb(), action.GetResource().Resource)
			}
		}
	})
	return client.CoreV1()
}

func isDryRun(action clienttesting.Action) bool {
	switch action := action.(type) {
	case clienttesting.CreateActionImpl:
		return len(action.CreateOptions.DryRun) > 0
	case clienttesting.PatchActionImpl:
		return len(action.PatchOptions.DryRun) > 0
	default:
		return false
	}
}

func forbidden(message string) error {
	return apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New(message))
}

func forecast(t *testing.T, snapshot preview.Snapshot, maxWaves int) *preview.Rollout {
	t.Helper()
	rollout, err := preview.Forecast(t.Context(), apiServer(t, snapshot, nil), snapshot, maxWaves)
	if err != nil {
		t.Fatal(err)
	}
	return rollout
}

// readyPods is the report of a set's three pods, all with the same route.
func readyPods(next *preview.Route) []preview.PodReport {
	var reports []preview.PodReport
	for _, name := range []string{"web-0", "web-1", "web-2"} {
		reports = append(reports, preview.PodReport{
			Name:     name,
			Node:     "node-a",
			Revision: "web-v1",
			Phase:    "ready",
			Next:     next,
		})
	}
	return reports
}

var newImageInPlace = &preview.Route{
	Method:   "in-place",
	Cause:    "spec.containers[0].image",
	Restarts: []string{"web"},
}

func TestReportFollowsTheRevisionThatTheStatusNames(t *testing.T) {
	tests := map[string]struct {
		snapshot preview.Snapshot
		wantNext *preview.Route
	}{
		"updated pods have no route":                                 {snapshot: settledSet(t)},
		"a template that the controller has not seen gives no route": {snapshot: editedSet(t)},
		"old pods have a route to the update revision": {
			snapshot: updatingSet(t),
			wantNext: newImageInPlace,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(readyPods(test.wantNext), preview.Report(test.snapshot)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestReportAsksForNodeImagesOnlyIfThereArePodsToUpdate(t *testing.T) {
	asksForNodeImage := func(snapshot preview.Snapshot) (asked bool) {
		snapshot.Pulls = &preview.Pulls{NodeImage: func(string) *v1alpha1.NodeImage {
			asked = true
			return nil
		}}
		preview.Report(snapshot)
		return asked
	}
	if asksForNodeImage(settledSet(t)) {
		t.Error("the report of a settled set asks for a NodeImage")
	}
	if !asksForNodeImage(updatingSet(t)) {
		t.Error("the report of a set with old pods asks for no NodeImage")
	}
}

func TestForecastFollowsTheSpec(t *testing.T) {
	scaledTo := func(replicas int32) preview.Snapshot {
		snapshot := settledSet(t)
		snapshot.Set.Spec.Replicas = &replicas
		return snapshot
	}
	inPlace := []preview.Wave{{Update: []string{"web-0", "web-1"}}, {Update: []string{"web-2"}}}
	tests := map[string]struct {
		snapshot  preview.Snapshot
		wantNext  *preview.Route
		wantWaves []preview.Wave
	}{
		"a settled set has no waves": {snapshot: settledSet(t)},
		"a template that has no revision yet is rolled out": {
			snapshot:  editedSet(t),
			wantNext:  newImageInPlace,
			wantWaves: inPlace,
		},
		"a template that has its revision is rolled out": {
			snapshot:  updatingSet(t),
			wantNext:  newImageInPlace,
			wantWaves: inPlace,
		},
		"more replicas are created": {
			snapshot:  scaledTo(5),
			wantWaves: []preview.Wave{{Create: 2}},
		},
		"surplus replicas are deleted": {
			snapshot:  scaledTo(2),
			wantWaves: []preview.Wave{{Delete: []string{"web-0"}}},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			want := &preview.Rollout{
				Pods:  readyPods(test.wantNext),
				Waves: test.wantWaves,
			}
			if diff := cmp.Diff(want, forecast(t, test.snapshot, 10)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestForecastSaysWhetherItLeftWavesOut(t *testing.T) {
	// The whole rollout takes two waves.
	tests := map[string]struct {
		maxWaves      int
		wantWaves     int
		wantTruncated bool
	}{
		"a limit below the rollout": {
			maxWaves:      1,
			wantWaves:     1,
			wantTruncated: true,
		},
		"a limit that the rollout just fits": {
			maxWaves:  2,
			wantWaves: 2,
		},
		"the largest limit": {
			maxWaves:  math.MaxInt,
			wantWaves: 2,
		},
		"a negative limit": {
			maxWaves:      -1,
			wantTruncated: true,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			rollout := forecast(t, editedSet(t), test.maxWaves)
			if len(rollout.Waves) != test.wantWaves || rollout.Truncated != test.wantTruncated {
				t.Errorf("got %d waves, truncated: %v", len(rollout.Waves), rollout.Truncated)
			}
		})
	}
}

func TestForecastChangesNothingThatItIsGiven(t *testing.T) {
	snapshot := editedSet(t)
	forecast(t, snapshot, 10)
	if diff := cmp.Diff(editedSet(t), snapshot); diff != "" {
		t.Error(diff)
	}
}

func TestForecastFailsIfAPolicyRefusesThePod(t *testing.T) {
	snapshot := editedSet(t)
	_, err := preview.Forecast(t.Context(), apiServer(t, snapshot, forbidden("violates a policy")), snapshot, 10)
	if err == nil || !strings.Contains(err.Error(), "violates a policy") {
		t.Errorf("the error is %v", err)
	}
}

func TestForecastGoesOnIfDryRunsSettleNothing(t *testing.T) {
	tests := map[string]string{
		"the user may not create pods":           `User "ci" cannot create resource "pods" in API group ""`,
		"the namespace comes with the same file": `namespaces "default" not found`,
	}
	for name, message := range tests {
		t.Run(name, func(t *testing.T) {
			snapshot := editedSet(t)
			rollout, err := preview.Forecast(t.Context(), apiServer(t, snapshot, forbidden(message)), snapshot, 10)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.Contains(rollout.Unchecked, message) || len(rollout.Waves) != 2 {
				t.Errorf("got %d waves, unchecked: %q", len(rollout.Waves), rollout.Unchecked)
			}
		})
	}
}

func TestForecastRefusesWhatValidateRefuses(t *testing.T) {
	snapshot := settledSet(t)
	if err := preview.Validate(&snapshot.Set.Spec); err != nil {
		t.Fatal(err)
	}
	snapshot.Set.Spec.Template.Labels["app"] = "outside-the-selector"
	invalid := preview.Validate(&snapshot.Set.Spec)
	_, err := preview.Forecast(t.Context(), apiServer(t, snapshot, nil), snapshot, 10)
	if invalid == nil || fmt.Sprint(err) != invalid.Error() {
		t.Errorf("Validate says %v, and Forecast %v", invalid, err)
	}
}

func TestPatienceIsTheProgressDeadlineOrTenMinutes(t *testing.T) {
	if got := preview.Patience(&v1alpha1.CloneSetSpec{}); got != 10*time.Minute {
		t.Errorf("without a deadline it is %v", got)
	}
	if got := preview.Patience(&v1alpha1.CloneSetSpec{ProgressDeadlineSeconds: new(int32(30))}); got != 30*time.Second {
		t.Errorf("with a deadline of 30s it is %v", got)
	}
}
