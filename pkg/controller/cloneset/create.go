package cloneset

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// creationSlice ends a sync early, so that new pods get their gates opened.
const creationSlice = 2 * time.Second

// createPods creates in doubling batches, and stops after one in which a creation failed.
func (s *setSync) createPods(ctx context.Context, snapshot *plan.Snapshot, creations []plan.Creation, result *outcome) {
	if err := s.checkStillDisowned(ctx, creations); err != nil {
		result.notCreated(err)
		return
	}
	if len(creations) == 0 {
		return
	}
	deadline := s.clock.Now().Add(max(creationSlice, pace.SpareTime(s.memory.pace.podCount)))
	batches := executor.SlowStart{
		Executor: s.executor,
		Workers:  parallelWrites,
		More:     func() bool { return s.clock.Now().Before(deadline) },
	}
	ids := s.newIDSource(snapshot)
	batches.Run(ctx, len(creations), func(i int) bool {
		creation := creations[i]
		id := cmp.Or(creation.ID, ids.draw())
		pod := creation.Pod(s.set, id, s.clock.Now())
		err := loop.Confine(func() error { return s.createPod(ctx, creation, pod) })
		result.created(creation, pod, err)
		return err == nil
	})

	s.memory.unusedIDs = unusedIDs{ids: sets.New(result.unusedIDs...), generation: s.set.Generation}
	if s.memory.disowned.cause != nil {
		s.postpone(&s.memory.disowned.retry)
		result.Keep(s.deleteDisowned(ctx))
	}
	if result.invalid != nil {
		s.rememberInvalid(result.invalid)
	}
}

// createPod creates the pod's missing claims first.
func (s *setSync) createPod(ctx context.Context, creation plan.Creation, pod *corev1.Pod) error {
	id := pod.Labels[v1alpha1.InstanceIDLabel]
	for _, claim := range creation.Claims(s.set, id) {
		if err := s.createClaim(ctx, claim); err != nil {
			return err
		}
	}
	_, err := s.podClient().CreateChecked(ctx, pod, func(created *corev1.Pod) error {
		return s.memory.disowned.add(created, plan.Disowned(s.set, pod, created))
	})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := s.leaveReusedClaims(ctx, id, creation.Existing); err != nil {
		return err
	}
	return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, err)
}

func (s *setSync) createClaim(ctx context.Context, sent *claim) error {
	_, err := s.claimClient().CreateChecked(ctx, sent, func(created *claim) error {
		return s.memory.disowned.add(created, plan.DisownedClaim(s.set, sent, created))
	})
	return err
}

// leaveReusedClaims gives up the claims that turn out to have a pod. Those of a terminating pod will be free again.
func (s *setSync) leaveReusedClaims(ctx context.Context, id string, claims []*claim) error {
	if len(claims) == 0 {
		return nil
	}
	pod, err := s.livePodOf(ctx, id)
	if pod == nil || pod.DeletionTimestamp != nil {
		return err
	}
	return s.leaveClaimsTo(ctx, pod, id, claims)
}
