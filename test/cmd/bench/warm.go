package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

const (
	warmWorkloads = 200
	warmNodes     = 1000
	// joiningNodes is as many as a warm workload's jobs ask at once.
	joiningNodes = 50
)

// keptWarm has every node keep the images of many Deployments, and then adds a node.
func (b *bench) keptWarm() error {
	createAll := func() error { return forEach(b.ctx, warmWorkloads, b.createWarmDeployment) }
	return steps(
		b.startBerth,
		func() error { return b.untilAllWarm(createAll) },
		b.measured("warming", b.growFleet),
		b.awaitSilence, b.measured("warm", b.rest),
		b.stopController, b.startController, b.awaitSilence, b.measured("warm listed", b.rest),
		b.measured("new node", b.addStartingNode),
		b.noteTaintDelay,
	)
}

func (b *bench) untilAllWarm(change func() error) error {
	isWarm := func(object runtime.Object) bool {
		return int(object.(*v1alpha1.ImagePullJob).Status.Succeeded) == b.nodes
	}
	jobs := b.Berth.AppsV1alpha1().ImagePullJobs(metav1.NamespaceDefault)
	return b.watchUntil(jobs.Watch, warmWorkloads, isWarm, change)
}

// growFleet does not wait for the jobs between its steps, since 200 statuses take most of a minute to follow.
func (b *bench) growFleet() error {
	hasAll := func(object runtime.Object) bool {
		return object.(*v1alpha1.NodeImage).Status.Succeeded == warmWorkloads
	}
	nodeImages := b.Berth.AppsV1alpha1().NodeImages()
	first := b.nodes
	b.nodes = warmNodes
	return b.untilAllWarm(func() error {
		for ; first < warmNodes; first += joiningNodes {
			count := min(joiningNodes, warmNodes-first)
			add := func(i int) error { return b.Simulated.Add(b.ctx, simnode.Name(first+i), nil) }
			addAll := func() error { return forEach(b.ctx, count, add) }
			if err := b.watchUntil(nodeImages.Watch, count, hasAll, addAll); err != nil {
				return err
			}
		}
		return nil
	})
}

// createWarmDeployment gives it an image of its own, and no pods.
func (b *bench) createWarmDeployment(i int) error {
	template := podTemplate(podName(i))
	template.Spec.Containers[0].Image = fmt.Sprintf("registry.example/team/app-%d:v1", i)
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{
			Name:        podName(i),
			Annotations: map[string]string{berthv1alpha1.KeepWarmAnnotation: "true"},
		},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(0)),
			Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
			Template: template,
		},
	}
	_, err := b.Kube.AppsV1().Deployments(metav1.NamespaceDefault).Create(b.ctx, deployment, metav1.CreateOptions{})
	return err
}

// addStartingNode returns when the node has lost its startup taint, and has all images.
func (b *bench) addStartingNode() error {
	name := simnode.Name(b.nodes)
	taint := corev1.Taint{Key: v1alpha1.StartupTaint, Effect: corev1.TaintEffectNoSchedule}
	released := func(object runtime.Object) bool {
		node := object.(*corev1.Node)
		return node.Name == name && !slices.Contains(node.Spec.Taints, taint)
	}
	add := func() error { return b.Simulated.Add(b.ctx, name, nil, taint) }
	if err := b.watchUntil(b.Kube.CoreV1().Nodes().Watch, 1, released, add); err != nil {
		return err
	}
	nodeImage, err := b.Berth.AppsV1alpha1().NodeImages().Get(b.ctx, name, metav1.GetOptions{})
	if err == nil && nodeImage.Status.Succeeded != warmWorkloads {
		return fmt.Errorf("the node was let go with %d images", nodeImage.Status.Succeeded)
	}
	return err
}

// noteTaintDelay goes from the simulated daemon's last answer to the controller's write to the node.
func (b *bench) noteTaintDelay() error {
	requests, err := b.requestsBetween(b.daemons.LastAnswerAt(), time.Now())
	for _, r := range requests {
		if r.Resource == "nodes" && r.Writes() {
			b.record("taint", map[string]float64{"delay": r.At.Sub(b.daemons.LastAnswerAt()).Seconds()}, nil)
			return nil
		}
	}
	return cmp.Or(err, errors.New("no write to the node follows the last answer"))
}
