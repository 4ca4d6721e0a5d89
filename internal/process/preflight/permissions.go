package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
)

const concurrentReviews = 8

type accessReviewer = authorizationclient.SelfSubjectAccessReviewsGetter

func checkPermissions(ctx context.Context, client accessReviewer, needs []Need) error {
	denied, err := deniedNeeds(ctx, client, needs)
	if err != nil {
		return fmt.Errorf("checking permissions: %w", err)
	}
	if len(denied) > 0 {
		return &LackError{
			Lack:   "these credentials lack permission to " + strings.Join(denied, "; "),
			remedy: "bind them to the roles in manifests/",
		}
	}
	return nil
}

// deniedNeeds returns phrases such as "list, watch pods", in order.
func deniedNeeds(ctx context.Context, client accessReviewer, needs []Need) ([]string, error) {
	var mu sync.Mutex
	verbs := map[string][]string{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReviews)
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

func (n Need) allowed(ctx context.Context, client accessReviewer, verb string) (bool, error) {
	resource, subresource, _ := strings.Cut(n.Resource, "/")
	attributes := &authorizationv1.ResourceAttributes{
		Verb:        verb,
		Group:       n.Group,
		Resource:    resource,
		Subresource: subresource,
		Namespace:   n.Namespace,
		Name:        n.Name,
	}
	question := &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes},
	}
	review, err := client.SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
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
