package imagepulljob

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/imageref"
	"github.com/berth-project/berth/internal/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// validate returns what is wrong with a spec that the CRD's schema accepted, or "".
func validate(spec *v1alpha1.ImagePullJobSpec) string {
	if _, err := imageref.Parse(spec.Image); err != nil {
		return "spec.image: " + err.Error()
	}
	if spec.Selector != nil {
		if _, err := metav1.LabelSelectorAsSelector(&spec.Selector.LabelSelector); err != nil {
			return "spec.selector: " + err.Error()
		}
	}
	if spec.PodSelector != nil {
		if _, err := metav1.LabelSelectorAsSelector(&spec.PodSelector.LabelSelector); err != nil {
			return "spec.podSelector: " + err.Error()
		}
	}
	return ""
}

// target is a chosen node. It has no node if its NodeImage is fake, and no NodeImage if that is about to be made.
type target struct {
	name      string
	node      *corev1.Node
	nodeImage *v1alpha1.NodeImage
}

// chooseTargets returns the job's nodes by name, the other nodes that it may have asked
// before its selection changed, and the names in its selector that match none.
func chooseTargets(s *snapshot) (targets, others []target, unknown []string) {
	chosen, names := selection(s)
	nodeImages := make(map[string]*v1alpha1.NodeImage, len(s.nodeImages))
	for _, nodeImage := range s.nodeImages {
		nodeImages[nodeImage.Name] = nodeImage
	}
	for _, node := range s.nodes {
		if !pulltask.Served(node) {
			continue
		}
		nodeImage := nodeImages[node.Name]
		delete(nodeImages, node.Name)
		if chosen(&node.ObjectMeta) && (nodeImage != nil || pulltask.NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue) {
			targets = append(targets, target{node.Name, node, nodeImage})
		} else if nodeImage != nil {
			others = append(others, target{node.Name, node, nodeImage})
		}
	}
	for name, nodeImage := range nodeImages {
		if _, fake := nodeImage.Labels[v1alpha1.FakeNodeImageLabel]; fake && chosen(&nodeImage.ObjectMeta) {
			targets = append(targets, target{name, nil, nodeImage})
		} else {
			others = append(others, target{name, nil, nodeImage})
		}
	}
	slices.SortFunc(targets, func(a, b target) int { return cmp.Compare(a.name, b.name) })

	for _, t := range targets {
		names.Delete(t.name)
	}
	return targets, others, sets.List(names)
}

// selection returns the test for a node, and the names that the user gave, if any.
func selection(s *snapshot) (chosen func(*metav1.ObjectMeta) bool, names sets.Set[string]) {
	switch spec := &s.job.Spec; {
	case spec.PodSelector != nil:
		nodes := sets.New(s.podNodes...)
		return func(node *metav1.ObjectMeta) bool { return nodes.Has(node.Name) }, nil
	case spec.Selector == nil:
		return func(*metav1.ObjectMeta) bool { return true }, nil
	case spec.Selector.Names != nil:
		names = sets.New(spec.Selector.Names...)
		return func(node *metav1.ObjectMeta) bool { return names.Has(node.Name) }, names
	default:
		selector, _ := metav1.LabelSelectorAsSelector(&spec.Selector.LabelSelector) // validated
		return func(node *metav1.ObjectMeta) bool { return selector.Matches(labels.Set(node.Labels)) }, nil
	}
}
