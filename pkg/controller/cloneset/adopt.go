package cloneset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

const reasonFailedAdopt = "FailedAdopt"

// watchOrphans queues the sets that may adopt an informer's objects.
func watchOrphans[T owner.Object](
	informer cache.TypedSharedIndexInformer[T], label string, sets berthlisters.CloneSetLister,
) loop.Source {
	return loop.WatchEach(informer, func(queue loop.Queue, object T) {
		if !owner.IsOrphan(object, label) {
			return
		}
		candidates, _ := sets.CloneSets(object.GetNamespace()).List(labels.Everything()) // a lister does not fail
		for _, set := range candidates {
			if clonesetplan.NamedAfter(set, object) {
				queue.Add(cache.MetaObjectToName(set))
			}
		}
	})
}

// orphans are the objects that a set should control and does not yet.
type orphans struct {
	pods      []*corev1.Pod
	claims    []*claim
	revisions []*appsv1.ControllerRevision
}

func (o orphans) empty() bool { return len(o.pods)+len(o.claims)+len(o.revisions) == 0 }

func withoutController[T metav1.Object](objects []T) (orphans []T) {
	for _, object := range objects {
		if metav1.GetControllerOfNoCopy(object) == nil {
			orphans = append(orphans, object)
		}
	}
	return orphans
}

// adoptionFailure is an adoption that the API server refused or did not keep.
type adoptionFailure struct{ error }

func (f adoptionFailure) Unwrap() error { return f.error }

// adopt ends the sync in any case: with an adoptionFailure, or to plan again once the caches hold its writes.
func (p *pass) adopt(ctx context.Context, snapshot *clonesetplan.Snapshot, found orphans) error {
	m := p.memory
	if m.adoptionFailure != nil && !m.adoptionBackoff.due(p.set.Generation, p.clock.Now()) {
		p.wake.At(m.adoptionBackoff.until)
		return m.adoptionFailure
	}
	if err := p.confirmSetStays(ctx); err != nil {
		return err
	}
	err := p.writeOwners(ctx, snapshot, found)
	m.adoptionFailure = nil
	switch {
	case err == nil:
		return ownwrites.ErrCacheBehind
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return apierrors.NewConflict(v1alpha1.Resource("clonesets"), p.set.Name, err)
	default:
		m.adoptionFailure = adoptionFailure{err}
		p.postpone(&m.adoptionBackoff)
		return m.adoptionFailure
	}
}

// confirmSetStays asks the API server. While a set is deleted with --cascade=orphan, the caches may show its
// objects as orphans before they show it as terminating. To adopt them then would have them deleted with it.
func (p *pass) confirmSetStays(ctx context.Context) error {
	list := p.client.AppsV1alpha1().CloneSets(p.set.Namespace).List
	live, _, err := owner.Lookup[*v1alpha1.CloneSet](ctx, list, p.set.Name)
	if err != nil {
		return fmt.Errorf("reading the set before an adoption: %w", err)
	}
	if live == nil || live.UID != p.set.UID || live.DeletionTimestamp != nil {
		return ownwrites.ErrCacheBehind
	}
	return nil
}

func (p *pass) writeOwners(ctx context.Context, snapshot *clonesetplan.Snapshot, found orphans) error {
	if err := writeEach(ctx, p, found.revisions, p.adoptRevision); err != nil {
		return err
	}
	if err := writeEach(ctx, p, found.claims, p.adoptClaim); err != nil {
		return err
	}
	// This comes first, since the adopted pods would no longer show that it is due.
	if err := writeEach(ctx, p, snapshot.Superseded(p.clock.Now()), p.specifyForDeletion); err != nil {
		return err
	}
	if err := writeEach(ctx, p, found.pods[:min(len(found.pods), mostActions)], p.adoptPod); err != nil {
		return err
	}
	message := fmt.Sprintf("Adopted %d pods, %d claims and %d revisions",
		min(len(found.pods), mostActions), len(found.claims), len(found.revisions))
	p.events.Normal(p.set, "SuccessfulAdopt", message)
	return nil
}

// writeEach writes in doubling batches, and returns the first error in the order of names.
func writeEach[T metav1.Object](ctx context.Context, p *pass, objects []T, write func(context.Context, T) error) error {
	objects = slices.SortedFunc(slices.Values(objects), byName)
	errs := make([]error, len(objects))
	executor.SlowStart{Executor: p.executor, Workers: parallelWrites}.Run(ctx, len(objects), func(i int) bool {
		errs[i] = write(ctx, objects[i])
		return errs[i] == nil
	})
	return cmp.Or(cmp.Or(errs...), ctx.Err())
}

func byName[T metav1.Object](a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) }

// ownerPatch makes the set the controller of an object that has not changed.
// A claim that a released pod took with it stops being that pod's.
func (p *pass) ownerPatch(object metav1.Object) *jsonpatch.Patch {
	owners := slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(ref metav1.OwnerReference) bool {
		_, isClaim := object.(*claim)
		return ref.UID == p.set.UID || (isClaim && clonesetplan.IsPodReference(ref))
	})
	owners = append(owners, kind.ControllerRef(p.set))
	return jsonpatch.For(object).AtVersion(object.GetResourceVersion()).Add("/metadata/ownerReferences", owners)
}

// checkAdoption names the object in a patch's error, and finds a reference that was not kept.
func checkAdoption[T metav1.Object](set *v1alpha1.CloneSet, what string, patched T, err error) error {
	if err == nil && !metav1.IsControlledBy(patched, set) {
		err = refusalFor("admission removes its owner reference")
	}
	if err != nil {
		return fmt.Errorf("adopting %s: %w", what, err)
	}
	return nil
}

func (p *pass) adoptRevision(ctx context.Context, r *appsv1.ControllerRevision) error {
	patched, err := jsonpatch.Send(ctx, p.revisionClient(), p.ownerPatch(r))
	return checkAdoption(p.set, "revision "+r.Name, patched, err)
}

func (p *pass) adoptClaim(ctx context.Context, c *claim) error {
	patched, err := p.patchClaim(ctx, c, p.ownerPatch(c))
	return checkAdoption(p.set, "claim "+c.Name, patched, err)
}

func (p *pass) adoptPod(ctx context.Context, pod *corev1.Pod) error {
	stamp := map[string]string{clonesetplan.AdoptedAtAnnotation: p.clock.Now().UTC().Format(time.RFC3339)}
	patch := p.ownerPatch(pod).Add("/metadata/annotations", withAnnotations(pod.Annotations, stamp))
	patched, err := jsonpatch.Send(ctx, p.podClient(), patch)
	return checkAdoption(p.set, "pod "+pod.Name, patched, err)
}

func (p *pass) specifyForDeletion(ctx context.Context, pod *corev1.Pod) error {
	edit := podedit.New(pod)
	edit.Pod.Labels[v1alpha1.SpecifiedDeleteLabel] = "true"
	if err := p.patchPod(ctx, pod, edit.JSONPatch); err != nil {
		return fmt.Errorf("marking pod %s to make way for a restored one: %w", pod.Name, err)
	}
	return nil
}

// serveWithoutAdopting reports a failed adoption. Meanwhile the orphans count as the
// set's, so that none is doubled, and no pod is created, deleted or taken out of service.
func (p *pass) serveWithoutAdopting(ctx context.Context, snapshot clonesetplan.Snapshot, failure error) error {
	p.collisionCount = ptr.Deref(p.set.Status.CollisionCount, 0)
	_, snapshot.Update = p.findTemplate(snapshot.History)
	plan := clonesetplan.Make(snapshot, p.clock.Now())
	plan.UpkeepOnly()
	p.wake.At(plan.WakeAt)

	result := &outcome{}
	result.failed(&result.failures.Scale, reasonFailedAdopt, failure.Error(), failure)
	p.act(ctx, &plan, result)
	result.note(p.writeStatus(ctx, plan.Status(result.failures)))
	return result.err()
}
