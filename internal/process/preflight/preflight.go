// Package preflight finds, before anything starts, what would make a server fail over and over.
package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

const answerWithin = 10 * time.Second

// Need is a permission that a server cannot work without.
type Need struct {
	Group string
	// Resource may name a subresource, as in pods/status.
	Resource string
	Verbs    []string
	// Namespace is empty for all namespaces, and Name for all objects.
	Namespace, Name string
}

// LackError says that the cluster has answered, and lacks CRDs or denies permissions.
type LackError struct {
	// Lack is a sentence that names them.
	Lack   string
	remedy string
}

func (e *LackError) Error() string { return e.Lack + ": " + e.remedy }

// Check returns one error for an unreachable server, else a *LackError for all missing CRDs, else one for all missing
// permissions.
func Check(ctx context.Context, config *rest.Config, needs []Need) error {
	config = rest.CopyConfig(config)
	config.Timeout = answerWithin
	config.QPS = -1 // no limit
	// The whole clientset would add megabytes to the daemon on every node.
	client, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", config.Host, err)
	}
	if err := checkCRDs(ctx, client.RESTClient(), config.Host, needs); err != nil {
		return err
	}
	return checkPermissions(ctx, client, needs)
}

// checkCRDs makes the first request, so it also finds a server that does not answer.
func checkCRDs(ctx context.Context, client rest.Interface, host string, needs []Need) error {
	var missing []string
	for _, version := range []schema.GroupVersion{v1alpha1.SchemeGroupVersion, berthv1alpha1.SchemeGroupVersion} {
		served, err := servedResources(ctx, client, host, version)
		if err != nil {
			return err
		}
		missing = append(missing, missingCRDs(needs, version.Group, served)...)
	}
	if len(missing) > 0 {
		return &LackError{
			Lack:   "the cluster lacks the CRDs " + strings.Join(missing, ", "),
			remedy: "run kubectl apply -f manifests/crds/",
		}
	}
	return nil
}

func servedResources(
	ctx context.Context, client rest.Interface, host string, version schema.GroupVersion,
) ([]metav1.APIResource, error) {
	var served metav1.APIResourceList
	err := client.Get().AbsPath("/apis", version.String()).MaxRetries(0).Do(ctx).Into(&served)
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("the API server at %s does not accept these credentials: %w", host, err)
	}
	if apierror.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("cannot reach the API server at %s: %w", host, err)
	}
	return served.APIResources, nil
}

func missingCRDs(needs []Need, group string, served []metav1.APIResource) (missing []string) {
	for _, need := range needs {
		resource, _, _ := strings.Cut(need.Resource, "/")
		isNeeded := func(r metav1.APIResource) bool { return r.Name == resource }
		if need.Group == group && !slices.ContainsFunc(served, isNeeded) {
			missing = append(missing, resource+"."+group)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}
