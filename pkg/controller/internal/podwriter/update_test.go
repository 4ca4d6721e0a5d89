package podwriter

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-project/berth/pkg/inplace"
)

// plainKind adds nothing to an update's writes.
type plainKind struct{ Kind }

func (plainKind) FollowUpdate(*corev1.Pod, string, inplace.Phase) {}

func TestWhenManagedFieldsAreCleared(t *testing.T) {
	type entries = []metav1.ManagedFieldsEntry
	creator := metav1.ManagedFieldsEntry{Manager: "berth", Operation: "Update"}
	kubelet := metav1.ManagedFieldsEntry{Manager: "kubelet", Operation: "Update", Subresource: "status"}
	editor := metav1.ManagedFieldsEntry{Manager: "kubectl", Operation: "Update"}
	applier := metav1.ManagedFieldsEntry{Manager: "mesh", Operation: "Apply", Subresource: "status"}

	for name, c := range map[string]struct {
		allowed     bool
		phase       inplace.Phase
		managers    entries
		wantCleared bool
	}{
		"only the creator and the kubelet wrote": {true, inplace.PhaseRestarting, entries{creator, kubelet}, true},
		"the operator has not asked for it":      {false, inplace.PhaseRestarting, entries{creator, kubelet}, false},
		"the write only drains the pod":          {true, inplace.PhaseDraining, entries{creator, kubelet}, false},
		"someone else edited the pod":            {true, inplace.PhaseRestarting, entries{creator, editor}, false},
		"an applier depends on the record":       {true, inplace.PhaseRestarting, entries{creator, applier}, false},
	} {
		t.Run(name, func(t *testing.T) {
			writer := &Writer{Kind: plainKind{}, ClearManagedFields: c.allowed}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ManagedFields: c.managers}}

			writer.decorated(inplace.Target{}, rider{}).Decorate(pod, c.phase)

			want := c.managers
			if c.wantCleared {
				want = entries{{}} // the API server's way to ask for that
			}
			if !reflect.DeepEqual(pod.ManagedFields, want) {
				t.Errorf("the managers are %v, want %v", pod.ManagedFields, want)
			}
		})
	}
}

// slowPods takes its time over each patch, and keeps the last.
type slowPods struct {
	clock   *clocktesting.FakeClock
	latency time.Duration
	last    string
}

func (p *slowPods) Patch(
	_ context.Context, pod *corev1.Pod, _ types.PatchType, data []byte, _ ...string,
) (*corev1.Pod, error) {
	p.clock.Step(p.latency)
	p.last = string(data)
	return pod, nil
}

func TestASlowWriteLeavesTheKubeletItsTimeToRenewFiles(t *testing.T) {
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for latency, want := range map[time.Duration]string{
		100 * time.Millisecond: "2030-01-01T00:00:00Z",
		4 * time.Second:        "2030-01-01T00:00:04Z",
	} {
		pods := &slowPods{clock: clocktesting.NewFakeClock(began), latency: latency}

		if err := refreshFiles(t.Context(), pods, &corev1.Pod{}, pods.clock); err != nil {
			t.Fatal(err)
		}

		if !strings.Contains(pods.last, want) {
			t.Errorf("with writes of %v the last is %s, want the time %s", latency, pods.last, want)
		}
	}
}
