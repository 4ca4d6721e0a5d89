package cloneset

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// observe reads all that a plan rests on, and writes nothing. It fails with ownwrites.ErrCacheBehind while a cache
// lacks one of the set's writes. The snapshot's pods and claims include the orphans.
func (s *setSync) observe(ctx context.Context) (snapshot plan.Snapshot, found orphans, err error) {
	if err := s.refreshSet(ctx); err != nil {
		return snapshot, found, err
	}
	s.collisionCount = ptr.Deref(s.set.Status.CollisionCount, 0)
	snapshot = plan.Snapshot{
		Set:              s.set,
		NodeLabels:       s.nodeLabels,
		Diffs:            s.memory.revisions.diffs,
		InvalidRevisions: s.memory.revisions.invalid,
		ReadConfig:       s.configs.Reader(cache.MetaObjectToName(s.set)),
	}

	snapshot.Steps, err = s.readSteps(ctx)
	if err != nil {
		return snapshot, found, err
	}
	snapshot.Pods, err = s.readPods(ctx)
	if err != nil {
		return snapshot, found, err
	}
	s.memory.pace.podCount = len(snapshot.Pods)
	s.memory.unusedIDs.forgetUsed(s.set, snapshot.Pods)
	snapshot.UnusedIDs = s.memory.unusedIDs.ids

	snapshot.History, found.revisions, err = s.readRevisions(ctx, &snapshot)
	if err != nil {
		return snapshot, found, err
	}
	snapshot.Claims, err = s.readClaims(ctx, &snapshot)
	if err != nil {
		return snapshot, found, err
	}
	snapshot.GoneClaims, err = s.findGoneClaims(ctx, &snapshot)
	if err != nil {
		return snapshot, found, err
	}
	if s.images != nil {
		snapshot.Pulls, err = s.pullJobs().Observe(ctx)
	}
	found.pods = withoutController(snapshot.Pods)
	found.claims = withoutController(snapshot.Claims)
	return snapshot, found, err
}

// refreshSet stops the sync while a write has shown that the cached set was edited or deleted.
func (s *setSync) refreshSet(ctx context.Context) error {
	list := s.client.AppsV1alpha1().CloneSets(s.set.Namespace).List
	return ownwrites.Refresh(ctx, &s.memory.writes.set, &s.set, list, s.clock.Now(), &s.wake)
}

// readPods includes the orphans that the set should adopt.
func (s *setSync) readPods(ctx context.Context) ([]*corev1.Pod, error) {
	scope := owner.Scope[*corev1.Pod]{
		Kind:   kind,
		Parent: s.set,
		Label:  v1alpha1.InstanceIDLabel,
		Adopts: func(pod *corev1.Pod) bool { return plan.AdoptsPod(s.set, pod) },
	}
	if selector, err := metav1.LabelSelectorAsSelector(s.set.Spec.Selector); err == nil && selector.String() != "" {
		scope.Selector = v1alpha1.InstanceIDLabel + "," + selector.String()
	}
	list := s.kube.CoreV1().Pods(s.set.Namespace).List
	pods, live, err := s.memory.writes.pods.Read(ctx, owner.ReaderOf(s.pods, list, scope))
	if err != nil {
		return nil, err
	}
	s.podReads = s.cachedPods
	if live {
		s.podReads = inplace.NewClientAdapter(s.kube.CoreV1())
	}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return s.memory.disowned.has(pod.UID) }), nil
}

// readRevisions returns the orphans apart, since a trimmed cache lacks their data.
func (s *setSync) readRevisions(
	ctx context.Context, snapshot *plan.Snapshot,
) (history revision.History, orphaned []*appsv1.ControllerRevision, err error) {
	scope := owner.Scope[*appsv1.ControllerRevision]{
		Kind:   kind,
		Parent: s.set,
		Label:  revision.HashLabel,
		Adopts: func(r *appsv1.ControllerRevision) bool { return plan.NamedAfter(s.set, r) },
	}
	list := s.kube.AppsV1().ControllerRevisions(s.set.Namespace).List
	objects, _, err := s.memory.writes.revisions.Read(ctx, owner.ReaderOf(s.revisions, list, scope))
	if err != nil {
		return history, nil, err
	}
	var controlled []*appsv1.ControllerRevision
	for _, object := range objects {
		if metav1.IsControlledBy(object, s.set) {
			controlled = append(controlled, object)
		} else if snapshot.AdoptsRevision(object) {
			orphaned = append(orphaned, object)
		}
	}
	return s.memory.revisions.decode(s.set, controlled), orphaned, nil
}

// readClaims includes the orphans that the set should adopt.
func (s *setSync) readClaims(ctx context.Context, snapshot *plan.Snapshot) ([]*claim, error) {
	scope := owner.Scope[*claim]{
		Kind:   kind,
		Parent: s.set,
		Label:  v1alpha1.InstanceIDLabel,
		Adopts: func(c *claim) bool { return plan.NamedAfter(s.set, c) },
	}
	list := s.kube.CoreV1().PersistentVolumeClaims(s.set.Namespace).List
	claims, _, err := s.memory.writes.claims.Read(ctx, owner.ReaderOf(s.claims, list, scope))
	podExists := func(name string) bool {
		_, err := s.cachedPods.Get(ctx, s.set.Namespace, name)
		return err == nil
	}
	isNotTheSets := func(c *claim) bool {
		belongs := metav1.IsControlledBy(c, s.set) || snapshot.AdoptsClaim(c, podExists)
		return !belongs || s.memory.disowned.has(c.UID)
	}
	return slices.DeleteFunc(claims, isNotTheSets), err
}

// findGoneClaims asks the API server, since a cache also lacks a claim that has only lost its label or its owner.
func (s *setSync) findGoneClaims(ctx context.Context, snapshot *plan.Snapshot) (sets.Set[string], error) {
	missing, askAgainAt := snapshot.MissingClaims(s.clock.Now())
	s.wake.At(askAgainAt)
	slices.Sort(missing)
	gone := sets.New[string]()
	for _, name := range atMost(parallelWrites, missing) {
		found, _, err := owner.Lookup[*claim](ctx, s.kube.CoreV1().PersistentVolumeClaims(s.set.Namespace).List, name)
		if err != nil {
			return nil, fmt.Errorf("looking for claim %s: %w", name, err)
		}
		if found == nil {
			gone.Insert(name)
		}
	}
	return gone, nil
}
