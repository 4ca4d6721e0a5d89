package cloneset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// revisionCache keeps what is costly to work out from a set's template and revisions.
type revisionCache struct {
	decoder revision.Decoder
	diffs   rollout.Diffs
	// invalid names the revisions from which no pod can be made.
	invalid sets.Set[string]

	// template is the defaulted one of a generation, and holder the revision that was last found to hold it.
	template   *corev1.PodTemplateSpec
	generation int64
	holder     *revision.Revision
}

func newRevisionCache() revisionCache {
	return revisionCache{diffs: rollout.Diffs{}, invalid: sets.New[string]()}
}

// decode drops what was worked out from revisions that have changed.
func (c *revisionCache) decode(set *v1alpha1.CloneSet, objects []*appsv1.ControllerRevision) revision.History {
	history, fresh := c.decoder.History(objects)
	for _, r := range fresh {
		clear(c.diffs)
		// An adopted revision may be from before the selector changed. Its pods would be released at once.
		if r.Template != nil && set.Spec.Selector != nil && !plan.Selects(set, r.Template.Labels) {
			c.invalid.Insert(r.Name)
		}
	}
	return history
}

// findTemplate returns the set's defaulted template, and the revision that holds it or nil.
// It compares the template with the history only when either has changed.
func (c *revisionCache) findTemplate(
	set *v1alpha1.CloneSet, history revision.History,
) (*corev1.PodTemplateSpec, *revision.Revision) {
	if c.template == nil || c.generation != set.Generation {
		c.template = podtemplate.Defaulted(&set.Spec.Template)
		c.generation = set.Generation
		c.holder = nil
	}
	if c.holder == nil || c.holder != history.Named(set.Status.UpdateRevision) {
		c.holder = history.Holding(c.template, set.Status.UpdateRevision)
	}
	return c.template, c.holder
}
