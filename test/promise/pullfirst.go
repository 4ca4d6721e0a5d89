package promise

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// JobRefused says that a write of a pull job has failed. A rollout may then go on without pulling first, for a time.
func (c *Checker) JobRefused(now time.Time) { c.jobRefusedAt = now }

// takesForUpdate reports whether the write takes a pod out of service for an in-place update to the template.
func (w write) takesForUpdate() bool {
	takes := inService(w.before) && !inService(w.after) && alive(w.after)
	// A pod that was let into its hook has been judged then.
	return takes && state(w.after) != v1alpha1.LifecycleStatePreparingDelete && !w.allowed(w.rollsBack)
}

// replacesForUpdate reports whether the write gives up a pod in service for a new pod of the template.
func (w write) replacesForUpdate() bool {
	return !w.allowed(func(t terms) bool { return !w.replaces(t) || w.rollsBack(t) })
}

// checkPullFirst judges a drain or a replacement.
func (c *Checker) checkPullFirst(w write, template *corev1.PodTemplateSpec) error {
	if !w.takesForUpdate() && !w.replacesForUpdate() {
		return nil
	}
	return c.checkNodeHasImages(w, template)
}

// checkNodeHasImages passes once the pod's node has the template's images, or cannot be expected to get them.
func (c *Checker) checkNodeHasImages(w write, template *corev1.PodTemplateSpec) error {
	if w.allowed(func(t terms) bool { return !t.pullFirst }) {
		return nil
	}
	// An unscheduled pod has no node to wait for.
	if w.mayHaveSeen(func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }) {
		return nil
	}
	spec, admitted := c.newPodOf(template)
	if !admitted || !c.daemonHelps(w) {
		return nil // checkKnownToFail judges a refusal
	}

	for _, container := range longRunning(spec) {
		if err := c.checkPulled(w, template, &container); err != nil {
			return err
		}
	}
	return nil
}

// checkPulled judges a drain by one container, which is as admission makes it from the template.
func (c *Checker) checkPulled(w write, template *corev1.PodTemplateSpec, container *corev1.Container) error {
	running := containerNamed(longRunning(&w.before.Spec), container.Name)
	if running == nil || running.Image == container.Image || running.ImagePullPolicy == corev1.PullNever {
		return nil
	}
	nodeName := w.before.Spec.NodeName
	node, image := c.puller(nodeName), nameOf(container.Image)
	if node.pulled[image] > 0 || node.failed[image] > 0 || c.waitedInVain(w, container.Image) {
		return nil
	}
	// Once its first node cannot find an image, a job asks no other.
	cannotFind := func(p *puller) bool { return p.missing[image] > 0 }
	if !slices.ContainsFunc(inOrder(c.pullers), cannotFind) {
		return Broken(PullFirst, "%s is given up before %s has %s", w.before.Name, nodeName, container.Image)
	}
	// Where admission rewrites names, the kubelet may be given one that exists.
	written := containerNamed(longRunning(&template.Spec), container.Name)
	if written != nil && written.Image == container.Image {
		return Broken(KnownToFail, "%s is given up for %s, which does not exist", w.before.Name, container.Image)
	}
	return nil
}

func containerNamed(containers []corev1.Container, name string) *corev1.Container {
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	return &containers[i]
}

// daemonHelps reports whether Berth knew the pod's node to have a daemon that could be asked.
func (c *Checker) daemonHelps(w write) bool {
	node := c.puller(w.before.Spec.NodeName)
	hasDaemon := node.daemonVersion > 0 && node.daemonVersion <= w.PullsSeen
	impaired := node.impaired || node.impairedVersion > w.PullsSeen
	refused := !c.jobRefusedAt.IsZero() && w.At.Sub(c.jobRefusedAt) < longestLag
	return hasDaemon && !impaired && !refused
}

// waitedInVain reports whether the set's job for an image has had its time, as far as Berth could see.
func (c *Checker) waitedInVain(w write, image string) bool {
	acknowledged := c.puller(w.before.Spec.NodeName).acknowledged[nameOf(image)]
	for _, j := range c.jobs {
		if j.Spec.Image != image || !metav1.IsControlledBy(j, w.pod.set) {
			continue
		}
		// The API server rounds times down to a second.
		patience := silentAfter - time.Second
		underWay := j.running() && acknowledged > 0 && acknowledged <= w.PullsSeen
		if underWay && j.Spec.PullPolicy != nil && j.Spec.PullPolicy.TimeoutSeconds != nil {
			patience += time.Duration(*j.Spec.PullPolicy.TimeoutSeconds) * time.Second
		}
		if w.At.Sub(j.createdAt) >= patience {
			return true
		}
	}
	return false
}
