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

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
)

// disowned remembers that admission changed a new pod or claim so that the set would not count it, and would
// create one after another. Such an object is deleted, and only dry runs follow until one comes back intact.
type disowned struct {
	// mu guards cause and objects while pods are created.
	mu      sync.Mutex
	cause   error
	objects []disownedObject
	retry   retry
}

type disownedObject struct {
	metav1.Object
	deleted bool
}

// refusalFor makes what admission did to a write as definite a failure as if it had refused it.
func refusalFor(cause string) error { return apierrors.NewBadRequest(cause) }

// add records an object if there is a cause, and returns that as an error.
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

func (s *setSync) deleteDisowned(ctx context.Context) (failure error) {
	for i := range s.memory.disowned.objects {
		object := &s.memory.disowned.objects[i]
		if object.deleted {
			continue
		}
		remove := s.kube.CoreV1().PersistentVolumeClaims(s.set.Namespace).Delete
		if _, isPod := object.Object.(*corev1.Pod); isPod {
			remove = s.kube.CoreV1().Pods(s.set.Namespace).Delete
		}
		err := remove(ctx, object.GetName(), apiobject.IfSame(object))
		object.deleted = err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
		if !object.deleted {
			err = fmt.Errorf("%w, and deleting %s fails: %w", s.memory.disowned.cause, object.GetName(), err)
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

// checkStillDisowned returns why nothing may be created yet, or nil.
func (s *setSync) checkStillDisowned(ctx context.Context, creations []plan.Creation) error {
	d := &s.memory.disowned
	if d.cause == nil {
		return nil
	}
	if err := s.deleteDisowned(ctx); err != nil {
		return err
	}
	if len(creations) == 0 {
		return nil
	}
	waiting := s.awaitRetry(&d.retry)
	if waiting {
		return d.cause
	}
	if cause := s.tryCreation(ctx, creations[0]); cause != nil {
		d.cause = cause
		s.postpone(&d.retry)
		return cause
	}
	d.cause = nil
	d.objects = nil
	return nil
}

// tryCreation makes a dry run, and returns why its pod or claims would not be the set's.
func (s *setSync) tryCreation(ctx context.Context, creation plan.Creation) error {
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	id := s.executor.RandomName(idLength)
	pod := creation.Pod(s.set, id, s.clock.Now())
	admitted, err := s.kube.CoreV1().Pods(pod.Namespace).Create(ctx, pod.DeepCopy(), options)
	if err != nil {
		return errors.New(admission.WithoutPodName(pod, err))
	}
	if cause := plan.Disowned(s.set, pod, admitted); cause != "" {
		return refusalFor(cause)
	}
	for _, sent := range creation.Claims(s.set, id) {
		admitted, err := s.kube.CoreV1().PersistentVolumeClaims(pod.Namespace).Create(ctx, sent.DeepCopy(), options)
		// A quota may be full of the very claims that the pod is to reuse.
		if err != nil {
			continue
		}
		if cause := plan.DisownedClaim(s.set, sent, admitted); cause != "" {
			return refusalFor(cause)
		}
	}
	return nil
}
