package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// searchEvery spaces the lists that look for a workload's unlabelled pods.
const searchEvery = 30 * time.Second

// labelEarlierPods brings a StatefulSet's or DaemonSet's pods from before its opt-in into the cache. Under OnDelete
// nobody else would replace them. It looks for them when the workload's controller counts more pods than Berth sees.
func (s *workloadSync) labelEarlierPods(ctx context.Context, snapshot *plan.Snapshot, result *podwriter.Outcome) {
	if !snapshot.MayLackPods() || s.wake.WaitUntil(s.memory.nextSearch, s.clock.Now()) {
		return
	}
	options := metav1.ListOptions{LabelSelector: s.selectorWith("!" + berthv1alpha1.InPlaceLabel)}
	isOwn := func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, s.workload) && podstate.Active(pod) }
	pods, _, err := owner.List(ctx, s.kube.CoreV1().Pods(s.namespace).List, options, isOwn)
	if err != nil {
		result.Keep(fmt.Errorf("looking for pods from before the opt-in: %w", err))
		return
	}
	for _, pod := range pods {
		patch := jsonpatch.For(pod).Add(inPlaceLabelPath, berthv1alpha1.InPlacePending)
		labelled, err := s.podClient().Acquire(ctx, pod.Name, patch)
		if err != nil {
			result.FailedToUpdate(v1alpha1.ReasonFailedUpdate, fmt.Sprintf("labelling pod %s: %v", pod.Name, err), err)
			return
		}
		snapshot.Pods = append(snapshot.Pods, labelled)
	}
	s.podReads = inplace.NewClientAdapter(s.kube.CoreV1())
	s.memory.nextSearch = s.clock.Now().Add(searchEvery)
}

var inPlaceLabelPath = jsonpatch.Member("/metadata/labels", berthv1alpha1.InPlaceLabel)

// leave undoes what Berth has added to a workload that has opted out, and has its pods' updates finished.
func (s *workloadSync) leave(ctx context.Context) error {
	s.configs.Hold(ctx, s.key, nil)
	if err := s.queueOrphansByName(s.workload.Kind, cache.MetaObjectToName(s.workload)); err != nil {
		return err
	}
	if s.workload.GetDeletionTimestamp() != nil {
		return nil // the garbage collector sees to the rest
	}
	if s.workload.Marked() {
		if err := s.release(ctx); err != nil {
			return err
		}
	}
	pulls, err := s.readPulls(ctx)
	if err == nil && pulls != nil {
		err = s.applyPullJobs(ctx, rollout.PullJobs{Delete: pulls.Jobs})
	}
	return errors.Join(err, s.deleteState(ctx))
}
