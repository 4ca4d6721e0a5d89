package imagepulljob

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// target is a node with its NodeImage, and what they mean to any job. It has no node if its
// NodeImage is fake or left over, and no NodeImage if that is about to be made. It never changes.
type target struct {
	name      string
	node      *corev1.Node
	nodeImage *v1alpha1.NodeImage

	// eligible says that a job may choose it, by these labels.
	eligible bool
	labels   map[string]string
	obstacle pulltask.Obstacle
	// room is nil without a NodeImage.
	room *pulltask.Room
}

func newTarget(name string, node *corev1.Node, nodeImage *v1alpha1.NodeImage) *target {
	t := &target{name: name, node: node, nodeImage: nodeImage, obstacle: pulltask.ObstacleOn(node, nodeImage)}
	if nodeImage != nil {
		t.room = pulltask.RoomIn(nodeImage)
	}
	if node != nil {
		t.labels, t.eligible = node.Labels, nodeImage != nil || pulltask.NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue
	} else if nodeImage != nil {
		t.labels = nodeImage.Labels
		_, t.eligible = t.labels[v1alpha1.FakeNodeImageLabel]
	}
	return t
}

// roster keeps the targets for all jobs, so that a sync works out only those that changed. The zero value is ready to use.
type roster struct {
	mu         sync.Mutex
	targets    []*target
	nodes      versions[corev1.Node]
	nodeImages versions[v1alpha1.NodeImage]
}

// of returns the targets that the cached objects make, by name.
func (r *roster) of(nodes []*corev1.Node, nodeImages []*v1alpha1.NodeImage) []*target {
	r.mu.Lock()
	defer r.mu.Unlock()
	gone, added := r.nodes.replace(nodes)
	for _, node := range gone {
		r.edit(node.Name, func(t *target) { t.node = nil })
	}
	for _, node := range added {
		if pulltask.Served(node) {
			r.edit(node.Name, func(t *target) { t.node = node })
		}
	}
	goneImages, addedImages := r.nodeImages.replace(nodeImages)
	for _, nodeImage := range goneImages {
		r.edit(nodeImage.Name, func(t *target) { t.nodeImage = nil })
	}
	for _, nodeImage := range addedImages {
		r.edit(nodeImage.Name, func(t *target) { t.nodeImage = nodeImage })
	}
	return slices.Clone(r.targets)
}

func (r *roster) edit(name string, change func(*target)) {
	i, found := slices.BinarySearchFunc(r.targets, name, func(t *target, name string) int { return cmp.Compare(t.name, name) })
	if !found {
		r.targets = slices.Insert(r.targets, i, &target{})
	}
	t := *r.targets[i]
	if change(&t); t.node == nil && t.nodeImage == nil {
		r.targets = slices.Delete(r.targets, i, i+1)
	} else {
		r.targets[i] = newTarget(name, t.node, t.nodeImage)
	}
}

// versions is a set of cached objects. An informer never changes one, so its address tells it from the next version.
type versions[T any] struct {
	round    uint64
	lastSeen map[*T]uint64
}

func (v *versions[T]) replace(current []*T) (gone, added []*T) {
	if v.round++; v.lastSeen == nil {
		v.lastSeen = map[*T]uint64{}
	}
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
