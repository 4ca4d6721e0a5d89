package imagepulljob

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// selection is how a job's selectors divide the targets.
type selection struct {
	// selected are the job's nodes, by name.
	selected []*target
	// others are the remaining nodes with a NodeImage. The job may have asked them before its selection changed.
	others []*target
	// unknownNames are the names in the selector that match no node.
	unknownNames []string
}

func selectTargets(s *snapshot) selection {
	matches, names := selectorOf(s)
	var result selection
	for _, t := range s.targets {
		switch {
		case t.eligible && matches(t):
			result.selected = append(result.selected, t)
			names.Delete(t.name)
		case t.nodeImage != nil:
			result.others = append(result.others, t)
		}
	}
	result.unknownNames = sets.List(names)
	return result
}

// selectorOf returns the test for a node, and the names that the user gave, if any.
func selectorOf(s *snapshot) (matches func(*target) bool, names sets.Set[string]) {
	spec := &s.job.Spec
	switch {
	case spec.PodSelector != nil:
		nodes := sets.New(s.podNodes...)
		return func(t *target) bool { return nodes.Has(t.name) }, nil
	case spec.Selector == nil:
		return func(*target) bool { return true }, nil
	case spec.Selector.Names != nil:
		names = sets.New(spec.Selector.Names...)
		return func(t *target) bool { return names.Has(t.name) }, names
	default:
		selector, _ := metav1.LabelSelectorAsSelector(&spec.Selector.LabelSelector) // validate has parsed it
		return func(t *target) bool { return selector.Matches(labels.Set(t.labels)) }, nil
	}
}
