package promise

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// silentAfter is how long a daemon may leave a pull unanswered and keep its slot.
const silentAfter = 30 * time.Second

type job struct {
	*v1alpha1.ImagePullJob
	// createdAt is by the clock of the changes.
	createdAt time.Time
	// changedAt is the version of its last change, other than to its counts.
	changedAt int64
	// earlierLimit is the highest parallelism since the status last described the spec. It
	// still holds for earlierAsks more pulls, which may have been on their way by then.
	earlierLimit, earlierAsks int
	// reselected says that the selector has changed since the status last described the spec.
	reselected bool
	// acknowledgedAt is when the status came to describe the spec.
	acknowledgedAt time.Time
	// pulling and pulled are sets of nodes. excused are the nodes of pulling that have given up their slots.
	pulling, pulled, excused map[string]bool
}

// limitOfNextPull returns the parallelism that a pull which starts now may have been asked for under.
func (j *job) limitOfNextPull(change Change) int {
	limit := parallelismOf(&j.Spec.ImagePullJobTemplate)
	onItsWay := change.ByBerth && change.PlannedAt.Before(j.acknowledgedAt)
	if j.Status.ObservedGeneration != j.Generation || onItsWay {
		return max(limit, j.earlierLimit)
	}
	if j.earlierAsks > 0 {
		j.earlierAsks--
		return max(limit, j.earlierLimit)
	}
	j.earlierLimit = 0
	return limit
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
		j = &job{
			ImagePullJob: object,
			createdAt:    change.At,
			pulling:      map[string]bool{},
			pulled:       map[string]bool{},
			excused:      map[string]bool{},
		}
	}
	if j.changedAt == 0 || object.Generation != j.Generation || len(object.Status.Errors) != len(j.Status.Errors) {
		j.changedAt = change.Version
	}
	if object.Generation != j.Generation {
		j.earlierLimit = max(j.earlierLimit, parallelismOf(&j.Spec.ImagePullJobTemplate))
		j.reselected = j.reselected || !equality.Semantic.DeepEqual(object.Spec.Selector, j.Spec.Selector)
	}
	if object.Status.ObservedGeneration != j.Status.ObservedGeneration {
		j.earlierAsks = int(max(object.Status.Active, j.Status.Active))
		// The new status does not count the nodes that the job no longer selects, and the old may not have been stored.
		if j.reselected {
			j.earlierAsks = max(j.earlierAsks, j.earlierLimit-len(j.pulling))
		}
		j.reselected = false
		j.acknowledgedAt = change.At
	}
	j.ImagePullJob = object
	keep(c.jobs, object.UID, j, change.Gone)
	c.deletedJobs[object.UID] = change.Gone
	if int(object.Status.Succeeded) > len(j.pulled) {
		return Broken(Truthful, "job %s reports %d nodes with the image, and %d have pulled it",
			object.Name, object.Status.Succeeded, len(j.pulled))
	}
	return nil
}

func canPull(node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return (c.Type == corev1.NodeReady) != (c.Status == corev1.ConditionTrue)
	})
}

func (c *Checker) observeNode(change Change, node *corev1.Node) error {
	err := c.checkNodeWrite(change, c.nodes[node.Name], node)
	keep(c.nodes, node.Name, node, change.Gone)
	c.puller(node.Name).changedAt = change.Version
	c.reviewNode(node.Name, change.At)
	return err
}

// entry is one pull of a NodeImage, with the daemon's answer to it if there is one.
type entry struct {
	*v1alpha1.ImageTagSpec
	image imageName
	phase v1alpha1.ImagePullPhase
	// missing says that the image is known not to exist.
	missing bool
}

func entriesOf(nodeImage *v1alpha1.NodeImage) (entries []entry) {
	if nodeImage == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(nodeImage.Spec.Images)) {
		for _, tag := range nodeImage.Spec.Images[name].Tags {
			entries = append(entries, entryOf(name, &tag, nodeImage.Status.ImageStatuses[name].Tags))
		}
	}
	return entries
}

func entryOf(name string, tag *v1alpha1.ImageTagSpec, answers []v1alpha1.ImageTagStatus) entry {
	e := entry{ImageTagSpec: tag, image: imageName{name, tag.Tag}}
	for _, answer := range answers {
		if answer.Tag == tag.Tag && answer.Version == tag.Version {
			e.phase = answer.Phase
			e.missing = answer.Reason == v1alpha1.PullNotFound && !answer.Unconfirmed
		}
	}
	return e
}

// runsFor reports whether the pull is under way on the job's own terms.
func (e entry) runsFor(job types.UID) bool {
	return e.unfinished() && slices.ContainsFunc(e.Claims, func(claim v1alpha1.PullClaim) bool {
		return claim.UID == job && claim.Result == nil && !claim.Waiting
	})
}

// succeededFor reports whether the pull has succeeded, and the job is among its owners.
func (e entry) succeededFor(job types.UID) bool {
	isJob := func(ref corev1.ObjectReference) bool { return ref.UID == job }
	return e.phase == v1alpha1.ImagePhaseSucceeded && slices.ContainsFunc(e.OwnerReferences, isJob)
}

func (c *Checker) observeNodeImage(change Change, nodeImage *v1alpha1.NodeImage) error {
	node := nodeImage.Name
	c.reviewNode(node, change.At) // the change may end a silence
	earlier := entriesOf(c.nodeImages[node])
	keep(c.nodeImages, node, nodeImage, change.Gone)
	c.reviewNode(node, change.At)
	entries := entriesOf(c.nodeImages[node])
	c.puller(node).noteAnswers(entries, change.Version)
	for _, j := range inOrder(c.jobs) {
		wasPulling := j.pulling[node]
		j.noteEntries(node, entries)
		if wasPulling || !j.pulling[node] {
			continue
		}
		// A lagging cache may yet show the node as it was.
		j.excused[node] = c.puller(node).impairedWithin(longestLag, change.At)
		if err := c.checkParallelism(j, change); err != nil {
			return err
		}
	}
	return c.checkRegistryLimit(change, node, earlier)
}

// noteEntries records whether a node is pulling for the job, or has pulled.
func (j *job) noteEntries(node string, entries []entry) {
	delete(j.pulling, node)
	for _, e := range entries {
		if e.runsFor(j.UID) {
			j.pulling[node] = true
		} else if e.succeededFor(j.UID) {
			j.pulled[node] = true
		}
	}
	if !j.pulling[node] {
		delete(j.excused, node)
	}
}

// checkParallelism judges a change that starts one of the job's pulls.
func (c *Checker) checkParallelism(j *job, change Change) error {
	holdsNoSlot := func(node string) bool { return j.excused[node] || c.silent(node, change.At) }
	busy := slices.DeleteFunc(slices.Sorted(maps.Keys(j.pulling)), holdsNoSlot)
	limit := j.limitOfNextPull(change)
	if len(busy) > limit {
		return Broken(Parallelism, "job %s allows %d and pulls on %v", j.Name, limit, busy)
	}
	return nil
}

func (c *Checker) silent(node string, now time.Time) bool {
	return slices.ContainsFunc(entriesOf(c.nodeImages[node]), func(e entry) bool {
		return e.phase == "" && e.CreatedAt != nil && now.Sub(e.CreatedAt.Time) > silentAfter
	})
}

// mayRest reports whether the job has ended, or has a reason to be still running in a settled cluster.
func (j *job) mayRest() bool {
	if j.DeletionTimestamp != nil {
		return false
	}
	s := &j.Status
	allCounted := s.ObservedGeneration == j.Generation && s.Succeeded+s.Failed+s.Active == s.Desired
	settled := allCounted && j.Spec.CompletionPolicy.Type == v1alpha1.Never
	return !j.running() || settled || strings.Contains(s.Message, "parallelism is 0")
}

func (c *Checker) pullsAtRest() error {
	for _, j := range inOrder(c.jobs) {
		if !j.mayRest() {
			return Broken(Converges, "job %s has finalizers %v and reports %+v", j.Name, j.Finalizers, j.Status)
		}
	}
	for _, list := range inOrder(c.lists) {
		unfinished := int(list.Status.Completed) != len(list.Spec.Images)
		if unfinished && list.Status.Active == 0 && parallelismOf(&list.Spec.ImagePullJobTemplate) > 0 {
			return Broken(Converges, "list %s reports %+v", list.Name, list.Status)
		}
	}
	return cmp.Or(c.nodeImagesAtRest(), c.startupAtRest())
}

func (c *Checker) nodeImagesAtRest() error {
	// A virtual kubelet's node gets no NodeImage, and one that is marked as fake needs no node.
	nodes := slices.DeleteFunc(slices.Sorted(maps.Keys(c.nodes)), func(name string) bool {
		return c.nodes[name].Labels["type"] == "virtual-kubelet"
	})
	nodeImages := slices.DeleteFunc(slices.Sorted(maps.Keys(c.nodeImages)), func(name string) bool {
		_, fake := c.nodeImages[name].Labels[v1alpha1.FakeNodeImageLabel]
		return fake
	})
	if !slices.Equal(nodes, nodeImages) {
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
