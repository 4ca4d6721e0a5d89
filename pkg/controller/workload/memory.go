package workload

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/prepull"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// memory is what the controller keeps of a workload between syncs. Losing it costs a few requests and nothing else.
// Each part belongs to the step that is named beside it.
type memory struct {
	writes ownWrites // every client below

	syncs    pace.Syncs  // syncWorkload
	podCount int         // syncWorkload
	status   pace.Ticket // updateStatus

	decoder       revision.Decoder   // observe
	diffs         rollout.Diffs      // observe
	earlier       earlierReplicaSets // observe
	nextSearch    time.Time          // labelEarlierPods
	admission     admission.Memory   // checkAdmission
	refusedCommit refusedCommit      // commit
	pulls         prepull.Memory     // pullJobs
}

// ownWrites are the workload's writes that the caches may not show yet.
type ownWrites struct {
	workload    ownwrites.Latest[apiobject.Object]
	pods        *ownwrites.Ledger[*corev1.Pod]
	replicaSets *ownwrites.Ledger[*appsv1.ReplicaSet]
	revisions   *ownwrites.Ledger[*appsv1.ControllerRevision]
	states      *ownwrites.Ledger[*berthv1alpha1.RolloutState]
	jobs        *ownwrites.Ledger[*v1alpha1.ImagePullJob]
}

func (w *ownWrites) behind() bool {
	return w.pods.Behind() || w.replicaSets.Behind() || w.revisions.Behind() || w.states.Behind() || w.jobs.Behind()
}

func (c *Controller) newMemory() *memory {
	return &memory{
		writes: ownWrites{
			pods:        ownwrites.NewLedger[*corev1.Pod](c.clock),
			replicaSets: ownwrites.NewLedger[*appsv1.ReplicaSet](c.clock),
			revisions:   ownwrites.NewLedger[*appsv1.ControllerRevision](c.clock),
			states:      ownwrites.NewLedger[*berthv1alpha1.RolloutState](c.clock),
			jobs:        ownwrites.NewLedger[*v1alpha1.ImagePullJob](c.clock),
		},
		diffs: rollout.Diffs{},
	}
}

// The clients record every write in the workload's memory.

func (s *workloadSync) podClient() ownwrites.Client[*corev1.Pod] {
	return ownwrites.Client[*corev1.Pod]{API: s.kube.CoreV1().Pods(s.namespace), Ledger: s.memory.writes.pods}
}

func (s *workloadSync) podAdapter() podwriter.Pods {
	return podwriter.Pods{PodAdapter: s.podReads, Writes: s.podClient()}
}

func (s *workloadSync) replicaSetClient() ownwrites.Client[*appsv1.ReplicaSet] {
	return ownwrites.Client[*appsv1.ReplicaSet]{
		API:    s.kube.AppsV1().ReplicaSets(s.namespace),
		Ledger: s.memory.writes.replicaSets,
	}
}

func (s *workloadSync) revisionClient() ownwrites.Client[*appsv1.ControllerRevision] {
	return ownwrites.Client[*appsv1.ControllerRevision]{
		API:    s.kube.AppsV1().ControllerRevisions(s.namespace),
		Ledger: s.memory.writes.revisions,
	}
}

// pullJobs needs Config.Images.
func (s *workloadSync) pullJobs() prepull.Jobs {
	return prepull.Jobs{
		Workload:   s.workload.Object,
		Template:   &s.workload.Template.Spec,
		Memory:     &s.memory.pulls,
		Caches:     s.pulls[s.workload.Kind],
		Client:     owner.NewJobs(s.images.Client.AppsV1alpha1().ImagePullJobs(s.namespace), s.memory.writes.jobs),
		KubeClient: s.kube,
		Events:     s.events,
		Clock:      s.clock,
	}
}
