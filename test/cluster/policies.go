package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// betaFlags returns what makes the API server serve MutatingAdmissionPolicy in the versions where that is a beta.
func (c *Cluster) betaFlags(ctx context.Context) ([]string, error) {
	output, err := exec.CommandContext(ctx, c.Sandbox.Programs["kube-apiserver"], "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("asking kube-apiserver for its version: %w", err)
	}
	server, err := version.ParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(output)), "Kubernetes "))
	if err != nil {
		return nil, err
	}
	if minor := server.Minor(); minor != 34 && minor != 35 {
		return nil, nil
	}
	return []string{
		"--feature-gates=MutatingAdmissionPolicy=true",
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true",
	}, nil
}

// findPolicyVersion returns the newest version in which MutatingAdmissionPolicy is served, or "".
func (c *Cluster) findPolicyVersion() (string, error) {
	isPolicy := func(resource metav1.APIResource) bool { return resource.Name == "mutatingadmissionpolicies" }
	for _, candidate := range []string{"v1", "v1beta1"} {
		served, err := c.Kube.Discovery().ServerResourcesForGroupVersion("admissionregistration.k8s.io/" + candidate)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(served.APIResources, isPolicy) {
			return candidate, nil
		}
	}
	return "", nil
}

func (c *Cluster) applyPolicies(ctx context.Context) error {
	if c.PolicyVersion == "" {
		return nil
	}
	_, err := c.Kubectl(ctx, "", "apply", "-k", "manifests/admission/"+c.PolicyVersion)
	return err
}

// SetPolicies exempts a namespace from the admission policies or ends that, and returns when the change is in force.
func (c *Cluster) SetPolicies(ctx context.Context, namespace string, inForce bool) error {
	if c.PolicyVersion == "" {
		return nil
	}
	const skipExempt = `{"spec": {"matchResources": {"namespaceSelector": {"matchExpressions":
		[{"key": "berth-policies", "operator": "NotIn", "values": ["false"]}]}}}}`
	_, err := c.Kubectl(ctx, "", "patch", "--type=merge", "--patch", skipExempt, "mutatingadmissionpolicybindings",
		"berth-deployment-hold", "berth-gate-condition", "berth-cloneset-gate-condition", "berth-readiness-gate")
	if err != nil {
		return err
	}
	label := fmt.Appendf(nil, `{"metadata": {"labels": {"berth-policies": "%t"}}}`, inForce)
	_, err = c.Kube.CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType, label, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	return c.AwaitPolicies(ctx, namespace, inForce)
}

// AwaitPolicies returns when the API server applies the admission policies in a namespace, or has ceased to. It tries
// only berth-readiness-gate: that is written last, and the server loads them in order.
func (c *Cluster) AwaitPolicies(ctx context.Context, namespace string, inForce bool) error {
	if c.PolicyVersion == "" {
		return nil
	}
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "probe-",
			Labels:       map[string]string{berthv1alpha1.InPlaceLabel: "true"},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "probe", UID: "probe", Controller: new(true)},
			},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:v1"}}},
	}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	return c.Process("kube-apiserver").await(ctx, func(ctx context.Context) error {
		pod, err := c.Kube.CoreV1().Pods(namespace).Create(ctx, probe, dryRun)
		if err != nil {
			return err
		}
		if gotGate := len(pod.Spec.ReadinessGates) > 0; gotGate != inForce {
			return fmt.Errorf("a pod that has opted in gets the readiness gates %v", pod.Spec.ReadinessGates)
		}
		return nil
	})
}
