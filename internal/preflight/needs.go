package preflight

import "github.com/berth-project/berth/pkg/apis/apps/v1alpha1"

func need(group, resource string, verbs ...string) Need {
	return Need{Group: group, Resource: resource, Verbs: verbs}
}

// ForController returns what the named controller needs.
func ForController(name string) []Need {
	const berth = v1alpha1.GroupName
	return map[string][]Need{
		"cloneset": {
			need(berth, "clonesets", "list", "watch", "patch"),
			need(berth, "clonesets/status", "patch"),
			need("", "pods", "get", "list", "watch", "create", "patch", "delete"),
			need("", "pods/status", "patch"),
			need("apps", "controllerrevisions", "get", "list", "watch", "create", "patch", "delete"),
			need("", "events", "create", "patch"),
		},
	}[name]
}

// ForLease returns what leader election needs.
func ForLease(namespace, name string) []Need {
	return []Need{
		{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"create"}, Namespace: namespace},
		{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"get", "update"}, Namespace: namespace, Name: name},
	}
}
