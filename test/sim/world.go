package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/promise"
)

const (
	namespace = "shop"
	// quietFor is longer than any backoff of Berth's, and than its ten minutes of patience.
	quietFor  = 11 * time.Minute
	mostWaits = 12
	// mostProbes is how many dry runs and refused writes may fall into that time.
	mostProbes = 300
	// A history may store mostWrites, and writesPerReplica more for each pod of its largest set.
	mostWrites, writesPerReplica = 4000, 400

	firstNodes = 3
)

// world is one cluster.
type world struct {
	timeline
	chance  *rand.Rand
	store   *store
	checker *promise.Checker
	// err is the first error, which ends the run.
	err   error
	trace *trace

	process *process
	faults  faults
	names   int
	// berthWrites is set during a request of Berth's. lastWrite is its latest attempt, stored or not.
	berthWrites bool
	lastWrite   clienttesting.Action
	lastWriteAt time.Time
	// probes counts the dry runs and the writes that admission refused since then.
	probes int

	hadSet       bool
	mostReplicas int64

	nodes     map[string]*node
	workloads map[types.UID]*workload
	hookDelay time.Duration
	sweepDue  bool
	config    configState
	// registryLimit is 0 for none.
	registryLimit int
	// stepped says that the history has canary steps, and so that the controllers serve policies.
	stepped bool
	// prometheus is how that answers, as the verb of that name has set it.
	prometheus string

	// builtIn says that the history is about the built-in kinds. Their controller then runs in place of CloneSets'.
	builtIn           bool
	manager           manager
	previousTemplates map[types.UID]*corev1.PodTemplateSpec
}

// Run plays a history, lets the cluster settle and returns the first broken promise.
func Run(history History) error { return play(history, nil) }

// newWorld returns a cluster with its first nodes, a pull secret and a pod that is not Berth's.
func newWorld(seed uint64, registryLimit int, trace *trace) *world {
	w := &world{
		timeline:  timeline{now: epoch},
		chance:    rand.New(rand.NewPCG(seed, 0)),
		trace:     trace,
		nodes:     map[string]*node{},
		workloads: map[types.UID]*workload{},
		hookDelay: 100 * time.Millisecond,

		registryLimit:     registryLimit,
		manager:           manager{reaction: 20 * time.Millisecond, due: map[types.UID]bool{}},
		previousTemplates: map[types.UID]*corev1.PodTemplateSpec{},
	}
	w.store = &store{clock: &w.timeline, committed: w.committed}
	w.checker = promise.New(promise.Cluster{
		Runs:          w.runs,
		NewPod:        w.store.admission.newPod,
		RefusesUpdate: w.store.admission.refusesUpdate,
		Unanswered:    w.unanswered,
		Configuration: w.configurationOf,
		RegistryLimit: registryLimit,
	})
	for _, r := range resources {
		w.store.tables = append(w.store.tables, &table{resource: r})
	}
	for range firstNodes {
		w.addNode(true)
	}
	w.setSecret("first")
	// The bystander matches a set's selector, and is not that set's.
	add(w.store, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace,
			Name:      "bystander",
			Labels:    map[string]string{"app": "web", v1alpha1.InstanceIDLabel: "other"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: imageNamed("v1")}}},
	})
	return w
}

func play(history History, trace *trace) error {
	w := newWorld(history.Seed, history.registryLimit(), trace)
	w.builtIn = history.has("workload")
	w.stepped = history.has("take-steps")
	w.startProcess()
	defer func() { w.process.kill() }()

	var elapsed time.Duration
	for _, step := range history.Steps {
		elapsed += step.After
		w.after(elapsed, func() {
			w.tracef("== %s", step)
			verbNamed(step.Verb).run(w, step.Args)
		})
	}
	w.pass(elapsed)
	w.settle(history.Seed%2 == 0)
	return w.err
}

// settle ends the faults and waits until Berth has stopped writing.
// If attended is set, Prometheus is repaired and a user promotes each manual step.
func (w *world) settle(attended bool) {
	w.pass(time.Minute) // the last faults have their time
	w.faults = faults{}
	w.hookDelay = time.Second
	w.manager.reaction = min(w.manager.reaction, time.Second)
	if len(all[*corev1.Node](w.store)) == 0 {
		w.addNode(true)
	}
	if attended && w.stepped {
		w.attend()
	}
	w.lastWriteAt = w.now
	w.probes = 0
	for waits := 0; w.Since(w.lastWriteAt) < quietFor && !w.halted; waits++ {
		if waits == mostWaits {
			verb, resource := w.lastWrite.GetVerb(), w.lastWrite.GetResource().Resource
			w.judge(promise.Broken(promise.Quiet, "Berth still asks to %s %s", verb, resource))
		}
		w.pass(quietFor - w.Since(w.lastWriteAt))
	}
	if w.probes > mostProbes {
		w.judge(promise.Broken(promise.Quiet, "Berth made %d dry runs and refused writes in %v", w.probes, quietFor))
	}
	w.judge(w.checker.AtRest(faulty))
}

// noteWriteAttempt overlooks the retries of a failed pull that a job has asked for.
func (w *world) noteWriteAttempt(action clienttesting.Action) {
	retrying := func(job *v1alpha1.ImagePullJob) bool {
		fails := faulty(job.Spec.Image) || tagOf(job.Spec.Image) == private
		return fails && job.Annotations[v1alpha1.RetryFailedAnnotation] == "true"
	}
	resource := action.GetResource().Resource
	aboutPulls := resource == "nodeimages" || resource == "imagepulljobs"
	if aboutPulls && slices.ContainsFunc(all[*v1alpha1.ImagePullJob](w.store), retrying) {
		return
	}
	if resource == "rolloutstates" && w.measures() {
		return
	}
	w.lastWrite = action
	w.lastWriteAt = w.now
	w.probes = 0
}

// judge ends the run at the first error.
func (w *world) judge(err error) {
	if err != nil && !w.halted {
		w.err = err
		w.halted = true
	}
}

func (w *world) upTo(longest time.Duration) time.Duration {
	return time.Duration(w.chance.Int64N(int64(longest) + 1))
}

// committed passes a stored change to the checker, to Berth's caches and to the rest of the cluster.
func (w *world) committed(t *table, before, after object) {
	change := promise.Change{
		Object:  cmp.Or(after, before),
		Gone:    after == nil,
		Version: w.store.version,
		At:      w.now,
		ByBerth: w.berthWrites,
	}
	if w.berthWrites {
		plan := w.process.plan
		change.Seen = plan.podsSeen
		change.SetSeen = plan.setSeen
		change.PullsSeen = plan.pullsSeen
		change.PlannedAt = plan.at
	}
	w.traceChange(t, change)
	w.judge(w.checker.Observe(change))
	if change.Version > mostWrites+writesPerReplica*w.mostReplicas {
		w.judge(promise.Broken(promise.Quiet, "there have been %d writes", change.Version))
	}
	for _, i := range t.informers {
		i.changed(before, after)
	}
	w.react(t, before, after)
}

// react wakes the parts of the cluster that a change concerns.
func (w *world) react(t *table, before, after object) {
	switch o := after.(type) {
	case *corev1.Pod:
		w.podChanged(o)
	case *v1alpha1.NodeImage:
		w.wakeDaemon(w.nodes[o.Name])
	case *v1alpha1.CloneSet:
		if before == nil || before.GetGeneration() != o.Generation {
			for _, pod := range all[*corev1.Pod](w.store) {
				w.wakeHooks(pod)
			}
		}
	}
	w.forgiveAtFirstRecord(before, after)
	if w.builtIn {
		w.wakeManager(cmp.Or(after, before))
	}
	comesOrGoes := before == nil || after == nil || after.GetDeletionTimestamp() != nil
	if comesOrGoes || t.name == "nodes" {
		w.sweepSoon()
	}
}
