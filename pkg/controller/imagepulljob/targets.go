package imagepulljob

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// target is a node with its NodeImage, and what they mean to any job. It has no node if its
// NodeImage is fake or left over, and no NodeImage if that is about to be made. It never changes.
type target struct {
	name      string
	node      *corev1.Node
	nodeImage *v1alpha1.NodeImage

	// eligible is what a job's selectors look at; nil if no job may choose it. A fake NodeImage has a stand-in.
	eligible *corev1.Node
	platform platform
	obstacle pulltask.Obstacle
	// room is nil without a NodeImage.
	room  *pulltask.Room
	loads []registryLoad
}

func newTarget(name string, node *corev1.Node, nodeImage *v1alpha1.NodeImage) *target {
	t := &target{
		name:      name,
		node:      node,
		nodeImage: nodeImage,
		obstacle:  pulltask.ObstacleOn(node, nodeImage),
	}
	if nodeImage != nil {
		t.room = pulltask.RoomIn(nodeImage)
		t.loads = loadsOf(nodeImage)
	}
	t.eligible = eligibleNode(node, nodeImage)
	if t.eligible != nil {
		t.platform.os = t.eligible.Labels[corev1.LabelOSStable]
		t.platform.arch = t.eligible.Labels[corev1.LabelArchStable]
	}
	return t
}

func eligibleNode(node *corev1.Node, nodeImage *v1alpha1.NodeImage) *corev1.Node {
	switch {
	// A node that has no NodeImage gets one only once it is Ready.
	case nodeImage == nil && pulltask.NodeCondition(node, corev1.NodeReady).Status != corev1.ConditionTrue:
		return nil
	case node != nil:
		return node
	case metav1.HasLabel(nodeImage.ObjectMeta, v1alpha1.FakeNodeImageLabel):
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeImage.Name, Labels: nodeImage.Labels}}
	default:
		return nil
	}
}

// platform groups the nodes that get the same content for an image.
type platform struct{ os, arch string }

func (t *target) hasDaemon() bool { return t.nodeImage != nil && t.nodeImage.Status.Daemon != nil }

// targetCache keeps the targets for all jobs, so that a sync works out only those that changed. The zero value is
// ready to use.
type targetCache struct {
	mu sync.Mutex
	// targets are sorted by name.
	targets    []*target
	nodes      versionSet[corev1.Node]
	nodeImages versionSet[v1alpha1.NodeImage]
}

// update returns the targets that the informers' objects make, by name.
func (c *targetCache) update(nodes []*corev1.Node, nodeImages []*v1alpha1.NodeImage) []*target {
	c.mu.Lock()
	defer c.mu.Unlock()

	goneNodes, addedNodes := c.nodes.replace(nodes)
	for _, node := range goneNodes {
		c.edit(node.Name, func(t *target) { t.node = nil })
	}
	for _, node := range addedNodes {
		if pulltask.Served(node) {
			c.edit(node.Name, func(t *target) { t.node = node })
		}
	}

	goneNodeImages, addedNodeImages := c.nodeImages.replace(nodeImages)
	for _, nodeImage := range goneNodeImages {
		c.edit(nodeImage.Name, func(t *target) { t.nodeImage = nil })
	}
	for _, nodeImage := range addedNodeImages {
		c.edit(nodeImage.Name, func(t *target) { t.nodeImage = nodeImage })
	}
	return slices.Clone(c.targets)
}

// edit replaces a target by one with another node or NodeImage. Other syncs may still be reading the old one.
func (c *targetCache) edit(name string, change func(*target)) {
	compareName := func(t *target, name string) int { return cmp.Compare(t.name, name) }
	i, found := slices.BinarySearchFunc(c.targets, name, compareName)
	if !found {
		c.targets = slices.Insert(c.targets, i, &target{})
	}

	edited := *c.targets[i]
	change(&edited)
	if edited.node == nil && edited.nodeImage == nil {
		c.targets = slices.Delete(c.targets, i, i+1)
		return
	}
	c.targets[i] = newTarget(name, edited.node, edited.nodeImage)
}

// versionSet is a set of cached objects. An informer never changes one, so its address tells it from the next version.
type versionSet[T corev1.Node | v1alpha1.NodeImage] struct {
	round    uint64
	lastSeen map[*T]uint64
}

// replace returns how current differs from the set, which then holds it. An updated object is in both results.
func (v *versionSet[T]) replace(current []*T) (gone, added []*T) {
	if v.lastSeen == nil {
		v.lastSeen = map[*T]uint64{}
	}
	v.round++
	for _, object := range current {
		if v.lastSeen[object] == 0 {
			added = append(added, object)
		}
		v.lastSeen[object] = v.round
	}
	for object, round := range v.lastSeen {
		if round != v.round {
			gone = append(gone, object)
			delete(v.lastSeen, object)
		}
	}
	return gone, added
}
