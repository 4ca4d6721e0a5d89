package cloneset

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// readPods includes the orphans that the set should adopt.
func (p *pass) readPods(ctx context.Context) ([]*corev1.Pod, error) {
	scope := owner.Scope[*corev1.Pod]{
		Kind: kind, Parent: p.set, Label: v1alpha1.InstanceIDLabel,
		Adopts: func(pod *corev1.Pod) bool { return clonesetplan.AdoptsPod(p.set, pod) },
	}
	if selector, err := metav1.LabelSelectorAsSelector(p.set.Spec.Selector); err == nil && selector.String() != "" {
		scope.Selector = v1alpha1.InstanceIDLabel + "," + selector.String()
	}
	list := p.kube.CoreV1().Pods(p.set.Namespace).List
	pods, live, err := p.memory.pods.Read(ctx, owner.ReaderOf(p.pods, list, scope))
	if err != nil {
		return nil, err
	}
	adapter := p.cachedPods
	if live {
		adapter = inplace.NewClientAdapter(p.kube.CoreV1())
	}
	p.updater = inplace.Updater{Pods: recordingAdapter{adapter, p.podClient()}, Clock: p.clock}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return p.memory.disowned.has(pod.UID) }), nil
}

// readRevisions returns the orphans apart, since a trimmed cache lacks their data.
func (p *pass) readRevisions(
	ctx context.Context, snapshot *clonesetplan.Snapshot,
) (controlled, orphaned []*appsv1.ControllerRevision, err error) {
	scope := owner.Scope[*appsv1.ControllerRevision]{
		Kind: kind, Parent: p.set, Label: revision.HashLabel,
		Adopts: func(r *appsv1.ControllerRevision) bool { return clonesetplan.NamedAfter(p.set, r) },
	}
	list := p.kube.AppsV1().ControllerRevisions(p.set.Namespace).List
	objects, _, err := p.memory.revisions.Read(ctx, owner.ReaderOf(p.revisions, list, scope))
	for _, object := range objects {
		if metav1.IsControlledBy(object, p.set) {
			controlled = append(controlled, object)
		} else if snapshot.AdoptsRevision(object) {
			orphaned = append(orphaned, object)
		}
	}
	return controlled, orphaned, err
}

// readClaims includes the orphans that the set should adopt.
func (p *pass) readClaims(ctx context.Context, snapshot *clonesetplan.Snapshot) ([]*claim, error) {
	scope := owner.Scope[*claim]{
		Kind: kind, Parent: p.set, Label: v1alpha1.InstanceIDLabel,
		Adopts: func(c *claim) bool { return clonesetplan.NamedAfter(p.set, c) },
	}
	list := p.kube.CoreV1().PersistentVolumeClaims(p.set.Namespace).List
	claims, _, err := p.memory.claims.Read(ctx, owner.ReaderOf(p.claims, list, scope))
	podExists := func(name string) bool {
		_, err := p.cachedPods.Get(ctx, p.set.Namespace, name)
		return err == nil
	}
	return slices.DeleteFunc(claims, func(c *claim) bool {
		return p.memory.disowned.has(c.UID) || (!metav1.IsControlledBy(c, p.set) && !snapshot.AdoptsClaim(c, podExists))
	}), err
}

// findGoneClaims asks the API server, since a cache also lacks a claim that has only lost its label or its owner.
func (p *pass) findGoneClaims(ctx context.Context, snapshot *clonesetplan.Snapshot) (sets.Set[string], error) {
	missing, askAgainAt := snapshot.MissingClaims(p.clock.Now())
	p.wake.At(askAgainAt)
	slices.Sort(missing)
	gone := sets.New[string]()
	for _, name := range missing[:min(len(missing), parallelWrites)] {
		found, _, err := owner.Lookup[*claim](ctx, p.kube.CoreV1().PersistentVolumeClaims(p.set.Namespace).List, name)
		if err != nil {
			return nil, fmt.Errorf("looking for claim %s: %w", name, err)
		}
		if found == nil {
			gone.Insert(name)
		}
	}
	return gone, nil
}

// forgetUsedIDs ends the reprieve of claims that no longer wait for a pod: its
// creation was stored although it reported a failure, or it is no longer wanted.
func (p *pass) forgetUsedIDs(pods []*corev1.Pod) {
	if len(p.memory.unusedIDs) == 0 {
		return
	}
	active := 0
	for _, pod := range pods {
		p.memory.unusedIDs.Delete(pod.Labels[v1alpha1.InstanceIDLabel])
		if podstate.Active(pod) {
			active++
		}
	}
	edited := p.set.Generation != p.memory.unusedGeneration
	if edited && p.set.Spec.Replicas != nil && active >= int(*p.set.Spec.Replicas) {
		p.memory.unusedIDs = nil
	}
}

// doubtPredecessors keeps a set that was deleted with --cascade=orphan and applied
// again from doubling its objects while the caches still show them as its predecessor's.
func (c *Controller) doubtPredecessors(set *v1alpha1.CloneSet, m *memory) {
	if owner.ShowsPredecessor(c.pods, kind, set) {
		m.pods.Doubt()
	}
	if owner.ShowsPredecessor(c.revisions, kind, set) {
		m.revisions.Doubt()
	}
	if owner.ShowsPredecessor(c.claims, kind, set) {
		m.claims.Doubt()
	}
}
