package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Pulls is what the planner knows of images on nodes.
type Pulls struct {
	// Jobs are those that the set controls.
	Jobs []*v1alpha1.ImagePullJob
	// Node returns a node and its NodeImage; either may be nil.
	Node func(name string) (*corev1.Node, *v1alpha1.NodeImage)
	// Refused says that the API server would not store a job.
	Refused bool
}

// PullJobs are the changes to a set's ImagePullJobs.
type PullJobs struct {
	Create, Delete []*v1alpha1.ImagePullJob
	// Widen are copies of stored jobs with another selector or parallelism.
	Widen []*v1alpha1.ImagePullJob
}

// demand is who needs one container's image.
type demand struct {
	nodes, secrets sets.Set[string]
}

// pullAhead keeps one job per new image, on the nodes of the pods that have yet to get it.
// A pause or a partition does not hold the pulls back, so either can be used to warm nodes.
func (p *planner) pullAhead(core []*member) {
	if p.Pulls == nil {
		return
	}
	wanted := sets.New[*v1alpha1.ImagePullJob]()
	demands := p.demands(core)
	for _, container := range slices.SortedFunc(maps.Keys(demands), func(a, b *corev1.Container) int { return cmp.Compare(a.Name, b.Name) }) {
		d := demands[container]
		if job := p.pullJobFor(container); job != nil {
			wanted.Insert(job)
			p.widen(job, d.nodes)
		} else if !p.Pulls.Refused && d.nodes.Len() > 0 &&
			!slices.ContainsFunc(p.Pulls.Jobs, func(other *v1alpha1.ImagePullJob) bool { return other.Name == p.pullJobName(container) }) {
			p.plan.PullJobs.Create = append(p.plan.PullJobs.Create, p.newPullJob(container, d))
		}
	}
	for _, job := range p.Pulls.Jobs {
		if !wanted.Has(job) && job.DeletionTimestamp == nil {
			p.plan.PullJobs.Delete = append(p.plan.PullJobs.Delete, job)
		}
	}
}

func (p *planner) demands(core []*member) map[*corev1.Container]demand {
	if !p.canUpdate() {
		return nil
	}
	// Until enough updated pods are ready, only the next wave's nodes pull.
	var nextWave sets.Set[*member]
	if count(p.active, func(m *member) bool { return m.updated && m.ready }) < p.options.pullAheadAfter {
		due := p.due(core)
		nextWave = sets.New(due[:min(len(due), max(p.limits.wave()-count(core, func(m *member) bool { return m.updated && !m.available }), 0))]...)
	}
	demands := map[*corev1.Container]demand{}
	for _, m := range filter(core, isOld) {
		for container := range p.imagesToPull(m) {
			if _, err := p.keyOf(container); err != nil {
				continue
			}
			if _, known := demands[container]; !known {
				demands[container] = demand{sets.New[string](), sets.New[string]()}
			}
			if !m.hasAction && (nextWave == nil || nextWave.Has(m)) && !demands[container].nodes.Has(m.Spec.NodeName) && !p.nodeHas(m.Spec.NodeName, container) {
				demands[container].nodes.Insert(m.Spec.NodeName)
			}
			for _, secret := range m.Spec.ImagePullSecrets {
				demands[container].secrets.Insert(secret.Name)
			}
		}
	}
	return demands
}

func (p *planner) pullJobName(container *corev1.Container) string {
	return p.Update.Name + "-" + container.Name
}

// pullJobFor returns the stored job that pulls the container's image as the set now wants it, or nil.
func (p *planner) pullJobFor(container *corev1.Container) *v1alpha1.ImagePullJob {
	for _, job := range p.Pulls.Jobs {
		timeout, _ := pulltask.Attempts(job.Spec.PullPolicy)
		if job.Name == p.pullJobName(container) && job.DeletionTimestamp == nil && job.Spec.Image == p.imageOf(container) &&
			int(timeout) == p.options.pullTimeoutSeconds && job.Spec.CompletionPolicy.Type == v1alpha1.Never && job.Spec.Selector != nil {
			return job
		}
	}
	return nil
}

// widen only ever adds nodes, which spares the job a write for each updated pod.
func (p *planner) widen(job *v1alpha1.ImagePullJob, nodes sets.Set[string]) {
	listed, parallelism := sets.New(job.Spec.Selector.Names...), intstr.FromInt(p.options.pullParallelism)
	if !listed.IsSuperset(nodes) || job.Spec.Parallelism == nil || *job.Spec.Parallelism != parallelism {
		wider := job.DeepCopy()
		wider.Spec.Selector, wider.Spec.Parallelism = &v1alpha1.ImagePullJobNodeSelector{Names: sets.List(listed.Union(nodes))}, &parallelism
		p.plan.PullJobs.Widen = append(p.plan.PullJobs.Widen, wider)
	}
}

func (p *planner) newPullJob(container *corev1.Container, d demand) *v1alpha1.ImagePullJob {
	job := &v1alpha1.ImagePullJob{ObjectMeta: metav1.ObjectMeta{
		Name:            p.pullJobName(container),
		Labels:          maps.Clone(p.Update.Template.Labels),
		Annotations:     map[string]string{v1alpha1.RetryFailedAnnotation: "true"},
		OwnerReferences: []metav1.OwnerReference{Kind.ControllerRef(p.Set)},
	}}
	metav1.SetMetaDataLabel(&job.ObjectMeta, revision.HashLabel, revision.Hash(p.Update.Name))
	job.Spec = v1alpha1.ImagePullJobSpec{Image: p.imageOf(container), ImagePullJobTemplate: v1alpha1.ImagePullJobTemplate{
		PullSecrets:      sets.List(d.secrets.Delete("")),
		Selector:         &v1alpha1.ImagePullJobNodeSelector{Names: sets.List(d.nodes)},
		Parallelism:      new(intstr.FromInt(p.options.pullParallelism)),
		PullPolicy:       &v1alpha1.PullPolicy{TimeoutSeconds: new(int32(p.options.pullTimeoutSeconds)), BackoffLimit: new(int32(1))},
		CompletionPolicy: v1alpha1.CompletionPolicy{Type: v1alpha1.Never},
		SandboxConfig:    pulltask.SandboxWithin(job.Labels, p.Update.Template.Annotations),
		ImagePullPolicy:  container.ImagePullPolicy,
	}}
	if container.ImagePullPolicy != corev1.PullAlways {
		job.Spec.ImagePullPolicy = corev1.PullIfNotPresent
	}
	return job
}
