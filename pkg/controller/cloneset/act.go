package cloneset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

const (
	parallelWrites = 100
	// mostActions and creationSlice end a sync early, so that new pods get their gates
	// opened and other sets their turn. The events of its writes bring the next one.
	mostActions   = 500
	creationSlice = 2 * time.Second
	idLength      = 5
)

func (p *pass) act(ctx context.Context, plan *clonesetplan.Plan, result *outcome) {
	actions := plan.Actions[:min(len(plan.Actions), mostActions)]
	p.executor.Parallel(ctx, parallelWrites, len(actions), func(i int) {
		action := &actions[i]
		err := loop.Confine(func() error { return p.perform(ctx, action) })
		klog.FromContext(ctx).V(3).Info("Acted", "verb", action.Verb, "pod", klog.KObj(action.Pod), "cause", action.Cause, "err", err)
		if action.Verb == clonesetplan.Recreate {
			p.metrics.count("recreate", "started", err)
		}
		result.acted(action, err)
	})
	p.create(ctx, plan.Creations, result)
	p.changeClaims(ctx, plan.Claims, result)

	result.report(p.events, p.set)
	if message := plan.ScaleLimited(); message != "" {
		p.events.Warning(p.set, v1alpha1.ReasonScaleUpLimited, message)
	}
}

func (p *pass) perform(ctx context.Context, action *clonesetplan.Action) error {
	switch action.Verb {
	case clonesetplan.Maintain:
		edit := podedit.New(action.Pod)
		if action.OnlyIfUnchanged {
			edit.RequireVersion()
		}
		action.Upkeep.ApplyTo(edit.Pod, p.clock.Now())
		return p.patchPod(ctx, action.Pod, edit.JSONPatch, "status")
	case clonesetplan.Release:
		others := slices.DeleteFunc(slices.Clone(action.Pod.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == p.set.UID })
		patch := jsonpatch.For(action.Pod).AtVersion(action.Pod.ResourceVersion).Replace("/metadata/ownerReferences", others)
		return p.patchPod(ctx, action.Pod, patch.Marshal)
	case clonesetplan.Launch:
		return p.launch(ctx, action.Pod, action.Launch)
	case clonesetplan.Advance, clonesetplan.UpdateInPlace:
		return p.updateInPlace(ctx, action)
	case clonesetplan.Recreate, clonesetplan.Delete:
		for _, claim := range action.ClaimMark.Claims {
			_, err := p.annotateClaim(ctx, claim, action.ClaimMark.Annotations)
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("marking claim %s: %w", claim.Name, err)
			}
		}
		preconditions := &metav1.Preconditions{UID: &action.Pod.UID}
		if action.OnlyIfUnchanged {
			preconditions.ResourceVersion = &action.Pod.ResourceVersion
		}
		return p.podClient().Delete(ctx, action.Pod, metav1.DeleteOptions{Preconditions: preconditions})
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

// launch overwrites a barrier that exists: it is this pod's, or was left by an earlier pod of its name.
func (p *pass) launch(ctx context.Context, pod *corev1.Pod, step *launchorder.Step) error {
	client := p.kube.CoreV1().ConfigMaps(pod.Namespace)
	_, err := client.Create(ctx, step.Barrier, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		patch := jsonpatch.Named(step.Barrier.Name).Add("/data", step.Barrier.Data).Add("/metadata/ownerReferences", step.Barrier.OwnerReferences)
		if _, err = jsonpatch.Send(ctx, client, patch); apierrors.IsNotFound(err) {
			err = apierrors.NewConflict(corev1.Resource("configmaps"), step.Barrier.Name, err)
		}
	}
	if err != nil {
		return fmt.Errorf("writing its launch barrier: %w", err)
	}
	// This also makes the kubelet try the waiting containers again at once.
	edit := podedit.New(pod)
	for key, value := range step.Annotations {
		metav1.SetMetaDataAnnotation(&edit.Pod.ObjectMeta, key, value)
	}
	return p.patchPod(ctx, pod, edit.JSONPatch)
}

func (p *pass) create(ctx context.Context, creations []clonesetplan.Creation, result *outcome) {
	if err := p.checkStillDisowned(ctx, creations); err != nil {
		result.notCreated(err)
		return
	}
	deadline := p.clock.Now().Add(creationSlice)
	inTime := func() bool { return p.clock.Now().Before(deadline) }
	executor.SlowStart{Executor: p.executor, Workers: parallelWrites, More: inTime}.Run(ctx, len(creations), func(i int) bool {
		id := cmp.Or(creations[i].ID, p.executor.RandomName(idLength))
		pod := creations[i].Pod(p.set, id, p.clock.Now())
		err := loop.Confine(func() error { return p.createPod(ctx, creations[i], pod) })
		result.created(creations[i], pod, err)
		return err == nil
	})

	// Claims that never had a pod serve the next attempt, even where claims are not reused.
	if len(creations) > 0 {
		p.memory.unusedIDs, p.memory.unusedGeneration = sets.New(result.unusedIDs...), p.set.Generation
	}
	if len(creations) > 0 && p.memory.disowned.cause != nil {
		p.postpone(&p.memory.disowned.backoff)
		result.note(p.deleteDisowned(ctx))
	}
	if result.invalid != nil {
		p.rememberInvalid(result.invalid)
	}
}

func (p *pass) createPod(ctx context.Context, creation clonesetplan.Creation, pod *corev1.Pod) error {
	id := pod.Labels[v1alpha1.InstanceIDLabel]
	for _, claim := range creation.Claims(p.set, id) {
		if err := p.createClaim(ctx, claim); err != nil {
			return err
		}
	}
	_, err := p.podClient().CreateChecked(ctx, pod, func(created *corev1.Pod) error {
		return p.memory.disowned.add(created, clonesetplan.Disowned(p.set, pod, created))
	})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := p.leaveReusedClaims(ctx, id, creation.Existing); err != nil {
		return err
	}
	return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, err)
}

func (p *pass) createClaim(ctx context.Context, sent *claim) error {
	_, err := p.claimClient().CreateChecked(ctx, sent, func(created *claim) error {
		return p.memory.disowned.add(created, clonesetplan.DisownedClaim(p.set, sent, created))
	})
	return err
}

// leaveReusedClaims gives up the claims that turn out to have a pod. Those of a terminating pod will be free again.
func (p *pass) leaveReusedClaims(ctx context.Context, id string, claims []*claim) error {
	if len(claims) == 0 {
		return nil
	}
	user, err := p.userOf(ctx, id)
	if user == nil || user.DeletionTimestamp != nil {
		return err
	}
	return p.leaveClaimsTo(ctx, user, id, claims)
}

// recordingAdapter enters every pod patch in the set's ledger.
type recordingAdapter struct {
	inplace.PodAdapter
	pods ownwrites.Client[*corev1.Pod]
}

func (a recordingAdapter) Patch(ctx context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string) (*corev1.Pod, error) {
	patched, err := a.pods.Patch(ctx, pod.Name, patchType, data, metav1.PatchOptions{}, subresources...)
	return patched, jsonpatch.AsConflict(err, corev1.Resource("pods"), pod.Name)
}
