// Package podtemplate gives pod templates that mean the same the same form, and finds
// where two templates differ.
package podtemplate

import (
	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Defaulted returns a copy with the defaults that the API server would give a
// Deployment's template, except that a container's imagePullPolicy defaults to Always.
//
// Stored revisions pass through here each time they are read, so a default added later
// cannot make a revision differ from its template.
func Defaulted(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	defaulted := template.DeepCopy()
	defaulted.CreationTimestamp = metav1.Time{}

	spec := &defaulted.Spec
	defaultPodFields(spec)
	for i := range spec.InitContainers {
		container := &spec.InitContainers[i]
		defaultContainer(container, pullPolicyForTag(container.Image))
	}
	for i := range spec.Containers {
		container := &spec.Containers[i]
		defaultContainer(container, corev1.PullAlways)
		if spec.HostNetwork {
			dropImpliedHostPorts(container.Ports)
		}
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
	return defaulted
}

func defaultPodFields(spec *corev1.PodSpec) {
	setDefault(&spec.DNSPolicy, corev1.DNSClusterFirst)
	setDefault(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	setDefault(&spec.SchedulerName, corev1.DefaultSchedulerName)
	setDefault(&spec.SecurityContext, &corev1.PodSecurityContext{})
	setDefault(&spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	setDefault(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = ""
	// A pod gets true by default and a template does not, so true and unset mean the same.
	if spec.EnableServiceLinks != nil && *spec.EnableServiceLinks {
		spec.EnableServiceLinks = nil
	}
	roundQuantities(spec.Overhead)
	if spec.Resources != nil {
		roundQuantities(spec.Resources.Requests, spec.Resources.Limits)
	}
}

// dropImpliedHostPorts unsets the host ports that a pod on the host's network gets by default.
// Some OpenKruise versions stored them.
func dropImpliedHostPorts(ports []corev1.ContainerPort) {
	for i, port := range ports {
		if port.HostPort == port.ContainerPort {
			ports[i].HostPort = 0
		}
	}
}

func setDefault[T comparable](field *T, value T) {
	var unset T
	if *field == unset {
		*field = value
	}
}

func pullPolicyForTag(image string) corev1.PullPolicy {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return corev1.PullIfNotPresent
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok && tagged.Tag() == "latest" {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

// roundQuantities rounds up to thousandths, as the API server does: a CPU request of 0.0005 becomes 1m.
func roundQuantities(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, quantity := range list {
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
}

func defaultContainer(c *corev1.Container, pullPolicy corev1.PullPolicy) {
	setDefault(&c.ImagePullPolicy, pullPolicy)
	setDefault(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	setDefault(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	roundQuantities(c.Resources.Requests, c.Resources.Limits)
	for i := range c.Ports {
		setDefault(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			defaultFieldRef(env.ValueFrom.FieldRef)
		}
	}
	defaultProbe(c.LivenessProbe)
	defaultProbe(c.ReadinessProbe)
	defaultProbe(c.StartupProbe)
	if c.Lifecycle != nil {
		defaultHandler(c.Lifecycle.PostStart)
		defaultHandler(c.Lifecycle.PreStop)
	}
}

func defaultHandler(handler *corev1.LifecycleHandler) {
	if handler != nil {
		defaultHTTPGet(handler.HTTPGet)
	}
}

func defaultProbe(probe *corev1.Probe) {
	if probe == nil {
		return
	}
	setDefault(&probe.TimeoutSeconds, 1)
	setDefault(&probe.PeriodSeconds, 10)
	setDefault(&probe.SuccessThreshold, 1)
	setDefault(&probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		setDefault(&probe.GRPC.Service, new(""))
	}
}

func defaultHTTPGet(action *corev1.HTTPGetAction) {
	if action != nil {
		setDefault(&action.Path, "/")
		setDefault(&action.Scheme, corev1.URISchemeHTTP)
	}
}

func defaultFieldRef(selector *corev1.ObjectFieldSelector) {
	if selector != nil {
		setDefault(&selector.APIVersion, "v1")
	}
}
