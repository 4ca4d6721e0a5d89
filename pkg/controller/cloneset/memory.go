package cloneset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/prepull"
)

// memory is what the controller keeps of a set between syncs. Losing it costs a few requests and nothing else.
// Each part belongs to the step that is named beside it.
type memory struct {
	writes ownWrites // every client below
	pace   pacing    // syncSet, updateStatus

	adoption  adoptionRetry    // adopt
	revisions revisionCache    // ensureRevision
	admission admission.Memory // checkAdmission
	unusedIDs unusedIDs        // createPods
	disowned  disowned         // createPods
	pulls     prepull.Memory   // pullJobs
}

// ownWrites are the set's writes that the caches may not show yet.
type ownWrites struct {
	set       ownwrites.Latest[*v1alpha1.CloneSet]
	pods      *ownwrites.Ledger[*corev1.Pod]
	revisions *ownwrites.Ledger[*appsv1.ControllerRevision]
	claims    *ownwrites.Ledger[*claim]
	jobs      *ownwrites.Ledger[*v1alpha1.ImagePullJob]
	states    *ownwrites.Ledger[*berthv1alpha1.RolloutState]
}

func (w *ownWrites) behind() bool {
	return w.pods.Behind() || w.revisions.Behind() || w.claims.Behind() || w.jobs.Behind() || w.states.Behind()
}

// pacing keeps a large or busy set from costing more than its share.
type pacing struct {
	syncs pace.Syncs
	// status and state are for the set's status, and for that of its RolloutState.
	status, state pace.Ticket
	// podCount is what the last sync observed.
	podCount int
}

func (c *Controller) newMemory(set *v1alpha1.CloneSet) *memory {
	m := &memory{
		writes: ownWrites{
			pods:      ownwrites.NewLedger[*corev1.Pod](c.clock),
			revisions: ownwrites.NewLedger[*appsv1.ControllerRevision](c.clock),
			claims:    ownwrites.NewLedger[*claim](c.clock),
			jobs:      ownwrites.NewLedger[*v1alpha1.ImagePullJob](c.clock),
			states:    ownwrites.NewLedger[*berthv1alpha1.RolloutState](c.clock),
		},
		revisions: newRevisionCache(),
	}
	// A set that was deleted with --cascade=orphan and applied again would double its objects
	// while the caches still show them as its predecessor's.
	if owner.ShowsPredecessor(c.pods, kind, set) {
		m.writes.pods.Doubt()
	}
	if owner.ShowsPredecessor(c.revisions, kind, set) {
		m.writes.revisions.Doubt()
	}
	if owner.ShowsPredecessor(c.claims, kind, set) {
		m.writes.claims.Doubt()
	}
	return m
}

// The clients record every write in the set's memory.

func (s *setSync) podClient() ownwrites.Client[*corev1.Pod] {
	return ownwrites.Client[*corev1.Pod]{
		API:    s.kube.CoreV1().Pods(s.set.Namespace),
		Ledger: s.memory.writes.pods,
	}
}

func (s *setSync) podAdapter() podwriter.Pods {
	return podwriter.Pods{PodAdapter: s.podReads, Writes: s.podClient()}
}

func (s *setSync) claimClient() ownwrites.Client[*claim] {
	return ownwrites.Client[*claim]{
		API:    s.kube.CoreV1().PersistentVolumeClaims(s.set.Namespace),
		Ledger: s.memory.writes.claims,
	}
}

func (s *setSync) revisionClient() ownwrites.Client[*appsv1.ControllerRevision] {
	return ownwrites.Client[*appsv1.ControllerRevision]{
		API:    s.kube.AppsV1().ControllerRevisions(s.set.Namespace),
		Ledger: s.memory.writes.revisions,
	}
}

func (s *setSync) pullJobs() prepull.Jobs {
	return prepull.Jobs{
		Workload:   s.set,
		Template:   &s.set.Spec.Template.Spec,
		Memory:     &s.memory.pulls,
		Caches:     s.images,
		Client:     owner.NewJobs(s.client.AppsV1alpha1().ImagePullJobs(s.set.Namespace), s.memory.writes.jobs),
		KubeClient: s.kube,
		Events:     s.events,
		Clock:      s.clock,
	}
}
