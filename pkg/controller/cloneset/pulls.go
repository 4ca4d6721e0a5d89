package cloneset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// goWithoutPullsFor is how long a rollout does without pulling first after a job was refused.
const goWithoutPullsFor = time.Minute

// ImageInformers let a rollout wait until a pod's node has the new image.
type ImageInformers struct {
	NodeImages berthinformers.NodeImageInformer
	Jobs       berthinformers.ImagePullJobInformer
}

type imageCaches struct {
	nodeImages berthlisters.NodeImageLister
	jobs       cache.TypedIndexer[*v1alpha1.ImagePullJob]
	sources    []loop.Source
}

func newImageCaches(informers *ImageInformers) (*imageCaches, error) {
	if informers.NodeImages == nil || informers.Jobs == nil {
		return nil, errors.New("cloneset: ImageInformers needs both informers")
	}
	jobs, jobLister := berthinformers.ToTypedImagePullJobInformer(informers.Jobs).TypedInformer(), informers.Jobs.Lister()
	answered := func(queue loop.Queue, before, after *v1alpha1.NodeImage) {
		for _, ref := range pulltask.ChangedOwners(before, after) {
			if job, err := jobLister.ImagePullJobs(ref.Namespace).Get(ref.Name); err == nil {
				owner.Enqueue(queue, kind, job)
			}
		}
	}
	return &imageCaches{
		nodeImages: informers.NodeImages.Lister(), jobs: jobs.GetTypedIndexer(),
		sources: []loop.Source{
			owner.Watch(jobs, kind),
			loop.Watch(berthinformers.ToTypedNodeImageInformer(informers.NodeImages).TypedInformer(), answered),
		},
	}, owner.AddIndex(jobs, kind)
}

func (p *pass) pullJobs() owner.Jobs {
	return owner.NewJobs(p.client.AppsV1alpha1().ImagePullJobs(p.set.Namespace), p.memory.jobs)
}

func (p *pass) observePulls(ctx context.Context) (*clonesetplan.Pulls, error) {
	if p.images == nil {
		return nil, nil
	}
	jobs, err := p.pullJobs().Read(ctx, p.images.jobs, kind, p.set)
	// A plan sees one version of each node.
	seen := map[string]struct {
		node      *corev1.Node
		nodeImage *v1alpha1.NodeImage
	}{}
	return &clonesetplan.Pulls{
		Jobs:    jobs,
		Refused: p.clock.Now().Before(p.memory.noPullsUntil),
		Node: func(name string) (*corev1.Node, *v1alpha1.NodeImage) {
			found, known := seen[name]
			if !known {
				found.node, _ = p.nodes.Get(name)
				found.nodeImage, _ = p.images.nodeImages.Get(name)
				seen[name] = found
			}
			return found.node, found.nodeImage
		},
	}, err
}

func (p *pass) writePullJobs(ctx context.Context, changes clonesetplan.PullJobs) (err error) {
	for _, job := range changes.Delete {
		err = errors.Join(err, p.pullJobs().Remove(ctx, job))
	}
	for _, job := range changes.Widen {
		patch := jsonpatch.For(job).Add("/spec/selector", job.Spec.Selector).Add("/spec/parallelism", job.Spec.Parallelism)
		_, patchErr := jsonpatch.Send(ctx, p.pullJobs(), patch)
		if apierror.OutcomeUnknown(patchErr) {
			p.memory.jobs.Doubt()
		}
		err = errors.Join(err, patchErr)
	}
	for _, job := range changes.Create {
		err = errors.Join(err, p.createPullJob(ctx, job))
	}
	p.noteJobWrites(err)
	return err
}

// noteJobWrites lets the rollout go on once writes have kept failing, as they do while a webhook is down.
func (p *pass) noteJobWrites(err error) {
	now := p.clock.Now()
	if now.Before(p.memory.noPullsUntil) {
		return
	}
	if err == nil {
		p.memory.jobWritesFailingSince = time.Time{}
		return
	}
	p.memory.jobWritesFailingSince = cmp.Or(p.memory.jobWritesFailingSince, now)
	if now.Sub(p.memory.jobWritesFailingSince) >= pulltask.AcknowledgeWithin {
		p.goWithoutPulls(err)
	}
}

func (p *pass) goWithoutPulls(cause error) {
	p.memory.noPullsUntil = p.clock.Now().Add(goWithoutPullsFor)
	p.events.Warning(p.set, "FailedCreateImagePullJob", "The rollout goes on without pulling first: "+cause.Error())
}

func (p *pass) createPullJob(ctx context.Context, job *v1alpha1.ImagePullJob) error {
	spec := &p.set.Spec.Template.Spec
	name := cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default")
	account, err := p.kube.CoreV1().ServiceAccounts(p.set.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		for _, secret := range account.ImagePullSecrets {
			if secret.Name != "" && !slices.Contains(job.Spec.PullSecrets, secret.Name) {
				job.Spec.PullSecrets = append(job.Spec.PullSecrets, secret.Name)
			}
		}
	} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("reading the service account's pull secrets: %w", err)
	}

	_, err = p.pullJobs().Create(ctx, job)
	refused := p.memory.jobRefusals.Final(err, p.clock.Now())
	if err == nil {
		p.events.Normal(p.set, "CreatedImagePullJob", fmt.Sprintf("Created ImagePullJob %s to pull %s ahead of the rollout", job.Name, job.Spec.Image))
	} else if refused {
		p.goWithoutPulls(err)
	}
	return err
}
