package podwriter

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

// PruneRevisions deletes the revisions that no pod needs any more.
func PruneRevisions(
	ctx context.Context, client ownwrites.Client[*appsv1.ControllerRevision], obsolete []*revision.Revision,
) error {
	for _, r := range obsolete {
		if r.DeletionTimestamp != nil {
			continue
		}
		err := client.Delete(ctx, r.ControllerRevision, apiobject.IfUnchanged(r))
		if apierror.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting revision %s: %w", r.Name, err)
		}
	}
	return nil
}

// RefusesRevision takes in a full quota and missing rights too: whatever the cause, there is no revision to roll out.
func RefusesRevision(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsRequestEntityTooLargeError(err)
}
