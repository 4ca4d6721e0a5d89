package owner

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthclient "github.com/berth-project/berth/pkg/client/clientset/versioned/typed/apps/v1alpha1"
)

// Jobs reads and writes one owner's ImagePullJobs through its ledger.
type Jobs struct {
	Client berthclient.ImagePullJobInterface
	Ledger *ownwrites.Ledger[*v1alpha1.ImagePullJob]
}

// Read returns the jobs that parent controls, or ownwrites.ErrCacheBehind.
func (j Jobs) Read(ctx context.Context, indexer cache.TypedIndexer[*v1alpha1.ImagePullJob], kind Kind, parent metav1.Object) ([]*v1alpha1.ImagePullJob, error) {
	jobs, _, err := j.Ledger.Read(ctx, Reader(indexer, kind, parent, j.Client.List, ""))
	return jobs, err
}

// Create stores a job.
func (j Jobs) Create(ctx context.Context, job *v1alpha1.ImagePullJob) error {
	created, err := j.Client.Create(ctx, job, metav1.CreateOptions{})
	j.Ledger.CreatedAs(job.Name, created, err)
	return err
}

// Delete removes a job, if it is still there.
func (j Jobs) Delete(ctx context.Context, job *v1alpha1.ImagePullJob) error {
	err := j.Client.Delete(ctx, job.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &job.UID}})
	if j.Ledger.Deleted(job, err); apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
