package imagepulljob

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// validate returns what is wrong with a spec that the CRD's schema accepted, or "".
func validate(spec *v1alpha1.ImagePullJobSpec) string {
	if spec.DecodeError != "" {
		return "the spec cannot be decoded: " + spec.DecodeError
	}
	if _, err := imageref.Parse(spec.Image); err != nil {
		return "spec.image: " + err.Error()
	}
	if err := pulltask.CheckSandbox(spec.SandboxConfig); err != nil {
		return "spec.sandboxConfig: " + err.Error()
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

// chooseTargets returns the job's nodes by name, the other nodes that it may have asked
// before its selection changed, and the names in its selector that match none.
func chooseTargets(s *snapshot) (targets, others []*target, unknown []string) {
	chosen, names := selection(s)
	for _, t := range s.roster {
		if t.eligible && chosen(t) {
			targets = append(targets, t)
			names.Delete(t.name)
		} else if t.nodeImage != nil {
			others = append(others, t)
		}
	}
	return targets, others, sets.List(names)
}

// selection returns the test for a node, and the names that the user gave, if any.
func selection(s *snapshot) (chosen func(*target) bool, names sets.Set[string]) {
	switch spec := &s.job.Spec; {
	case spec.PodSelector != nil:
		nodes := sets.New(s.podNodes...)
		return func(t *target) bool { return nodes.Has(t.name) }, nil
	case spec.Selector == nil:
		return func(*target) bool { return true }, nil
	case spec.Selector.Names != nil:
		names = sets.New(spec.Selector.Names...)
		return func(t *target) bool { return names.Has(t.name) }, names
	default:
		selector, _ := metav1.LabelSelectorAsSelector(&spec.Selector.LabelSelector) // validated
		return func(t *target) bool { return selector.Matches(labels.Set(t.labels)) }, nil
	}
}
