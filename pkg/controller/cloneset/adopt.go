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

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

const reasonFailedAdopt = "FailedAdopt"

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

// adoptionRetry remembers an adoption that the API server refused or did not keep.
type adoptionRetry struct {
	// failure is nil unless the last adoption failed.
	failure error
	retry   retry
}

// adopt takes the place of the rest of a sync. If it succeeds, the next one plans once the caches hold its writes.
func (s *setSync) adopt(ctx context.Context, snapshot plan.Snapshot, found orphans) error {
	last := &s.memory.adoption
	if last.failure != nil {
		waiting := s.awaitRetry(&last.retry)
		if waiting {
			return s.serveWithoutAdopting(ctx, snapshot, last.failure)
		}
	}
	// A set that is being deleted with --cascade=orphan would take what it adopts with it.
	if err := s.confirmSetStays(ctx); err != nil {
		return err
	}
	last.failure = nil
	err := s.writeOwners(ctx, &snapshot, found)
	if err == nil {
		return ownwrites.ErrCacheBehind
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return apierrors.NewConflict(v1alpha1.Resource("clonesets"), s.set.Name, err)
	}
	last.failure = err
	s.postpone(&last.retry)
	return s.serveWithoutAdopting(ctx, snapshot, err)
}

func (s *setSync) confirmSetStays(ctx context.Context) error {
	return owner.ConfirmStays(ctx, s.client.AppsV1alpha1().CloneSets(s.set.Namespace).List, s.set)
}

func (s *setSync) writeOwners(ctx context.Context, snapshot *plan.Snapshot, found orphans) error {
	if err := writeEach(ctx, s, found.revisions, s.adoptRevision); err != nil {
		return err
	}
	if err := writeEach(ctx, s, found.claims, s.adoptClaim); err != nil {
		return err
	}
	// This comes first, since the adopted pods would no longer show that it is due.
	if err := writeEach(ctx, s, snapshot.Superseded(s.clock.Now()), s.specifyForDeletion); err != nil {
		return err
	}
	pods := atMost(mostActions, found.pods)
	if err := writeEach(ctx, s, pods, s.adoptPod); err != nil {
		return err
	}
	message := fmt.Sprintf("Adopted %d pods, %d claims and %d revisions",
		len(pods), len(found.claims), len(found.revisions))
	s.events.Normal(s.set, "SuccessfulAdopt", message)
	return nil
}

// writeEach writes in doubling batches, and returns the first error in the order of names.
func writeEach[T metav1.Object](
	ctx context.Context, s *setSync, objects []T, write func(context.Context, T) error,
) error {
	objects = slices.SortedFunc(slices.Values(objects), byName)
	errs := make([]error, len(objects))
	executor.SlowStart{Executor: s.executor, Workers: parallelWrites}.Run(ctx, len(objects), func(i int) bool {
		errs[i] = write(ctx, objects[i])
		return errs[i] == nil
	})
	return cmp.Or(cmp.Or(errs...), ctx.Err())
}

func byName[T metav1.Object](a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) }

// ownerPatch makes the set the controller of an object that has not changed.
// A claim that a released pod took with it stops being that pod's.
func (s *setSync) ownerPatch(object metav1.Object) *jsonpatch.Patch {
	owners := s.otherOwners(object)
	if _, isClaim := object.(*claim); isClaim {
		owners = slices.DeleteFunc(owners, plan.IsPodReference)
	}
	owners = append(owners, kind.ControllerRef(s.set))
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

func (s *setSync) adoptRevision(ctx context.Context, r *appsv1.ControllerRevision) error {
	patched, err := jsonpatch.Send(ctx, s.revisionClient(), s.ownerPatch(r))
	return checkAdoption(s.set, "revision "+r.Name, patched, err)
}

func (s *setSync) adoptClaim(ctx context.Context, c *claim) error {
	patched, err := jsonpatch.Send(ctx, s.claimClient(), s.ownerPatch(c))
	return checkAdoption(s.set, "claim "+c.Name, patched, err)
}

func (s *setSync) adoptPod(ctx context.Context, pod *corev1.Pod) error {
	stamp := map[string]string{plan.AdoptedAtAnnotation: s.clock.Now().UTC().Format(time.RFC3339)}
	patch := s.ownerPatch(pod).Add("/metadata/annotations", withAnnotations(pod.Annotations, stamp))
	patched, err := jsonpatch.Send(ctx, s.podClient(), patch)
	return checkAdoption(s.set, "pod "+pod.Name, patched, err)
}

func (s *setSync) specifyForDeletion(ctx context.Context, pod *corev1.Pod) error {
	edit := podedit.New(pod)
	edit.Pod.Labels[v1alpha1.SpecifiedDeleteLabel] = "true"
	if _, err := edit.Send(ctx, s.podAdapter()); err != nil {
		return fmt.Errorf("marking pod %s to make way for a restored one: %w", pod.Name, err)
	}
	return nil
}

// serveWithoutAdopting reports a failed adoption. Meanwhile the orphans count as the
// set's, so that none is doubled, and no pod is created, deleted or taken out of service.
func (s *setSync) serveWithoutAdopting(ctx context.Context, snapshot plan.Snapshot, failure error) error {
	_, snapshot.Update = s.memory.revisions.findTemplate(s.set, snapshot.History)
	p := plan.Make(snapshot, s.clock.Now()).UpkeepOnly()
	s.wake.At(p.WakeAt)

	result := &outcome{}
	result.FailedToScale(reasonFailedAdopt, failure.Error(), failure)
	s.apply(ctx, &snapshot, &p, result)
	result.Keep(s.updateStatus(ctx, p.Status(result.Failures())))
	return result.Err()
}
