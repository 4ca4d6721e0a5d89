package preflight

import (
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func need(group, resource string, verbs ...string) Need {
	return Need{Group: group, Resource: resource, Verbs: verbs}
}

const berth = v1alpha1.GroupName

// ForControllers returns what the named controllers need. Access to the daemon namespace
// is not among it: jobs report its lack, and those without pull secrets do not need it.
func ForControllers(names []string) []Need {
	needs := []Need{
		need("", "events", "create", "patch"),
		{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"get"}, Namespace: openKruiseLeaseNamespace, Name: openKruiseLeaseName},
	}
	add := func(wanted bool, more ...Need) {
		if wanted {
			needs = append(needs, more...)
		}
	}
	runs := func(name string) bool { return slices.Contains(names, name) }

	add(runs("cloneset"),
		need(berth, "clonesets", "list", "watch", "patch"),
		need(berth, "clonesets/status", "patch"),
		need("", "pods", "get", "list", "watch", "create", "patch", "delete"),
		need("", "pods/status", "patch"),
		need("", "pods/resize", "patch"),
		need("", "persistentvolumeclaims", "list", "watch", "create", "patch", "delete"),
		need("", "configmaps", "create", "patch", "delete"),
		need("", "nodes", "list", "watch"),
		need("apps", "controllerrevisions", "get", "list", "watch", "create", "patch", "delete"))
	add(runs("nodeimage"),
		need("", "nodes", "get", "list", "watch"),
		need(berth, "nodeimages", "list", "watch", "create", "patch", "delete"),
		need(berth, "nodeimages/status", "patch"),
		need(berth, "imagepulljobs", "list", "watch"))
	add(runs("imagepulljob"),
		need(berth, "imagepulljobs", "patch", "delete"),
		need(berth, "imagepulljobs/status", "patch"),
		need(berth, "nodeimages", "get"),
		need("", "pods", "list", "watch"))
	add(runs("imagelistpulljob"),
		need(berth, "imagelistpulljobs", "list", "watch", "patch", "delete"),
		need(berth, "imagelistpulljobs/status", "patch"),
		need(berth, "imagepulljobs", "list", "watch", "create", "delete"))
	add(runs("cloneset") && runs("imagepulljob"), need(berth, "imagepulljobs", "create"), need("", "serviceaccounts", "get"))
	return needs
}

// ForDaemon returns what a node's daemon needs.
func ForDaemon(node string, restartsContainers bool) []Need {
	needs := []Need{
		{Group: berth, Resource: "nodeimages", Verbs: []string{"list", "watch"}, Name: node},
		{Group: berth, Resource: "nodeimages/status", Verbs: []string{"patch"}, Name: node},
	}
	if restartsContainers {
		needs = append(needs, need("", "pods", "list", "watch"))
	}
	return needs
}

// ForLease returns what leader election needs.
func ForLease(namespace, name string) []Need {
	return []Need{
		{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"create"}, Namespace: namespace},
		{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"get", "update"}, Namespace: namespace, Name: name},
	}
}
