package preflight

import (
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func need(group, resource string, verbs ...string) Need {
	return Need{Group: group, Resource: resource, Verbs: verbs}
}

const (
	berth        = v1alpha1.GroupName
	rollouts     = berthv1alpha1.GroupName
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
	needs := []Need{need("", "events", "create", "patch")}
	runs := func(name string) bool { return slices.Contains(names, name) }
	if overlapsWithOpenKruise := !slices.Equal(names, []string{"workload"}); overlapsWithOpenKruise {
		needs = append(needs,
			need(coordination, "leases", "get").in(openKruiseLeaseNamespace).named(openKruiseLeaseName))
	}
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
	if runs("workload") {
		needs = append(needs, ForWorkloads(runs("imagepulljob"))...)
	}
	return needs
}

// ForWorkloads returns what the workload controller needs, but for events.
func ForWorkloads(pullsFirst bool) []Need {
	needs := append(forStates(),
		need("apps", "deployments", "list", "watch", "patch"),
		need("apps", "statefulsets", "list", "watch"),
		need("apps", "statefulsets/status", "patch"),
		need("apps", "daemonsets", "list", "watch"),
		need("apps", "replicasets", "list", "watch", "create", "patch", "delete"),
		need("apps", "controllerrevisions", "get", "list", "watch", "create", "patch", "delete"),
		need("", "pods", "get", "list", "watch", "create", "patch", "delete"),
		need("", "pods/status", "patch"),
		need("", "pods/resize", "patch"),
	)
	if pullsFirst {
		needs = append(needs, ForPullingFirst()...)
	}
	return needs
}

// ForPolicies returns what canary steps need.
func ForPolicies() []Need {
	return append(forStates(), need(rollouts, "rolloutpolicies", "list", "watch"))
}

func forStates() []Need {
	return []Need{
		need(rollouts, "rolloutstates", "list", "watch", "create", "delete"),
		need(rollouts, "rolloutstates/status", "patch"),
	}
}

// ForPullingFirst returns what a rollout needs to have images pulled by whoever serves ImagePullJobs.
func ForPullingFirst() []Need {
	return []Need{
		need(berth, "imagepulljobs", "list", "watch", "create", "patch", "delete"),
		need(berth, "nodeimages", "list", "watch"),
		need("", "nodes", "list", "watch"),
		need("", "serviceaccounts", "get"),
	}
}

// ForKeepingWarm returns what berth.dev/keep-warm needs, beside the image controllers.
func ForKeepingWarm() []Need {
	return []Need{
		need(berth, "imagelistpulljobs", "create"),
		need("apps", "deployments", "list", "watch"),
		need("apps", "statefulsets", "list", "watch"),
		need("apps", "daemonsets", "list", "watch"),
	}
}

// ForRelease returns what it takes to release the workloads when Berth is uninstalled.
func ForRelease() []Need {
	return []Need{
		need("apps", "deployments", "list", "patch"),
		need("", "pods", "get", "list", "patch"),
		need("", "pods/status", "patch"),
		need("", "pods/resize", "patch"),
	}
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
