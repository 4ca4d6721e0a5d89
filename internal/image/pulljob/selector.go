package pulljob

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// NodeTest returns a function that reports whether a job chooses a node. The podNodes are those of the pods that its
// podSelector selects.
func NodeTest(spec *v1alpha1.ImagePullJobTemplate, options Options, podNodes []string) func(*corev1.Node) bool {
	selects := selectorTest(spec, podNodes)
	if options.allowsNode == nil {
		return selects
	}
	return func(node *corev1.Node) bool { return selects(node) && options.allowsNode(node) }
}

func selectorTest(spec *v1alpha1.ImagePullJobTemplate, podNodes []string) func(*corev1.Node) bool {
	switch {
	case spec.PodSelector != nil:
		return isAmong(podNodes)
	case spec.Selector == nil:
		return func(*corev1.Node) bool { return true }
	case spec.Selector.Names != nil:
		return isAmong(spec.Selector.Names)
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec.Selector.LabelSelector)
	return func(node *corev1.Node) bool { return err == nil && selector.Matches(labels.Set(node.Labels)) }
}

func isAmong(names []string) func(*corev1.Node) bool {
	set := sets.New(names...)
	return func(node *corev1.Node) bool { return set.Has(node.Name) }
}
