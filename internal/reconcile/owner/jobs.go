package owner

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthclient "github.com/berth-project/berth/pkg/client/clientset/versioned/typed/apps/v1alpha1"
)

// Jobs reads and writes one owner's ImagePullJobs through its ledger.
type Jobs struct {
	ownwrites.Client[*v1alpha1.ImagePullJob]
	list ListFunc[*v1alpha1.ImagePullJobList]
}

// NewJobs returns a client for the jobs in one namespace.
func NewJobs(api berthclient.ImagePullJobInterface, ledger *ownwrites.Ledger[*v1alpha1.ImagePullJob]) Jobs {
	return Jobs{
		Client: ownwrites.Client[*v1alpha1.ImagePullJob]{API: api, Ledger: ledger},
		list:   api.List,
	}
}

// Read returns the jobs that parent controls, or ownwrites.ErrCacheBehind.
func (j Jobs) Read(
	ctx context.Context, indexer cache.TypedIndexer[*v1alpha1.ImagePullJob], kind apiobject.Kind, parent metav1.Object,
) ([]*v1alpha1.ImagePullJob, error) {
	jobs, _, err := j.Ledger.Read(ctx, Reader(indexer, kind, parent, j.list, ""))
	return jobs, err
}

// Remove deletes a job, if it is still there.
func (j Jobs) Remove(ctx context.Context, job *v1alpha1.ImagePullJob) error {
	return apierror.IgnoreNotFound(j.Delete(ctx, job, apiobject.IfSame(job)))
}
