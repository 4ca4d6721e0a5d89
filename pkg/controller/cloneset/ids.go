package cloneset

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

const idLength = 5

// idSource draws instance IDs that the set does not use yet, for many goroutines.
// There are 14 million IDs, so among 10,000 pods chance alone would repeat three or four.
type idSource struct {
	executor executor.Executor

	mu    sync.Mutex
	taken sets.Set[string]
}

func (s *setSync) newIDSource(snapshot *plan.Snapshot) *idSource {
	taken := make(sets.Set[string], len(snapshot.Pods))
	for _, pod := range snapshot.Pods {
		taken.Insert(pod.Labels[v1alpha1.InstanceIDLabel])
	}
	for _, claim := range snapshot.Claims {
		taken.Insert(claim.Labels[v1alpha1.InstanceIDLabel])
	}
	return &idSource{executor: s.executor, taken: taken}
}

func (i *idSource) draw() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	for {
		id := i.executor.RandomName(idLength)
		if !i.taken.Has(id) {
			i.taken.Insert(id)
			return id
		}
	}
}

// unusedIDs are the instance IDs whose claims were created, and their pods not.
// Such claims serve the next attempt, even where claims are not reused.
type unusedIDs struct {
	ids sets.Set[string]
	// generation is the set's when the creations failed.
	generation int64
}

// forgetUsed drops the IDs that no longer wait for a pod: its creation was stored although it reported a failure,
// or it is no longer wanted.
func (u *unusedIDs) forgetUsed(set *v1alpha1.CloneSet, pods []*corev1.Pod) {
	if len(u.ids) == 0 {
		return
	}
	active := 0
	for _, pod := range pods {
		u.ids.Delete(pod.Labels[v1alpha1.InstanceIDLabel])
		if podstate.Active(pod) {
			active++
		}
	}
	edited := set.Generation != u.generation
	if edited && set.Spec.Replicas != nil && active >= int(*set.Spec.Replicas) {
		u.ids = nil
	}
}
