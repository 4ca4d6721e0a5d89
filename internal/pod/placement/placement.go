// Package placement tells which nodes a pod could be scheduled on, by its selector, affinity and tolerations.
package placement

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Rules are the fields of a pod's spec that rule out nodes, whatever else runs there.
type Rules struct {
	NodeName     string              `json:"nodeName,omitempty"`
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Affinity     *corev1.Affinity    `json:"affinity,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
}

// Of leaves out preferences, and affinities to other pods.
func Of(spec *corev1.PodSpec) Rules {
	rules := Rules{NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}
	if required := requiredBy(spec.Affinity); required != nil {
		nodeAffinity := &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
		rules.Affinity = &corev1.Affinity{NodeAffinity: nodeAffinity}
	}
	return rules
}

func requiredBy(affinity *corev1.Affinity) *corev1.NodeSelector {
	if affinity == nil || affinity.NodeAffinity == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// String returns the rules as Parse reads them.
func (r Rules) String() string {
	text, _ := json.Marshal(r) // these types always encode
	return string(text)
}

// Parse refuses unknown fields, and selectors that could match no node for their syntax alone.
func Parse(text string) (rules Rules, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&rules); err != nil {
		return Rules{}, err
	}
	if _, err := labels.ValidatedSelectorFromSet(rules.NodeSelector); err != nil {
		return Rules{}, err
	}
	if required := requiredBy(rules.Affinity); required != nil {
		_, err = nodeaffinity.NewNodeSelector(required)
	}
	return rules, err
}

// Test returns a function that reports whether the rules allow a node, now or once its passing taints are gone.
func (r Rules) Test() func(*corev1.Node) bool {
	affinity := nodeaffinity.NewRequiredNodeAffinity(r.NodeSelector, r.Affinity)
	return func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node) // a malformed term matches nothing
		if !matches || (r.NodeName != "" && r.NodeName != node.Name) {
			return false
		}
		const withLtAndGt = true
		_, untolerated := corehelpers.FindMatchingUntoleratedTaint(
			klog.Logger{}, node.Spec.Taints, r.Tolerations, keepsPodsAway, withLtAndGt)
		return !untolerated
	}
}

// passingTaints begin the keys of the taints that a node has while it starts, is cordoned or is unwell.
var passingTaints = []string{
	"node.kubernetes.io/",
	"node.cloudprovider.kubernetes.io/",
	"startup-taint.cluster-autoscaler.kubernetes.io/",
	"ignore-taint.cluster-autoscaler.kubernetes.io/",
	"karpenter.sh/unregistered",
}

func keepsPodsAway(taint *corev1.Taint) bool {
	begins := func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) }
	// Cilium and several CSI drivers have a taint with this ending.
	passes := slices.ContainsFunc(passingTaints, begins) || strings.HasSuffix(taint.Key, "/agent-not-ready")
	return !passes && taint.Effect != corev1.TaintEffectPreferNoSchedule
}
