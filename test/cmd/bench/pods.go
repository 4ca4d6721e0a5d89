package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-project/berth/test/cluster"
)

func (b *bench) measured(name string, work func() error) func() error {
	return func() error { return b.measure(name, b.controller.Process, work) }
}

func (b *bench) measuredOfKubernetes(name string, work func() error) func() error {
	return func() error { return b.measure(name, b.Process("kube-controller-manager"), work) }
}

func (b *bench) thousandPods() error {
	warmUp, err := b.newFloor("warm-up", inFlight)
	if err != nil {
		return err
	}
	f, err := b.newFloor("floor", 1000)
	if err != nil {
		return err
	}
	larger, err := b.newFloor("larger", 1000)
	if err != nil {
		return err
	}
	set := b.cloneSets("berth", 1, 1000)
	earlier := b.workloadsOf(deployments{}, "earlier", 1, 1000)
	later := b.workloadsOf(deployments{}, "later", 1, 1000)
	floorUpdate := func(name string, p patcher, image string) func() error {
		return func() error { return b.measure(name, nil, func() error { return p.update(image) }) }
	}
	return steps(
		func() error { return larger.likeCloneSets("larger") },
		warmUp.scale, larger.scale, set.prepare, earlier.prepare, later.prepare, b.startBerth,
		func() error { return b.measure("floor scale", nil, f.scale) },
		// A machine's speed drifts, so what Berth is compared with runs both before and after it.
		b.measuredOfKubernetes("deployment scale", earlier.create),
		b.measured("1000 scale", set.create),
		b.measuredOfKubernetes("deployment scale", later.create),
		b.measuredOfKubernetes("deployment update", earlier.update("web:v2")),
		floorUpdate("floor update", patcher{floor: f}, "web:v2"),
		b.measured("1000 update", set.update("web:v2")),
		floorUpdate("larger floor update", patcher{floor: larger}, "web:v2"),
		floorUpdate("floor update", patcher{floor: f}, "web:v3"),
		b.measuredOfKubernetes("deployment update", later.update("web:v2")),
		floorUpdate("clearing floor update", patcher{f, []metav1.ManagedFieldsEntry{{}}}, "web:v2"),
	)
}

// idleFor is how long a controller with nothing to do is measured.
const idleFor = 10 * time.Second

func (b *bench) rest() error { return b.await(elapsed(idleFor)) }

func (b *bench) idle() error {
	return steps(
		b.startBerth, b.measured("idle", b.rest),
		b.measured("unrelated", func() error {
			return forEach(b.ctx, 10_000, func(i int) error {
				template := podTemplate("other")
				pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
				pod.Name = podName(i)
				pod.Spec.SchedulerName = "none"
				_, err := b.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(b.ctx, pod, metav1.CreateOptions{})
				return err
			})
		}),
	)
}

func elapsed(duration time.Duration) func() (bool, error) {
	end := time.Now().Add(duration)
	return func() (bool, error) { return time.Now().After(end), nil }
}

func (b *bench) oneLargeSet() error {
	large := b.cloneSets("large", 1, 10_000)
	small := b.cloneSets("small", 1, 10)
	var editedAt time.Time
	return steps(
		b.startBerth, large.prepare, small.prepare, small.create, b.measured("10000 scale", large.create),
		b.measured("10000 update", func() error {
			beside := make(chan error, 1)
			go func() {
				beside <- steps(large.awaitFirstWave, func() error {
					editedAt = time.Now()
					return small.update("web:v2")()
				})
			}()
			return errors.Join(large.update("web:v2")(), <-beside)
		}),
		func() error { return b.noteFirstWrite("beside", "small", editedAt) },
	)
}

// atScale creates sets and updates them, with nothing beside them.
func atScale(name string, count int, replicas int32) func(*bench) error {
	return func(b *bench) error {
		sets := b.cloneSets("large", count, replicas)
		return steps(
			b.startBerth, sets.prepare,
			b.measured(name+" scale", sets.create),
			b.measured(name+" update", sets.update("web:v2")),
		)
	}
}

func (w *workloads) awaitFirstWave() error {
	return wait.PollUntilContextCancel(w.ctx, 500*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		set, err := w.Berth.AppsV1alpha1().CloneSets(w.namespace).Get(ctx, podName(0), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		rollingOut := set.Status.UpdateRevision != set.Status.CurrentRevision
		return rollingOut && set.Status.UpdatedAvailableReplicas > 0, nil
	})
}

// noteFirstWrite records how long after an edit the controller first wrote in its namespace, and first wrote a pod.
func (b *bench) noteFirstWrite(name, namespace string, editedAt time.Time) error {
	requests, err := b.requestsBetween(editedAt, time.Now())
	for figure, resource := range map[string]string{" first write": "", " first pod write": "pods"} {
		i := slices.IndexFunc(requests, func(r cluster.Request) bool {
			realWrite := r.Writes() && !r.DryRun
			return realWrite && r.Namespace == namespace && strings.HasPrefix(r.Resource, resource)
		})
		if i < 0 {
			return errors.Join(err, errors.New("the audit log has no write for the edit"))
		}
		b.results.add(name+figure, requests[i].DoneAt.Sub(editedAt).Seconds())
		fmt.Printf("%-20s%s after %v\n", name, figure, requests[i].DoneAt.Sub(editedAt))
	}
	return err
}

func (b *bench) manySets() error {
	many := b.cloneSets("many", 1000, 10)
	fresh := b.cloneSets("fresh", 1, 1)
	return steps(
		b.startBerth, many.prepare, fresh.prepare, fresh.create,
		b.measured("sets scale", many.create),
		b.measured("sets update", many.update("web:v2")),
		b.awaitSilence,
		func() error { return b.restart(fresh) },
	)
}

// awaitSilence waits until the controller has cleaned up after the rollouts.
func (b *bench) awaitSilence() error {
	return wait.PollUntilContextCancel(b.ctx, 3*time.Second, false, func(context.Context) (bool, error) {
		requests, err := b.requestsBetween(time.Now().Add(-3*time.Second), time.Now())
		return len(requests) == 0, err
	})
}

// restart edits a set at the moment when a new controller has filled its caches.
func (b *bench) restart(fresh *workloads) error {
	if err := b.stopController(); err != nil {
		return err
	}
	start := time.Now()
	var syncedAt time.Time
	return steps(
		b.startController,
		func() error {
			syncedAt = time.Now()
			return nil
		},
		fresh.update("web:v3"), b.awaitSilence,
		func() error { return b.noteFirstWrite("restart", "fresh", syncedAt) },
		func() error { return b.noteRestartCost(start) },
	)
}

// noteRestartCost records the new controller's memory, and its writes to the sets that nobody has edited.
func (b *bench) noteRestartCost(start time.Time) error {
	requests, err := b.requestsBetween(start, time.Now())
	after, usageErr := usageOf(b.controller.Process)
	writes := slices.DeleteFunc(requests, func(r cluster.Request) bool { return r.Namespace != "many" || !r.Writes() })
	b.results.add("restart writes", float64(len(writes)))
	b.results.add("restart peak", after.peak)
	fmt.Printf("%-20s writes=%d peak=%.0f\n", "restart", len(writes), after.peak)
	return errors.Join(err, usageErr)
}
