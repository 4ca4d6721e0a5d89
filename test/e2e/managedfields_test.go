package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
	"github.com/berth-project/berth/test/cluster"
)

// applyLabels makes these the only labels that an applier has on the pod.
func (s *scene) applyLabels(name string, labels map[string]string) *corev1.Pod {
	intent := applycorev1.Pod(name, s.namespace).WithLabels(labels)
	return get(s.podClient().Apply(s.ctx, intent, metav1.ApplyOptions{FieldManager: "applier"}))(s)
}

func TestUpdateKeepsManagedFields(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1)
	web.edit(image("web:v2"))
	web.awaitDone()
	if len(s.pods()[0].ManagedFields) == 0 {
		s.Error("managedFields were cleared")
	}
}

func TestFlagClearsOnlyRoutineManagedFields(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	get(s.StartController(s.ctx, "--clear-managed-fields"))(s)
	web := s.runningSet(3, budgets("3", "0"))
	pods := s.pods()
	plain, applied, labelled := pods[0].Name, pods[1].Name, pods[2].Name
	s.applyLabels(applied, map[string]string{"mine": "1"})
	get(s.kubectl("", "label", "pod", labelled, "mine=1"))(s)
	web.edit(image("web:v2"))
	web.awaitDone()

	if left := s.pod(plain).ManagedFields; len(left) > 0 {
		s.Errorf("a pod that nobody else wrote keeps %v", left)
	}
	byKubectl := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "kubectl-label" }
	if !slices.ContainsFunc(s.pod(labelled).ManagedFields, byKubectl) {
		s.Error("the record of kubectl label is lost")
	}
	s.applyLabels(plain, map[string]string{"mine": "1"})
	for _, name := range []string{plain, applied} {
		if labels := s.applyLabels(name, nil).Labels; labels["mine"] != "" || labels["controller-revision-hash"] == "" {
			s.Errorf("after the applier gave up its label, pod %s has %v", name, labels)
		}
	}

	exempt := s.runningSet(1, named("exempt"), annotation(v1alpha1.KeepManagedFieldsAnnotation, "true"))
	exempt.edit(image("web:v2"))
	exempt.awaitDone()
	if len(s.pods()[0].ManagedFields) == 0 {
		s.Errorf("the managedFields of pod %s were cleared", s.pods()[0].Name)
	}
}

func TestClearingManagedFieldsSparesALateApplier(t *testing.T) {
	s := simulated(t)
	s.runningSet(1)
	seen := &s.pods()[0]
	s.applyLabels(seen.Name, map[string]string{"mine": "1"})

	edit := podedit.New(seen)
	edit.Pod.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	patch := get(edit.JSONPatch())(s)
	_, err := inplace.NewClientAdapter(s.Kube.CoreV1()).Patch(s.ctx, seen, types.JSONPatchType, patch)
	if !apierrors.IsConflict(err) {
		s.Errorf("got %v, want a conflict", err)
	}
}
