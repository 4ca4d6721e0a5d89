package promise

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// instance is one run of a container.
type instance struct {
	// annotations are the pod's when the instance was first reported. It cannot have started with newer ones.
	annotations map[string]string
}

func statusesOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
}

func (p *pod) noteInstances(object *corev1.Pod) {
	for _, status := range statusesOf(object) {
		if _, known := p.instances[status.ContainerID]; !known && status.ContainerID != "" {
			p.instances[status.ContainerID] = instance{annotations: object.Annotations}
		}
	}
}

// causesRestart tells the annotations that exist to have containers start anew. For the built-in kinds, all do.
func (s *set) causesRestart(key string) bool {
	return s.builtIn() || key == v1alpha1.RestartedAtAnnotation || key == "kubectl.kubernetes.io/restartedAt" ||
		strings.HasPrefix(key, "checksum/")
}

// checkUpdated compares a pod that serves with a new pod of the revision that its label names.
func (c *Checker) checkUpdated(p *pod, before *corev1.Pod) error {
	object := p.latest()
	template := c.templates[revisionOf(object)]
	if template == nil || !passesForUpdated(before, object) || p.endedAsItWas() {
		return nil
	}
	spec, admitted := c.newPodOf(template)
	if !admitted {
		return nil // there is no new pod to compare it with
	}
	difference := differenceFrom(spec, object)
	if difference != "" {
		return Broken(SameAsNew, "%s is ready on revision %s, and %s", object.Name, revisionOf(object), difference)
	}
	for _, container := range longRunning(&template.Spec) {
		image := containerNamed(longRunning(spec), container.Name).Image
		if !c.cluster.Runs(object, container.Name, image) {
			return Broken(Truthful, "%s is ready on revision %s, and container %s does not run %s",
				object.Name, revisionOf(object), container.Name, image)
		}
	}
	for _, status := range statusesOf(object) {
		stale := p.staleIn(&status, template)
		if stale != "" {
			return Broken(SameAsNew, "%s is ready on revision %s, and container %s runs with other %s",
				object.Name, revisionOf(object), status.Name, stale)
		}
	}
	return nil
}

// endedAsItWas reports whether the pod's update was abandoned after its workload had opted out. With no template to go
// back to, it got its earlier revision's label only so that nobody takes it for updated, and nobody does.
func (p *pod) endedAsItWas() bool {
	return p.abandonedAfterOptOut && revisionOf(p.latest()) != p.set.report.updateRevision
}

// passesForUpdated reports whether a status would count the pod as ready on the revision of its label.
func passesForUpdated(before, pod *corev1.Pod) bool {
	if !routed(pod) || (ofBuiltInKind(pod) && !labelledInPlace(pod)) {
		return false
	}
	// The controllers of these kinds read only the label and Ready. So in mid-update the label must not move.
	kind := controllerKind(pod)
	countsByLabel := kind == statefulSetKind || kind == daemonSetKind
	movedInService := revisionOf(before) != revisionOf(pod) && !drainedByBerth(pod)
	return gateOpen(pod) || (countsByLabel && movedInService)
}

// differenceFrom says how a pod's containers differ from those of a new pod, or "".
func differenceFrom(spec *corev1.PodSpec, pod *corev1.Pod) string {
	wanted, live := longRunning(spec), longRunning(&pod.Spec)
	if len(wanted) != len(live) {
		return fmt.Sprintf("it has %d containers, not %d", len(live), len(wanted))
	}
	for i, want := range wanted {
		if live[i].Name != want.Name || live[i].Image != want.Image {
			return fmt.Sprintf("container %s has the image %s, not %s", live[i].Name, live[i].Image, want.Image)
		}
		if !hasResources(&live[i].Resources, &want.Resources) {
			return fmt.Sprintf("container %s has other resources than a new pod", want.Name)
		}
		if !slices.Equal(live[i].Args, want.Args) || !hasVariables(live[i].Env, want.Env) {
			return fmt.Sprintf("container %s has other arguments or variables than a new pod", want.Name)
		}
	}
	return ""
}

// hasVariables allows for variables that Berth or admission adds.
func hasVariables(got, want []corev1.EnvVar) bool {
	isMissing := func(wanted corev1.EnvVar) bool {
		return !slices.ContainsFunc(got, func(v corev1.EnvVar) bool {
			return v.Name == wanted.Name && v.Value == wanted.Value
		})
	}
	return !slices.ContainsFunc(want, isMissing)
}

// longestTrust is how long Berth may go by the answer to a dry run.
const longestTrust = 10*time.Minute + longestLag

// PoliciesChanged says that Berth's admission policies have been installed or removed.
func (c *Checker) PoliciesChanged(now time.Time) { c.policiesChangedAt = now }

// newPodHasGate reports whether Berth must know that a pod could be replaced by one that can be drained.
func (c *Checker) newPodHasGate(t terms, now time.Time) bool {
	if !c.policiesChangedAt.IsZero() && now.Sub(c.policiesChangedAt) < longestTrust {
		return false
	}
	spec, admitted := c.newPodOf(t.template)
	return admitted && listsGate(spec)
}

func (c *Checker) newPodOf(template *corev1.PodTemplateSpec) (spec *corev1.PodSpec, admitted bool) {
	spec, refusal := c.cluster.NewPod(template)
	return spec, refusal == nil
}

// hasResources allows for the requests that the API server fills in from limits.
func hasResources(got, want *corev1.ResourceRequirements) bool {
	requests := corev1.ResourceList{}
	maps.Copy(requests, got.Requests)
	for name := range want.Limits {
		if _, named := want.Requests[name]; !named {
			delete(requests, name)
		}
	}
	return equality.Semantic.DeepEqual(requests, want.Requests) && equality.Semantic.DeepEqual(got.Limits, want.Limits)
}

// staleIn names what a running container of the template has kept from before an update, or "".
func (p *pod) staleIn(status *corev1.ContainerStatus, template *corev1.PodTemplateSpec) string {
	if containerNamed(longRunning(&template.Spec), status.Name) == nil || status.State.Running == nil {
		return ""
	}
	live := containerNamed(longRunning(&p.latest().Spec), status.Name)
	if status.Resources != nil && !status.Resources.Requests.Cpu().Equal(*live.Resources.Requests.Cpu()) {
		return "resources"
	}
	// Only the records tell which restarts an update still owes.
	if p.garbled {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(template.Annotations)) {
		restarts := p.set.causesRestart(key)
		if container, onlyOne := strings.CutSuffix(key, berthv1alpha1.RestartContainerSuffix); onlyOne {
			restarts = container == status.Name
		}
		if restarts && p.instances[status.ContainerID].annotations[key] != template.Annotations[key] {
			return "configuration than " + key + " asks for"
		}
	}
	return ""
}

// checkKnownToFail allows no pod in service to be given up for an update that admission refuses.
func (c *Checker) checkKnownToFail(w write, template *corev1.PodTemplateSpec) error {
	replaces := w.replacesForUpdate()
	if !replaces && !w.takesForUpdate() {
		return nil
	}
	spec, refusal := c.cluster.NewPod(template)
	if refusal != nil {
		return Broken(KnownToFail, "%s leaves service for a template whose pod is refused: %v", w.before.Name, refusal)
	}
	if !replaces && c.cluster.RefusesUpdate(w.before, spec) {
		return Broken(KnownToFail, "%s leaves service for an update that admission refuses", w.before.Name)
	}
	return nil
}
