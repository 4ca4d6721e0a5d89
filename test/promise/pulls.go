package promise

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// silentAfter is how long a daemon may leave a pull unanswered and keep its slot.
const silentAfter = 30 * time.Second

type job struct {
	*v1alpha1.ImagePullJob
	// parallelism is the highest that it has had.
	parallelism int
	// pulling and pulled are sets of nodes.
	pulling, pulled map[string]bool
}

func (j *job) running() bool {
	return j != nil && j.DeletionTimestamp == nil && j.Status.CompletionTime == nil
}

func parallelismOf(spec *v1alpha1.ImagePullJobTemplate) int {
	if spec.Parallelism == nil {
		return 1
	}
	return spec.Parallelism.IntValue()
}

func (c *Checker) observeJob(change Change, object *v1alpha1.ImagePullJob) error {
	j := c.jobs[object.UID]
	if j == nil {
		j = &job{pulling: map[string]bool{}, pulled: map[string]bool{}}
	}
	j.ImagePullJob, j.parallelism = object, max(j.parallelism, parallelismOf(&object.Spec.ImagePullJobTemplate))
	keep(c.jobs, object.UID, j, change.Gone)
	c.deletedJobs[object.UID] = change.Gone
	if int(object.Status.Succeeded) > len(j.pulled) {
		return Broken(Truthful, "job %s reports %d nodes with the image, and %d have pulled it", object.Name, object.Status.Succeeded, len(j.pulled))
	}
	return nil
}

func canPull(node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return (c.Type == corev1.NodeReady) != (c.Status == corev1.ConditionTrue)
	})
}

func (c *Checker) observeNode(change Change, node *corev1.Node) {
	keep(c.nodes, node.Name, node, change.Gone)
	if change.Gone || !canPull(node) {
		c.Impaired(node.Name)
	}
}

// Impaired says that a node's daemon has been down. Like a node that was not Ready, it may then pull beyond parallelism.
func (c *Checker) Impaired(node string) { c.impaired[node] = true }

// entry is one pull of a NodeImage, with the daemon's answer to it if there is one.
type entry struct {
	*v1alpha1.ImageTagSpec
	phase v1alpha1.ImagePullPhase
}

func entriesOf(nodeImage *v1alpha1.NodeImage) (entries []entry) {
	if nodeImage == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(nodeImage.Spec.Images)) {
		for _, tag := range nodeImage.Spec.Images[name].Tags {
			e := entry{ImageTagSpec: &tag}
			for _, answer := range nodeImage.Status.ImageStatuses[name].Tags {
				if answer.Tag == tag.Tag && answer.Version == tag.Version {
					e.phase = answer.Phase
				}
			}
			entries = append(entries, e)
		}
	}
	return entries
}

// runsFor reports whether the pull is under way on the job's own terms.
func (e entry) runsFor(job types.UID) bool {
	return e.phase != v1alpha1.ImagePhaseSucceeded && e.phase != v1alpha1.ImagePhaseFailed &&
		slices.ContainsFunc(e.Claims, func(claim v1alpha1.PullClaim) bool { return claim.UID == job && claim.Result == nil && !claim.Waiting })
}

func (c *Checker) observeNodeImage(change Change, nodeImage *v1alpha1.NodeImage) error {
	node := nodeImage.Name
	if daemon := nodeImage.Status.Daemon; change.Gone || (daemon != nil && !daemon.CanPull) || c.silent(node, change.At) {
		c.Impaired(node)
	}
	keep(c.nodeImages, node, nodeImage, change.Gone)
	entries := entriesOf(c.nodeImages[node])
	for _, j := range inOrder(c.jobs) {
		wasPulling := j.pulling[node]
		delete(j.pulling, node)
		for _, e := range entries {
			if e.runsFor(j.UID) {
				j.pulling[node] = true
			} else if e.phase == v1alpha1.ImagePhaseSucceeded && slices.ContainsFunc(e.OwnerReferences, func(ref corev1.ObjectReference) bool { return ref.UID == j.UID }) {
				j.pulled[node] = true
			}
		}
		if wasPulling || !j.pulling[node] {
			continue
		}
		busy := slices.DeleteFunc(slices.Sorted(maps.Keys(j.pulling)), func(node string) bool { return c.impaired[node] || c.silent(node, change.At) })
		if len(busy) > j.parallelism {
			return Broken(Parallelism, "job %s allows %d and pulls on %v", j.Name, j.parallelism, busy)
		}
	}
	return nil
}

func (c *Checker) silent(node string, now time.Time) bool {
	return slices.ContainsFunc(entriesOf(c.nodeImages[node]), func(e entry) bool {
		return e.phase == "" && e.CreatedAt != nil && now.Sub(e.CreatedAt.Time) > silentAfter
	})
}

func (c *Checker) pullsAtRest() error {
	for _, j := range inOrder(c.jobs) {
		s := &j.Status
		settled := s.ObservedGeneration == j.Generation && j.Spec.CompletionPolicy.Type == v1alpha1.Never && s.Succeeded+s.Failed+s.Active == s.Desired
		if j.DeletionTimestamp != nil || (j.running() && !settled && !strings.Contains(s.Message, "parallelism is 0")) {
			return Broken(Converges, "job %s has finalizers %v and reports %+v", j.Name, j.Finalizers, *s)
		}
	}
	for _, list := range inOrder(c.lists) {
		if s := &list.Status; int(s.Completed) != len(list.Spec.Images) && s.Active == 0 && parallelismOf(&list.Spec.ImagePullJobTemplate) > 0 {
			return Broken(Converges, "list %s reports %+v", list.Name, *s)
		}
	}
	if nodes, nodeImages := slices.Sorted(maps.Keys(c.nodes)), slices.Sorted(maps.Keys(c.nodeImages)); !slices.Equal(nodes, nodeImages) {
		return Broken(Converges, "the nodes are %v and the NodeImages %v", nodes, nodeImages)
	}
	for _, nodeImage := range inOrder(c.nodeImages) {
		for _, e := range entriesOf(nodeImage) {
			for _, ref := range e.OwnerReferences {
				if c.deletedJobs[ref.UID] {
					return Broken(Converges, "NodeImage %s still lists the deleted job %s", nodeImage.Name, ref.Name)
				}
			}
		}
	}
	return nil
}
