package cloneset

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/clonesetplan"
	"github.com/berth-project/berth/internal/jsonpatch"
	"github.com/berth-project/berth/internal/loop"
	"github.com/berth-project/berth/internal/podedit"
	"github.com/berth-project/berth/internal/slowstart"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

const (
	parallelWrites = 32
	// mostActions and creationSlice end a sync early, so that new pods get their gates
	// opened and other sets their turn. The events of its writes bring the next one.
	mostActions   = 500
	creationSlice = time.Second
	idLength      = 5
)

func (p *pass) act(ctx context.Context, plan *clonesetplan.Plan) *outcome {
	result := &outcome{}
	actions := plan.Actions[:min(len(plan.Actions), mostActions)]
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(actions), func(i int) {
		action := &actions[i]
		err := loop.Confine(func() error { return p.perform(ctx, action) })
		klog.FromContext(ctx).V(3).Info("Acted", "verb", action.Verb, "pod", klog.KObj(action.Pod), "cause", action.Cause, "err", err)
		result.acted(action, err)
	})
	p.create(ctx, plan.Creations, result)

	result.report(p.events, p.set)
	if message := plan.ScaleLimited(); message != "" {
		p.events.Warning(p.set, v1alpha1.ReasonScaleUpLimited, message)
	}
	return result
}

func (p *pass) perform(ctx context.Context, action *clonesetplan.Action) error {
	switch action.Verb {
	case clonesetplan.Maintain:
		edit := podedit.New(action.Pod)
		action.Upkeep.ApplyTo(edit.Pod, p.clock.Now())
		return p.patchPod(ctx, action.Pod, edit.JSONPatch, "status")
	case clonesetplan.Release:
		others := slices.DeleteFunc(slices.Clone(action.Pod.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == p.set.UID })
		patch := jsonpatch.For(action.Pod).AtVersion(action.Pod.ResourceVersion).Replace("/metadata/ownerReferences", others)
		return p.patchPod(ctx, action.Pod, patch.Marshal)
	case clonesetplan.Advance:
		return p.updateInPlace(ctx, action, p.updater.Advance)
	case clonesetplan.UpdateInPlace:
		return p.updateInPlace(ctx, action, p.updater.Start)
	case clonesetplan.Recreate, clonesetplan.Delete:
		preconditions := &metav1.Preconditions{UID: &action.Pod.UID}
		if action.OnlyIfUnchanged {
			preconditions.ResourceVersion = &action.Pod.ResourceVersion
		}
		err := p.kube.CoreV1().Pods(p.set.Namespace).Delete(ctx, action.Pod.Name, metav1.DeleteOptions{Preconditions: preconditions})
		p.memory.pods.Deleted(action.Pod, err)
		return err
	default:
		return fmt.Errorf("unknown verb %q", action.Verb)
	}
}

func (p *pass) patchPod(ctx context.Context, pod *corev1.Pod, encode func() ([]byte, error), subresources ...string) error {
	data, err := encode()
	if err != nil {
		return err
	}
	_, err = p.updater.Pods.Patch(ctx, pod, types.JSONPatchType, data, subresources...)
	return err
}

func (p *pass) updateInPlace(ctx context.Context, action *clonesetplan.Action,
	step func(context.Context, *corev1.Pod, inplace.Target) (inplace.Result, error),
) error {
	target := action.Target
	target.Decorate = func(pod *corev1.Pod, phase inplace.Phase) { clonesetplan.FollowUpdate(pod, phase, p.clock.Now()) }
	_, err := step(ctx, action.Pod, target)
	return err
}

func (p *pass) create(ctx context.Context, creations []clonesetplan.Creation, result *outcome) {
	deadline := p.clock.Now().Add(creationSlice)
	inTime := func() bool { return p.clock.Now().Before(deadline) }
	slowstart.Run(ctx, len(creations), parallelWrites, inTime, func(i int) bool {
		pod := creations[i].Pod(p.set, rand.String(idLength), p.clock.Now())
		created, err := p.kube.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		p.memory.pods.Created(created, err)
		if apierrors.IsAlreadyExists(err) {
			err = apierrors.NewConflict(corev1.Resource("pods"), pod.Name, err)
		}
		result.created(creations[i], pod, err)
		return err == nil
	})

	// A pod that validation refuses is not tried again.
	if v, refused := &p.memory.verdict, result.invalid; refused != nil && refused.revision == v.revision {
		v.refuse(refused.pod, refused.err, p.clock.Now())
	}
}

// recordingAdapter enters every pod patch in the set's ledger.
type recordingAdapter struct {
	inplace.PodAdapter
	memory *memory
}

func (a recordingAdapter) Patch(ctx context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string) (*corev1.Pod, error) {
	patched, err := a.PodAdapter.Patch(ctx, pod, patchType, data, subresources...)
	a.memory.pods.Changed(patched, err)
	return patched, err
}
