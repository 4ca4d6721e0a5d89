package imagepulljob

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/image/pulljob"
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
	matches := pulljob.NodeTest(&s.job.Spec.ImagePullJobTemplate, s.options, s.podNodes)
	names := sets.New[string]()
	if selector := s.job.Spec.Selector; selector != nil {
		names.Insert(selector.Names...)
	}
	var result selection
	for _, t := range s.targets {
		switch {
		case t.eligible != nil && matches(t.eligible):
			result.selected = append(result.selected, t)
			names.Delete(t.name)
		case t.nodeImage != nil:
			result.others = append(result.others, t)
		}
	}
	result.unknownNames = sets.List(names)
	return result
}
