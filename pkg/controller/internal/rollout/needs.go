package rollout

import (
	"hash/fnv"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/placement"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
)

// need is what a daemon can fetch before a pod restarts or is replaced.
type need struct {
	node string
	// containers are among the target's podtemplate.ImageUsers.
	containers []*corev1.Container
	// forNewPod says that the pod is to be replaced.
	forNewPod bool
}

// needOf returns an empty need for a pod that is due for nothing, or has no daemon to ask.
func (i *Images) needOf(pod *Pod) *need {
	if known := i.needs[pod.index]; known != nil {
		return known
	}
	n := i.findNeed(pod)
	if len(n.containers) == 0 || !i.workload.Pulls.pullsOn(n.node) {
		n = need{}
	}
	i.needs[pod.index] = &n
	return &n
}

func (i *Images) findNeed(pod *Pod) need {
	if i.workload.Pulls == nil || !i.workload.Options.PullFirst || pod.Spec.NodeName == "" {
		return need{}
	}
	switch route := i.routeOf(pod); {
	case route == nil:
		return need{}
	case route.Method == Restart:
		return need{node: pod.Spec.NodeName, containers: i.pulledForRestart(pod, route)}
	case route.Method == Replace:
		node := i.nodeOfReplacement(pod)
		return need{node: node, containers: i.pulledForReplacement(pod, node), forNewPod: true}
	default:
		return need{}
	}
}

// routeOf returns nil for a pod that has the target and owes no restart.
func (i *Images) routeOf(pod *Pod) *Route {
	switch {
	case i.goal.IsOld(pod):
		return i.routes.Of(pod)
	case pod.Owed != nil:
		return i.routes.OfRestart(pod)
	default:
		return nil
	}
}

// targetUsers returns the same pointers each time, so that they can be keys.
func (i *Images) targetUsers() []*corev1.Container {
	if i.users == nil {
		i.users = podtemplate.ImageUsers(&i.goal.Target.Template.Spec)
	}
	return i.users
}

// pulledForRestart returns the containers that get a new image, or restart under the policy Always. The kubelet then
// asks the registry after it has stopped the container, and starts nothing if the tag is gone.
func (i *Images) pulledForRestart(pod *Pod, route *Route) (pulled []*corev1.Container) {
	for _, container := range i.targetUsers() {
		live := podstate.Container(&pod.Spec, container.Name)
		if live == nil || live.ImagePullPolicy == corev1.PullNever {
			continue
		}
		_, changes := route.Change.Images[container.Name]
		always := container.ImagePullPolicy == corev1.PullAlways
		if changes || (always && slices.Contains(i.routes.Effect(pod, route).Restarts, container.Name)) {
			pulled = append(pulled, container)
		}
	}
	return pulled
}

// pulledForReplacement leaves out an image that the pod has brought to that node, if a new pod takes it as it is.
func (i *Images) pulledForReplacement(pod *Pod, node string) (pulled []*corev1.Container) {
	for _, user := range i.targetUsers() {
		isThere := node == pod.Spec.NodeName && imageOfUser(pod, user.Name) == i.imageOf(user)
		if user.ImagePullPolicy == corev1.PullAlways || (user.ImagePullPolicy != corev1.PullNever && !isThere) {
			pulled = append(pulled, user)
		}
	}
	return pulled
}

// imageOfUser takes an image volume from the pod's revision, since the cache of pods has none.
func imageOfUser(pod *Pod, name string) string {
	if live := podstate.Container(&pod.Spec, name); live != nil {
		return live.Image
	}
	if !hasTemplate(pod.Revision) {
		return ""
	}
	for _, user := range podtemplate.ImageUsers(&pod.Revision.Template.Spec) {
		if user.Name == name {
			return user.Image
		}
	}
	return ""
}

// nodeOfReplacement is the pod's own node, where its deletion makes room, unless the target rules that node out. Then
// it is one that the target allows, or "" if there is none: the old node may be of a platform that the image lacks.
func (i *Images) nodeOfReplacement(pod *Pod) string {
	own, _ := i.workload.Pulls.Node(pod.Spec.NodeName)
	if i.workload.KeepsNodes || own == nil || !hasTemplate(pod.Revision) {
		return pod.Spec.NodeName
	}
	// If neither allows the node, admission has a say in the placement, and is likely to say the same again.
	if i.allows(i.goal.Target, own) || !i.allows(pod.Revision, own) {
		return own.Name
	}
	others := i.nodesForTarget()
	if len(others) == 0 {
		return ""
	}
	digest := fnv.New32a()
	digest.Write([]byte(pod.Name))
	return others[digest.Sum32()%uint32(len(others))]
}

func (i *Images) allows(r *revision.Revision, node *corev1.Node) bool {
	if i.nodeTests[r] == nil {
		i.nodeTests[r] = placement.Of(&r.Template.Spec).Test()
	}
	return i.nodeTests[r](node)
}

// nodesForTarget names, in order, the nodes that the target allows and that can pull.
func (i *Images) nodesForTarget() []string {
	if i.targetNodes != nil {
		return i.targetNodes
	}
	pulls := i.workload.Pulls
	i.targetNodes = []string{}
	for _, name := range pulls.nodeNames() {
		node, nodeImage := pulls.Node(name)
		canPull := pulls.pullsOn(name) && pulltask.ObstacleOn(node, nodeImage).Cause == ""
		if node != nil && canPull && i.allows(i.goal.Target, node) {
			i.targetNodes = append(i.targetNodes, name)
		}
	}
	slices.Sort(i.targetNodes)
	return i.targetNodes
}
