package main

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

const (
	realPods       = 20
	largeImage     = 64 << 20
	bytesPerSecond = 8 << 20
)

func (b *bench) realNode() error {
	if err := b.startController(); err != nil {
		return err
	}
	daemon, err := b.StartDaemon(b.ctx)
	if err != nil {
		return err
	}
	b.Registry.Repository("large").Throttle(bytesPerSecond)
	all := []func() error{
		func() error { return b.AwaitDaemon(b.ctx, cluster.RealNodeName) },
		b.pull("first", "web:v1"),
		b.pull("second", "web:v2"),
	}
	for round := range *runs {
		all = append(all, b.awaitSilence, func() error {
			return b.measure("cached", daemon.Process, b.pull(fmt.Sprint("cached-", round), "web:v1"))
		})
	}
	for _, rollout := range nodeRollouts {
		all = append(all, func() error { return b.rollOutOnNode(rollout) })
	}
	return steps(append(all, func() error {
		used, err := usageOf(daemon.Process)
		b.results.add("daemon peak", used.peak)
		return err
	})...)
}

// nodeRollout is one way to update the pods of the real node.
type nodeRollout struct {
	name string
	// heavy pods have a slow init container and get a new large image in each run. The others get an image that the
	// node has.
	heavy   bool
	kind    kind
	optedIn bool
}

var nodeRollouts = []nodeRollout{
	{name: "tiny-berth", kind: cloneSets{}},
	{name: "tiny-opted-in", kind: deployments{}, optedIn: true},
	{name: "tiny-deployment", kind: deployments{}},
	{name: "heavy-berth", kind: cloneSets{}, heavy: true},
	{name: "heavy-opted-in", kind: deployments{}, optedIn: true, heavy: true},
	{name: "heavy-deployment", kind: deployments{}, heavy: true},
}

func (r nodeRollout) customize(_ string, spec *corev1.PodSpec) {
	spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}},
		PeriodSeconds: 1,
	}
	if r.heavy {
		spec.InitContainers = []corev1.Container{{
			Name:            "init",
			Image:           "web:v1",
			Args:            []string{"sleep", "3"},
			ImagePullPolicy: corev1.PullIfNotPresent,
		}}
	}
}

func (b *bench) rollOutOnNode(rollout nodeRollout) error {
	name := rollout.name
	w := b.workloadsOf(rollout.kind, name, 1, realPods)
	w.optedIn = rollout.optedIn
	w.maxUnavailable = "25%"
	w.customize = rollout.customize
	create := func() error { return b.measure(name+" scale", nil, w.create) }
	if err := steps(w.prepare, create); err != nil {
		return err
	}
	for round := range *runs {
		image := fmt.Sprint("web:v", 2-round%2)
		if rollout.heavy {
			var err error
			image, err = b.Registry.PushLarge(b.ctx, fmt.Sprintf("large:%s-%d", name, round), largeImage)
			if err != nil {
				return err
			}
		}
		// A kubelet goes on syncing a pod for two seconds after it has become Ready, which would delay the first wave.
		if err := b.awaitSilence(); err != nil {
			return err
		}
		if err := b.measureOutage(name, w.update(image)); err != nil {
			return err
		}
	}
	return b.removeWorkloads(name)
}

// removeWorkloads returns when the namespace's pods have left the node.
func (b *bench) removeWorkloads(namespace string) error {
	_, err := b.Kubectl(b.ctx, "", "delete", "--namespace", namespace, "deployments,clonesets", "--all")
	if err != nil {
		return err
	}
	return b.await(func() (bool, error) {
		pods, err := b.Kube.CoreV1().Pods(namespace).List(b.ctx, metav1.ListOptions{Limit: 1})
		return err == nil && len(pods.Items) == 0, err
	})
}

// measureOutage adds up, over time, how many pods short of all serve in a namespace.
func (b *bench) measureOutage(namespace string, work func() error) error {
	podSeconds := 0.0
	short := 0
	since := time.Now()
	watch, err := observe.Pods(b.ctx, b.Kube, namespace, func(_, _ *corev1.Pod, serving int) {
		podSeconds += float64(short) * time.Since(since).Seconds()
		short = max(realPods-serving, 0)
		since = time.Now()
	})
	if err != nil {
		return err
	}
	err = b.measure(namespace, nil, work)
	_, watchErr := watch.Stop()
	b.results.add(namespace+" outage", podSeconds)
	fmt.Printf("%-20s outage=%.1f\n", namespace, podSeconds)
	return errors.Join(err, watchErr)
}
