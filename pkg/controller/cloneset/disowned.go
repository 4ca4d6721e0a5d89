package cloneset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/controller/cloneset/internal/admission"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// disowned remembers that admission changed a new pod or claim so that the set would not count it, and would
// create one after another. Such an object is deleted, and only dry runs follow until one comes back intact.
type disowned struct {
	// mu guards cause and objects while pods are created.
	mu      sync.Mutex
	cause   error
	objects []disownedObject
	backoff backoff
}

type disownedObject struct {
	metav1.Object
	deleted bool
}

// refusalFor makes what admission did to a write as definite a failure as if it had refused it.
func refusalFor(cause string) error { return apierrors.NewBadRequest(cause) }

// add returns the cause as an error.
func (d *disowned) add(object metav1.Object, cause string) error {
	if cause == "" {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.objects = append(d.objects, disownedObject{Object: object})
	d.cause = refusalFor(cause)
	return d.cause
}

func (d *disowned) has(uid types.UID) bool {
	return slices.ContainsFunc(d.objects, func(object disownedObject) bool { return object.GetUID() == uid })
}

func (p *pass) deleteDisowned(ctx context.Context) (failure error) {
	for i := range p.memory.disowned.objects {
		object := &p.memory.disowned.objects[i]
		if object.deleted {
			continue
		}
		remove := p.kube.CoreV1().PersistentVolumeClaims(p.set.Namespace).Delete
		if _, isPod := object.Object.(*corev1.Pod); isPod {
			remove = p.kube.CoreV1().Pods(p.set.Namespace).Delete
		}
		preconditions := &metav1.Preconditions{UID: new(object.GetUID())}
		err := remove(ctx, object.GetName(), metav1.DeleteOptions{Preconditions: preconditions})
		object.deleted = err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
		if !object.deleted {
			err = fmt.Errorf("%w, and deleting %s fails: %w", p.memory.disowned.cause, object.GetName(), err)
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

// checkStillDisowned returns why nothing may be created yet, or nil.
func (p *pass) checkStillDisowned(ctx context.Context, creations []clonesetplan.Creation) error {
	d := &p.memory.disowned
	if d.cause == nil {
		return nil
	}
	if err := p.deleteDisowned(ctx); err != nil || len(creations) == 0 {
		return err
	}
	if !d.backoff.due(p.set.Generation, p.clock.Now()) {
		p.wake.At(d.backoff.until)
		return d.cause
	}
	if cause := p.tryCreation(ctx, creations[0]); cause != nil {
		d.cause = cause
		p.postpone(&d.backoff)
		return cause
	}
	d.cause, d.objects = nil, nil
	return nil
}

// tryCreation makes a dry run.
func (p *pass) tryCreation(ctx context.Context, creation clonesetplan.Creation) error {
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	id := p.executor.RandomName(idLength)
	pod := creation.Pod(p.set, id, p.clock.Now())
	admitted, err := p.kube.CoreV1().Pods(pod.Namespace).Create(ctx, pod.DeepCopy(), options)
	if err != nil {
		return errors.New(admission.WithoutPodName(pod, err))
	}
	if cause := clonesetplan.Disowned(p.set, pod, admitted); cause != "" {
		return refusalFor(cause)
	}
	for _, sent := range creation.Claims(p.set, id) {
		admitted, err := p.kube.CoreV1().PersistentVolumeClaims(pod.Namespace).Create(ctx, sent.DeepCopy(), options)
		// A quota may be full of the very claims that the pod is to reuse.
		if err != nil {
			continue
		}
		if cause := clonesetplan.DisownedClaim(p.set, sent, admitted); cause != "" {
			return refusalFor(cause)
		}
	}
	return nil
}
