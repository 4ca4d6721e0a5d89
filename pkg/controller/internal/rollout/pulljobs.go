package rollout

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

// headStartSeconds is enough to seed a mirror with most images, and bounds how long one slow node holds up a rollout.
const headStartSeconds = "30"

// PullJobs are the changes to a workload's ImagePullJobs.
type PullJobs struct {
	Create, Delete []*v1alpha1.ImagePullJob
	// Widen are copies of stored jobs with another selector or parallelism.
	Widen []*v1alpha1.ImagePullJob
}

// demand is who needs one container's image.
type demand struct {
	nodes, secrets sets.Set[string]
}

// PlanJobs keeps one job per new image, on the nodes of the pods that have yet to get it.
// A pause or a partition does not hold the pulls back, so either can be used to warm nodes.
func (i *Images) PlanJobs(b *Builder, queue Queue, owner metav1.OwnerReference) (changes PullJobs) {
	if i.workload.Pulls == nil {
		return changes
	}
	demands := i.demands(b, queue)
	byName := func(a, b *corev1.Container) int { return cmp.Compare(a.Name, b.Name) }
	wanted := sets.New[*v1alpha1.ImagePullJob]()
	for _, container := range slices.SortedFunc(maps.Keys(demands), byName) {
		d, job := demands[container], i.jobFor(container)
		wanted.Insert(job)
		switch {
		case job == nil && d.nodes.Len() > 0 && i.mayCreateJob(container):
			changes.Create = append(changes.Create, i.newJob(container, d, owner))
		case job != nil && !i.covers(job, d):
			changes.Widen = append(changes.Widen, i.widened(job, d))
		case job == nil && d.nodes.Len() > 0 && i.workload.Pulls.Refused:
			b.alarm.WaitUntil(i.workload.Pulls.RetryAt, b.now)
		}
	}
	for _, job := range i.workload.Pulls.Jobs {
		if !wanted.Has(job) && job.DeletionTimestamp == nil {
			changes.Delete = append(changes.Delete, job)
		}
	}
	return changes
}

func (i *Images) demands(b *Builder, queue Queue) map[*corev1.Container]demand {
	if !i.goal.CanUpdate() {
		return nil
	}
	pullsNow := i.whoPullsNow(queue)
	demands := map[*corev1.Container]demand{}
	for _, pod := range queue.All.Filter(func(pod *Pod) bool { return i.goal.IsOld(pod) || pod.Owed != nil }) {
		needsNode := !b.actedOn.Has(pod.Pod) && (i.goal.IsUpdated(pod) || pullsNow(pod))
		for _, container := range i.needOf(pod).containers {
			i.addDemand(demands, container, pod, needsNode)
		}
	}
	return demands
}

func (i *Images) addDemand(all map[*corev1.Container]demand, container *corev1.Container, pod *Pod, needsNode bool) {
	if _, err := i.keyOf(container); err != nil {
		return
	}
	d, known := all[container]
	if !known {
		d = demand{nodes: sets.New[string](), secrets: sets.New[string]()}
		all[container] = d
	}
	if node := i.needOf(pod).node; needsNode && !d.nodes.Has(node) && !i.nodeHas(node, container) {
		d.nodes.Insert(node)
	}
	secrets := pod.Spec.ImagePullSecrets
	if i.needOf(pod).forNewPod {
		secrets = slices.Concat(secrets, i.goal.Target.Template.Spec.ImagePullSecrets)
	}
	for _, secret := range secrets {
		if secret.Name != "" {
			d.secrets.Insert(secret.Name)
		}
	}
}

// whoPullsNow lets only the next wave's nodes pull, until enough updated pods are ready.
func (i *Images) whoPullsNow(queue Queue) func(*Pod) bool {
	if i.active.Count(i.goal.IsUpdatedAndReady) >= i.workload.Options.PullAheadAfter {
		return func(*Pod) bool { return true }
	}
	underWay := queue.All.Count(func(pod *Pod) bool { return i.goal.IsUpdated(pod) && pod.IsUnavailable() })
	size := min(len(queue.Due), max(i.goal.Limits.Wave()-underWay, 0))
	return sets.New(queue.Due[:size]...).Has
}

func (i *Images) jobName(container *corev1.Container) string {
	return i.goal.Target.Name + "-" + container.Name
}

// jobFor returns the stored job that pulls the container's image as the workload now wants it, or nil.
func (i *Images) jobFor(container *corev1.Container) *v1alpha1.ImagePullJob {
	for _, job := range i.workload.Pulls.Jobs {
		if job.Name == i.jobName(container) && job.DeletionTimestamp == nil && i.pullsAsWanted(job, container) {
			return job
		}
	}
	return nil
}

func (i *Images) pullsAsWanted(job *v1alpha1.ImagePullJob, container *corev1.Container) bool {
	timeout, _ := pulltask.Attempts(job.Spec.PullPolicy)
	samePull := job.Spec.Image == i.imageOf(container) && int(timeout) == i.workload.Options.PullTimeoutSeconds
	return samePull && job.Spec.CompletionPolicy.Type == v1alpha1.Never && job.Spec.Selector != nil
}

// mayCreateJob is false while the name is taken by a job that is on its way out.
func (i *Images) mayCreateJob(container *corev1.Container) bool {
	hasName := func(job *v1alpha1.ImagePullJob) bool { return job.Name == i.jobName(container) }
	return !i.workload.Pulls.Refused && !slices.ContainsFunc(i.workload.Pulls.Jobs, hasName)
}

func (i *Images) parallelism() intstr.IntOrString {
	return intstr.FromInt(i.workload.Options.PullParallelism)
}

func (i *Images) covers(job *v1alpha1.ImagePullJob, d demand) bool {
	sameParallelism := job.Spec.Parallelism != nil && *job.Spec.Parallelism == i.parallelism()
	return sameParallelism && sets.New(job.Spec.Selector.Names...).IsSuperset(d.nodes)
}

// widened only ever adds nodes, which spares the job a write for each updated pod.
func (i *Images) widened(job *v1alpha1.ImagePullJob, d demand) *v1alpha1.ImagePullJob {
	nodes := sets.New(job.Spec.Selector.Names...).Union(d.nodes)
	wider := job.DeepCopy()
	wider.Spec.Selector = &v1alpha1.ImagePullJobNodeSelector{Names: sets.List(nodes)}
	wider.Spec.Parallelism = new(i.parallelism())
	return wider
}

func (i *Images) newJob(container *corev1.Container, d demand, owner metav1.OwnerReference) *v1alpha1.ImagePullJob {
	target := i.goal.Target
	job := &v1alpha1.ImagePullJob{ObjectMeta: metav1.ObjectMeta{
		Name:            i.jobName(container),
		Labels:          maps.Clone(target.Template.Labels),
		OwnerReferences: []metav1.OwnerReference{owner},
		Annotations: map[string]string{
			v1alpha1.RetryFailedAnnotation: "true",
			v1alpha1.HeadStartAnnotation:   headStartSeconds,
		},
	}}
	metav1.SetMetaDataLabel(&job.ObjectMeta, revision.HashLabel, revision.Hash(target.Name))

	job.Spec.Image = i.imageOf(container)
	job.Spec.ImagePullJobTemplate = v1alpha1.ImagePullJobTemplate{
		PullSecrets: sets.List(d.secrets),
		Selector:    &v1alpha1.ImagePullJobNodeSelector{Names: sets.List(d.nodes)},
		Parallelism: new(i.parallelism()),
		PullPolicy: &v1alpha1.PullPolicy{
			TimeoutSeconds: new(int32(i.workload.Options.PullTimeoutSeconds)),
			BackoffLimit:   new(int32(1)),
		},
		CompletionPolicy: v1alpha1.CompletionPolicy{Type: v1alpha1.Never},
		SandboxConfig:    pulltask.SandboxWithin(job.Labels, target.Template.Annotations),
		ImagePullPolicy:  corev1.PullIfNotPresent,
	}
	if container.ImagePullPolicy == corev1.PullAlways {
		job.Spec.ImagePullPolicy = corev1.PullAlways
	}
	return job
}
