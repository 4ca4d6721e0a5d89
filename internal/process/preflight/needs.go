package preflight

import (
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func need(group, resource string, verbs ...string) Need {
	return Need{Group: group, Resource: resource, Verbs: verbs}
}

const (
	berth        = v1alpha1.GroupName
	coordination = "coordination.k8s.io"
)

func (n Need) in(namespace string) Need {
	n.Namespace = namespace
	return n
}

func (n Need) named(name string) Need {
	n.Name = name
	return n
}

// ForControllers returns what the named controllers need. Access to the daemon namespace
// is not among it: jobs report its lack, and those without pull secrets do not need it.
func ForControllers(names []string) []Need {
	needs := []Need{
		need("", "events", "create", "patch"),
		need(coordination, "leases", "get").in(openKruiseLeaseNamespace).named(openKruiseLeaseName),
	}
	runs := func(name string) bool { return slices.Contains(names, name) }
	if runs("cloneset") {
		needs = append(needs,
			need(berth, "clonesets", "list", "watch", "patch"),
			need(berth, "clonesets/status", "patch"),
			need("", "pods", "get", "list", "watch", "create", "patch", "delete"),
			need("", "pods/status", "patch"),
			need("", "pods/resize", "patch"),
			need("", "persistentvolumeclaims", "list", "watch", "create", "patch", "delete"),
			need("", "configmaps", "create", "patch", "delete"),
			need("", "nodes", "list", "watch"),
			need("apps", "controllerrevisions", "get", "list", "watch", "create", "patch", "delete"))
	}
	if runs("nodeimage") {
		needs = append(needs,
			need("", "nodes", "get", "list", "watch"),
			need(berth, "nodeimages", "list", "watch", "create", "patch", "delete"),
			need(berth, "nodeimages/status", "patch"),
			need(berth, "imagepulljobs", "list", "watch"))
	}
	if runs("imagepulljob") {
		needs = append(needs,
			need(berth, "imagepulljobs", "patch", "delete"),
			need(berth, "imagepulljobs/status", "patch"),
			need(berth, "nodeimages", "get"),
			need("", "pods", "list", "watch"))
	}
	if runs("imagelistpulljob") {
		needs = append(needs,
			need(berth, "imagelistpulljobs", "list", "watch", "patch", "delete"),
			need(berth, "imagelistpulljobs/status", "patch"),
			need(berth, "imagepulljobs", "list", "watch", "create", "delete"))
	}
	if runs("cloneset") && runs("imagepulljob") {
		needs = append(needs,
			need(berth, "imagepulljobs", "create"),
			need("", "serviceaccounts", "get"))
	}
	return needs
}

// ForDaemon returns what a node's daemon needs.
func ForDaemon(node string, restartsContainers bool) []Need {
	needs := []Need{
		need(berth, "nodeimages", "list", "watch").named(node),
		need(berth, "nodeimages/status", "patch").named(node),
	}
	if restartsContainers {
		needs = append(needs, need("", "pods", "list", "watch"))
	}
	return needs
}

// ForLease returns what leader election needs.
func ForLease(namespace, name string) []Need {
	return []Need{
		need(coordination, "leases", "create").in(namespace),
		need(coordination, "leases", "get", "update").in(namespace).named(name),
	}
}
