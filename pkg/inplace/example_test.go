package inplace_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/berth-project/berth/pkg/inplace"
)

// Update a pod that belongs to no CloneSet. A fake client stands in for the cluster.
func Example() {
	ctx := context.Background()
	old := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{
			Name:  "app",
			Image: "app:1",
		}},
		ReadinessGates: []corev1.PodReadinessGate{{ConditionType: "InPlaceUpdateReady"}},
	}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default",
			Name:      "mine",
			UID:       "1",
		},
		Spec: old.Spec,
	}
	client := fake.NewClientset(pod).CoreV1()
	updater := inplace.Updater{Pods: inplace.NewClientAdapter(client)}

	next := old.DeepCopy()
	next.Spec.Containers[0].Image = "app:2"
	change, err := updater.Policy.Diff(old, next)
	if err != nil {
		log.Fatal(err)
	}
	target := inplace.Target{
		Revision: "mine-2",
		Template: next,
		Change:   change,
	}
	result, err := updater.Start(ctx, pod, target)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Phase, result.Pod.Spec.Containers[0].Image)

	// This is the kubelet's part.
	pod = result.Pod
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:        "app",
		ContainerID: "new",
		Image:       "app:2",
		State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
	}}
	pod, err = client.Pods("default").UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	if err != nil {
		log.Fatal(err)
	}

	result, err = updater.Advance(ctx, pod, target)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Phase)
	// Output:
	// Restarting app:2
	// Idle
}
