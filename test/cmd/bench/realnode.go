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
	all := []func() error{func() error { return b.AwaitDaemon(b.ctx, cluster.RealNodeName) }, b.pull("first", "web:v1"), b.pull("second", "web:v2")}
	for round := range *runs {
		all = append(all, b.awaitSilence, func() error {
			return b.measure("cached", daemon.Process, b.pull(fmt.Sprint("cached-", round), "web:v1"))
		})
	}
	for _, heavy := range []bool{true, false} {
		all = append(all, func() error { return b.rollOutOnNode(heavy, false) }, func() error { return b.rollOutOnNode(heavy, true) })
	}
	return steps(append(all, func() error {
		used, err := usageOf(daemon.Process)
		b.results.add("daemon peak", used.peak)
		return err
	})...)
}

// rollOutOnNode updates heavy pods to a new large image in each run, and tiny ones to an image that the node has.
func (b *bench) rollOutOnNode(heavy, deployment bool) error {
	name := map[bool]string{true: "heavy", false: "tiny"}[heavy] + map[bool]string{true: "-deployment", false: "-berth"}[deployment]
	w := b.cloneSets(name, 1, realPods)
	w.deployments, w.maxUnavailable, w.customize = deployment, "25%", func(spec *corev1.PodSpec) {
		spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}}, PeriodSeconds: 1}
		if heavy {
			spec.InitContainers = []corev1.Container{{Name: "init", Image: "web:v1", Args: []string{"sleep", "3"}, ImagePullPolicy: corev1.PullIfNotPresent}}
		}
	}
	if err := steps(w.prepare, w.create); err != nil {
		return err
	}
	for round := range *runs {
		image := fmt.Sprint("web:v", 2-round%2)
		if heavy {
			var err error
			if image, err = b.Registry.PushLarge(b.ctx, fmt.Sprintf("large:%s-%d", name, round), largeImage); err != nil {
				return err
			}
		}
		if err := b.measureOutage(name, w.update(image)); err != nil {
			return err
		}
	}
	return steps(
		func() error {
			_, err := b.Kubectl(b.ctx, "", "delete", "--namespace", name, "deployments,clonesets", "--all")
			return err
		},
		func() error {
			return b.await(func() (bool, error) {
				pods, err := b.Kube.CoreV1().Pods(name).List(b.ctx, metav1.ListOptions{Limit: 1})
				return err == nil && len(pods.Items) == 0, err
			})
		},
	)
}

// measureOutage adds up, over time, how many pods short of all serve in a namespace.
func (b *bench) measureOutage(namespace string, work func() error) error {
	podSeconds, short, since := 0.0, 0, time.Now()
	watch, err := observe.Pods(b.ctx, b.Kube, namespace, func(_, _ *corev1.Pod, serving int) {
		podSeconds += float64(short) * time.Since(since).Seconds()
		short, since = max(realPods-serving, 0), time.Now()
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
