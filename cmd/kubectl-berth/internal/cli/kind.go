package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// kind is a kind of workload, as the API server and kubectl name it.
type kind struct {
	schema.GroupVersionKind
	shortName string
	// plural is set only if it is irregular.
	plural    string
	newObject func() apiobject.Object
}

var (
	cloneSetKind = &kind{
		GroupVersionKind: v1alpha1.SchemeGroupVersion.WithKind(string(apiobject.CloneSet)),
		shortName:        "clone",
		newObject:        func() apiobject.Object { return &v1alpha1.CloneSet{} },
	}
	deploymentKind = &kind{
		GroupVersionKind: appsv1.SchemeGroupVersion.WithKind(string(apiobject.Deployment)),
		shortName:        "deploy",
		newObject:        func() apiobject.Object { return &appsv1.Deployment{} },
	}
	statefulSetKind = &kind{
		GroupVersionKind: appsv1.SchemeGroupVersion.WithKind(string(apiobject.StatefulSet)),
		shortName:        "sts",
		newObject:        func() apiobject.Object { return &appsv1.StatefulSet{} },
	}
	daemonSetKind = &kind{
		GroupVersionKind: appsv1.SchemeGroupVersion.WithKind(string(apiobject.DaemonSet)),
		shortName:        "ds",
		newObject:        func() apiobject.Object { return &appsv1.DaemonSet{} },
	}

	kinds = []*kind{cloneSetKind, deploymentKind, statefulSetKind, daemonSetKind}

	// policyKind is no workload, but plan reads it too.
	policyKind = &kind{
		GroupVersionKind: berthv1alpha1.SchemeGroupVersion.WithKind("RolloutPolicy"),
		plural:           "rolloutpolicies",
		newObject:        func() apiobject.Object { return &berthv1alpha1.RolloutPolicy{} },
	}

	// configKinds are no workloads, but plan reads them too.
	configKinds = []*kind{
		{
			GroupVersionKind: corev1.SchemeGroupVersion.WithKind(podconfig.ConfigMap),
			newObject:        func() apiobject.Object { return &corev1.ConfigMap{} },
		},
		{
			GroupVersionKind: corev1.SchemeGroupVersion.WithKind(podconfig.Secret),
			newObject:        func() apiobject.Object { return &corev1.Secret{} },
		},
	}
)

// allKinds names the kinds in a message.
const allKinds = "CloneSet, Deployment, StatefulSet or DaemonSet"

func (k *kind) singular() string { return strings.ToLower(k.Kind) }

func (k *kind) resource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(cmp.Or(k.plural, k.singular()+"s"))
}

func (k *kind) isBuiltIn() bool { return k.Group == appsv1.GroupName }

func (k *kind) isConfig() bool { return k.Group == corev1.GroupName }

// argument is the shortest plain way to name an object of the kind on the command line.
func (k *kind) argument(name string) string {
	if !k.isBuiltIn() {
		return name
	}
	return k.singular() + "/" + name
}

// kindCalled takes what kubectl does, such as "deploy", "Deployments" or "deployment.v1.apps". It returns nil for any
// other kind, and so for OpenKruise's statefulset.apps.kruise.io.
func kindCalled(text string) *kind {
	name, qualifier, _ := strings.Cut(strings.ToLower(text), ".")
	if strings.HasPrefix(name, cloneSetKind.shortName) {
		return cloneSetKind
	}
	for _, k := range kinds {
		names := []string{k.shortName, k.singular(), k.resource().Resource}
		qualifiers := []string{"", k.Group, k.Version + "." + k.Group}
		if slices.Contains(names, name) && slices.Contains(qualifiers, qualifier) {
			return k
		}
	}
	return nil
}

// parseArgument reads KIND/NAME, or the bare name of a CloneSet.
func parseArgument(arg string) (k *kind, name string, err error) {
	kindName, name, hasKind := strings.Cut(arg, "/")
	if !hasKind {
		return cloneSetKind, arg, nil
	}
	k = kindCalled(kindName)
	if k == nil {
		return nil, "", fmt.Errorf("%q is not a %s", kindName, allKinds)
	}
	return k, name, nil
}
