package promise

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// startupTimeout is the controller's default.
const startupTimeout = 5 * time.Minute

func isStartupTaint(taint corev1.Taint) bool { return taint.Key == v1alpha1.StartupTaint }

func isStarting(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isStartupTaint) }

// checkNodeWrite allows Berth only to remove the startup taint, and only from a node that has its images or its time.
func (c *Checker) checkNodeWrite(change Change, before, after *corev1.Node) error {
	if !change.ByBerth || before == nil {
		return nil
	}
	wanted := before.DeepCopy()
	wanted.Spec.Taints = slices.DeleteFunc(wanted.Spec.Taints, isStartupTaint)
	if !equality.Semantic.DeepEqual(wanted.Spec, after.Spec) || !labels.Equals(before.Labels, after.Labels) {
		return Broken(Startup, "Berth has changed %s from %+v to %+v", after.Name, before.Spec, after.Spec)
	}
	if change.At.Sub(after.CreationTimestamp.Time) >= startupTimeout {
		return nil
	}
	for _, j := range inOrder(c.jobs) {
		node, image := c.puller(after.Name), nameOf(j.Spec.Image)
		answered := node.pulled[image] > 0 || node.missing[image] > 0
		if !answered && j.standsFor(after) && j.changedAt <= change.PullsSeen && node.changedAt <= change.PullsSeen {
			return Broken(Startup, "%s is let go before it has %s", after.Name, j.Spec.Image)
		}
	}
	return nil
}

// standsFor reports whether a job that never ends has an image for the node. It knows no placement.
func (j *job) standsFor(node *corev1.Node) bool {
	spec := &j.Spec.ImagePullJobTemplate
	_, placed := j.Annotations[v1alpha1.PlacementAnnotation]
	standing := j.running() && spec.CompletionPolicy.Type == v1alpha1.Never && parallelismOf(spec) > 0
	notFound := slices.ContainsFunc(j.Status.Errors, func(e v1alpha1.NodeError) bool {
		return e.Reason == v1alpha1.PullNotFound
	})
	switch {
	case !standing, placed, notFound, spec.PodSelector != nil:
		return false
	case spec.Selector == nil:
		return true
	case spec.Selector.Names != nil:
		return slices.Contains(spec.Selector.Names, node.Name)
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec.Selector.LabelSelector)
	return err == nil && selector.Matches(labels.Set(node.Labels))
}

func (c *Checker) startupAtRest() error {
	for _, node := range inOrder(c.nodes) {
		if isStarting(node) {
			return Broken(Startup, "%s still has its startup taint", node.Name)
		}
	}
	return nil
}
