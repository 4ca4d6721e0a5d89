// Package preflight finds, before anything starts, what would make a server fail over and over.
package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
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

// Check returns one error for an unreachable server, else for all missing CRDs, else for all missing permissions.
func Check(ctx context.Context, config *rest.Config, needs []Need) error {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = answerWithin, -1
	// The whole clientset would add megabytes to the daemon on every node.
	client, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", config.Host, err)
	}

	var served metav1.APIResourceList
	err = client.RESTClient().Get().AbsPath("/apis", v1alpha1.SchemeGroupVersion.String()).MaxRetries(0).Do(ctx).Into(&served)
	switch {
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return fmt.Errorf("the API server at %s does not accept these credentials: %w", config.Host, err)
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("cannot reach the API server at %s: %w", config.Host, err)
	}
	if missing := missingCRDs(needs, served.APIResources); len(missing) > 0 {
		return fmt.Errorf("the cluster lacks the CRDs %s: run kubectl apply -f manifests/crds/", strings.Join(missing, ", "))
	}

	denied, err := deniedNeeds(ctx, client, needs)
	if err != nil {
		return fmt.Errorf("checking permissions: %w", err)
	}
	if len(denied) > 0 {
		return fmt.Errorf("these credentials lack permission to %s: bind them to the roles in manifests/", strings.Join(denied, "; "))
	}
	return nil
}

func missingCRDs(needs []Need, served []metav1.APIResource) (missing []string) {
	for _, need := range needs {
		resource, _, _ := strings.Cut(need.Resource, "/")
		if need.Group == v1alpha1.GroupName && !slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == resource }) {
			missing = append(missing, resource+"."+need.Group)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

func deniedNeeds(ctx context.Context, client authorizationclient.SelfSubjectAccessReviewsGetter, needs []Need) ([]string, error) {
	var mu sync.Mutex
	verbs := map[string][]string{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, need := range needs {
		for _, verb := range need.Verbs {
			group.Go(func() error {
				allowed, err := need.allowed(ctx, client, verb)
				if err == nil && !allowed {
					mu.Lock()
					defer mu.Unlock()
					verbs[need.object()] = append(verbs[need.object()], verb)
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var denied []string
	for object, list := range verbs {
		slices.Sort(list)
		denied = append(denied, strings.Join(slices.Compact(list), ", ")+" "+object)
	}
	slices.Sort(denied)
	return denied, nil
}

func (n Need) allowed(ctx context.Context, client authorizationclient.SelfSubjectAccessReviewsGetter, verb string) (bool, error) {
	resource, subresource, _ := strings.Cut(n.Resource, "/")
	review, err := client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: n.Group, Resource: resource, Subresource: subresource, Namespace: n.Namespace, Name: n.Name,
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	return review.Status.Allowed, nil
}

func (n Need) object() string {
	if n.Namespace != "" {
		return n.Resource + " in namespace " + n.Namespace
	}
	return n.Resource
}
