package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const templateHashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// stragglersWithin is how long after a commit a ReplicaSet may still make pods of its previous template, since its
// controller reads a cache. It also allows for the difference between Berth's clock and the API server's.
const stragglersWithin = time.Minute

// comparableTemplate is a template as a Deployment's ControllerRevision holds it.
func comparableTemplate(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	defaulted := podtemplate.Defaulted(template)
	delete(defaulted.Labels, templateHashLabel)
	return defaulted
}

// SameTemplate reports whether two templates are the same but for the label that tells ReplicaSets apart.
func SameTemplate(a, b *corev1.PodTemplateSpec) bool {
	return equality.Semantic.DeepEqual(comparableTemplate(a), comparableTemplate(b))
}

func isActive(rs *appsv1.ReplicaSet) bool { return ptr.Deref(rs.Spec.Replicas, 1) > 0 }

// activeOf returns those that are to have pods, by name.
func activeOf(replicaSets []*appsv1.ReplicaSet) []*appsv1.ReplicaSet {
	active := slices.DeleteFunc(slices.Clone(replicaSets), func(rs *appsv1.ReplicaSet) bool { return !isActive(rs) })
	slices.SortFunc(active, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(a.Name, b.Name) })
	return active
}

// UnstoredTemplates returns the templates of a Deployment and of its active ReplicaSets that lack a revision.
// The other kinds' controllers store their own.
func (s Snapshot) UnstoredTemplates() (missing []*corev1.PodTemplateSpec) {
	if s.Workload.Kind != apiobject.Deployment {
		return nil
	}
	var templates []*corev1.PodTemplateSpec
	for _, rs := range activeOf(s.ReplicaSets) {
		templates = append(templates, &rs.Spec.Template)
	}
	for _, written := range append(templates, s.Workload.Template) {
		template := comparableTemplate(written)
		listed := slices.ContainsFunc(missing, func(other *corev1.PodTemplateSpec) bool {
			return SameTemplate(template, other)
		})
		if berthv1alpha1.OptsIn(template) && !listed && s.History.Holding(template, "") == nil {
			missing = append(missing, template)
		}
	}
	return missing
}

// replicaSets are a Deployment's active ones. For another kind there are none.
type replicaSets []replicaSet

type replicaSet struct {
	*appsv1.ReplicaSet
	// revision holds its template; it may be nil.
	revision *revision.Revision
	// earlier are the templates that it has had.
	earlier []earlierTemplate
}

type earlierTemplate struct {
	revision *revision.Revision
	// until is when the last pod can have been made from it.
	until  time.Time
	madeOf func(*corev1.Pod) bool
}

func surveyReplicaSets(snapshot Snapshot, update *revision.Revision) (active replicaSets) {
	for _, object := range activeOf(snapshot.ReplicaSets) {
		rs := replicaSet{ReplicaSet: object}
		rs.revision = snapshot.History.Holding(comparableTemplate(&object.Spec.Template), "")
		// One that no commit has touched has had only its own template.
		if metav1.HasLabel(object.ObjectMeta, berthv1alpha1.TemplateSinceLabel) {
			rs.earlier = earlierTemplates(snapshot.History, rs.revision, update)
		}
		active = append(active, rs)
	}
	return active
}

// earlierTemplates takes the revisions of the ReplicaSet's template and of the Deployment's.
func earlierTemplates(history revision.History, current, wanted *revision.Revision) (earlier []earlierTemplate) {
	for _, r := range history {
		at := supersededAt(r)
		if current != nil && r != current && r.Template != nil && !at.IsZero() {
			madeOf := rollout.MadeFromOlder(r.Template, current.Template, r == wanted)
			earlier = append(earlier, earlierTemplate{r, at.Add(stragglersWithin), madeOf})
		}
	}
	slices.SortStableFunc(earlier, func(a, b earlierTemplate) int { return b.until.Compare(a.until) })
	return earlier
}

// supersededAt is zero for a revision that no ReplicaSet has given up.
func supersededAt(r *revision.Revision) time.Time {
	at, _ := time.Parse(time.RFC3339, r.Annotations[berthv1alpha1.SupersededAtAnnotation])
	return at
}

// of returns the pod's ReplicaSet, or nil.
func (all replicaSets) of(pod *corev1.Pod) *replicaSet {
	for i := range all {
		if metav1.IsControlledBy(pod, all[i]) {
			return &all[i]
		}
	}
	return nil
}

// madeFrom returns the revision from which a pod that Berth has not updated was made, or nil.
func (all replicaSets) madeFrom(pod *corev1.Pod) *revision.Revision {
	rs := all.of(pod)
	if rs == nil {
		return nil
	}
	for _, earlier := range rs.earlier {
		// A later generation was edited by someone, and proves nothing.
		if pod.Generation <= 1 && pod.CreationTimestamp.Time.Before(earlier.until) && earlier.madeOf(pod) {
			return earlier.revision
		}
	}
	return rs.revision
}

// obsoleteRevisions returns those of a Deployment that no pod runs or may yet run. Its ReplicaSets keep its history.
func obsoleteRevisions(f *facts, goal *rollout.Goal) []*revision.Revision {
	revisions := f.workload.Revisions
	if f.Workload.Kind != apiobject.Deployment || revisions.Template == nil {
		return nil
	}
	inUse := sets.New(revisions.Template, goal.Target)
	for _, rs := range f.replicaSets {
		inUse.Insert(rs.revision)
		for _, earlier := range rs.earlier {
			// The marks are in whole seconds, so more than one may be the last.
			if earlier.until.Equal(rs.earlier[0].until) {
				inUse.Insert(earlier.revision)
			}
		}
	}
	for _, pod := range f.active {
		inUse.Insert(pod.Revision)
		if pod.Updating() && pod.Progress.From != "" {
			inUse.Insert(f.History.Named(pod.Progress.From))
		}
	}
	return slices.DeleteFunc(slices.Clone(f.History), inUse.Has)
}
