package workload

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// observe reads all that a plan rests on, and writes nothing. It fails with ownwrites.ErrCacheBehind while a cache
// lacks one of the workload's writes.
func (s *workloadSync) observe(ctx context.Context) (snapshot plan.Snapshot, err error) {
	snapshot = plan.Snapshot{Workload: s.workload, Diffs: s.memory.diffs, ReadConfig: s.configs.Reader(s.key)}
	snapshot.Steps, err = s.state.Read(ctx)
	if err != nil {
		return snapshot, err
	}
	if state := snapshot.Steps.State; state != nil {
		snapshot.Status = state.Status
	} else if err := s.confirmWorkloadStays(ctx); err != nil {
		return snapshot, err
	}
	snapshot.ReplicaSets, err = s.readReplicaSets(ctx)
	if err != nil {
		return snapshot, err
	}
	snapshot.Pods, err = s.readPods(ctx, snapshot.ReplicaSets)
	if err != nil {
		return snapshot, err
	}
	s.memory.podCount = len(snapshot.Pods)
	snapshot.History, err = s.readRevisions(ctx)
	if err != nil {
		return snapshot, err
	}
	snapshot.Refusal = s.memory.refusedCommit.causeFor(s.workload)
	snapshot.Pulls, err = s.readPulls(ctx)
	return snapshot, err
}

// confirmWorkloadStays keeps a sync from making again what the garbage collector has just removed.
func (s *workloadSync) confirmWorkloadStays(ctx context.Context) error {
	apps := s.kube.AppsV1()
	switch s.workload.Kind {
	case apiobject.Deployment:
		return owner.ConfirmStays(ctx, apps.Deployments(s.namespace).List, s.workload)
	case apiobject.StatefulSet:
		return owner.ConfirmStays(ctx, apps.StatefulSets(s.namespace).List, s.workload)
	default:
		return owner.ConfirmStays(ctx, apps.DaemonSets(s.namespace).List, s.workload)
	}
}

// readLabelled reads what the workload controls, as a cache that is filtered on berth.dev/in-place would show it.
func readLabelled[T owner.Object, L runtime.Object](
	ctx context.Context, w plan.Workload,
	ledger *ownwrites.Ledger[T], indexer cache.TypedIndexer[T], list owner.ListFunc[L],
) ([]T, error) {
	scope := owner.Scope[T]{Kind: w.Kind, Parent: w, Label: berthv1alpha1.InPlaceLabel}
	objects, _, err := ledger.Read(ctx, owner.ReaderOf(indexer, list, scope))
	return slices.DeleteFunc(objects, func(object T) bool { return !plan.HasInPlaceLabel(object) }), err
}

func (s *workloadSync) readRevisions(ctx context.Context) (revision.History, error) {
	list := s.kube.AppsV1().ControllerRevisions(s.namespace).List
	objects, err := readLabelled(ctx, s.workload, s.memory.writes.revisions, s.revisions, list)
	if err != nil {
		return nil, err
	}
	history, fresh := s.memory.decoder.History(objects)
	if len(fresh) > 0 {
		clear(s.memory.diffs)
	}
	return history, nil
}

// earlierReplicaSets are a Deployment's from before it opted in, which no cache holds.
type earlierReplicaSets struct {
	items []*appsv1.ReplicaSet
	// generation is the Deployment's when they were listed.
	generation int64
}

func (s *workloadSync) readReplicaSets(ctx context.Context) ([]*appsv1.ReplicaSet, error) {
	if s.workload.Kind != apiobject.Deployment {
		return nil, nil
	}
	if err := s.listReplicaSetsOnce(ctx); err != nil {
		return nil, err
	}
	list := s.kube.AppsV1().ReplicaSets(s.namespace).List
	labelled, err := readLabelled(ctx, s.workload, s.memory.writes.replicaSets, s.replicaSets, list)
	return append(labelled, s.memory.earlier.items...), err
}

// listReplicaSetsOnce makes sure that a held Deployment has no active ReplicaSet which the cache lacks. Once its
// controller has seen the pause, only a new generation can activate one.
func (s *workloadSync) listReplicaSetsOnce(ctx context.Context) error {
	earlier := &s.memory.earlier
	if !s.workload.Held() {
		*earlier = earlierReplicaSets{}
		return nil
	}
	if !s.workload.Observed || earlier.generation == s.workload.GetGeneration() {
		return nil
	}
	options := metav1.ListOptions{LabelSelector: s.selectorWith("!" + berthv1alpha1.InPlaceLabel)}
	isOwn := func(rs *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(rs, s.workload) }
	items, _, err := owner.List(ctx, s.kube.AppsV1().ReplicaSets(s.namespace).List, options, isOwn)
	if err != nil {
		return fmt.Errorf("listing the ReplicaSets: %w", err)
	}
	*earlier = earlierReplicaSets{items: items, generation: s.workload.GetGeneration()}
	s.memory.writes.replicaSets.Doubt()
	return nil
}

// selectorWith adds a term to the workload's selector, which the API server has checked and is not empty.
func (s *workloadSync) selectorWith(term string) string {
	return metav1.FormatLabelSelector(s.workload.Selector) + "," + term
}

// readPods reads the labelled pods that the workload controls, or that one of its ReplicaSets does.
func (s *workloadSync) readPods(ctx context.Context, replicaSets []*appsv1.ReplicaSet) ([]*corev1.Pod, error) {
	controllers := sets.New(s.workload.GetUID())
	for _, rs := range replicaSets {
		controllers.Insert(rs.UID)
	}
	holds := func(pod *corev1.Pod) bool {
		ref := metav1.GetControllerOfNoCopy(pod)
		return ref != nil && controllers.Has(ref.UID) && plan.HasInPlaceLabel(pod)
	}
	cached := func() ([]*corev1.Pod, error) {
		pods, err := s.podsOf(replicaSets)
		if s.workload.Kind != apiobject.Deployment {
			pods, err = s.podsByName(s.workload.Kind, cache.MetaObjectToName(s.workload))
		}
		return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !holds(pod) }), err
	}
	list := s.kube.CoreV1().Pods(s.namespace).List
	reader := owner.ReaderWhere(s.pods, cached, list, s.selectorWith(berthv1alpha1.InPlaceLabel), holds)

	pods, live, err := s.memory.writes.pods.Read(ctx, reader)
	s.podReads = s.cachedPods
	if live {
		s.podReads = inplace.NewClientAdapter(s.kube.CoreV1())
	}
	return pods, err
}

// readPulls returns nil if nobody serves ImagePullJobs.
func (s *workloadSync) readPulls(ctx context.Context) (*rollout.Pulls, error) {
	if s.images == nil {
		return nil, nil
	}
	pulls, err := s.pullJobs().Observe(ctx)
	if err != nil {
		return nil, err
	}
	pulls.Foreign = s.images.Foreign
	return pulls, nil
}
