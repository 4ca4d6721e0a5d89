// Package promise checks Berth's promises against every stored change of a cluster's
// objects. It reads the API's fields and shares no code with the controllers.
package promise

import (
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// Change is one write.
type Change struct {
	// Object is the new version, or the last one if it is Gone.
	Object  metav1.Object
	Gone    bool
	Version int64
	At      time.Time
	ByBerth bool
	// Seen is the version up to which Berth's cache held all pods when it began to plan this
	// write; 0 if unknown. It cannot be blamed for failures that came later.
	Seen int64
	// SetSeen is the same for the workloads of its kind, and PullsSeen for the nodes, NodeImages and pull jobs.
	SetSeen, PullsSeen int64
	// PlannedAt is the earliest time at which that can have been.
	PlannedAt time.Time
}

// Violation is a broken promise.
type Violation struct {
	// Rule names what was broken, and Detail says how.
	Rule, Detail string
}

func (v *Violation) Error() string { return v.Rule + ": " + v.Detail }

// The rules, with the numbers of their promises.
const (
	MaxUnavailable = "promise 1, maxUnavailable"
	MaxSurge       = "promise 1, maxSurge"
	Parallelism    = "promise 1, parallelism"
	Drain          = "promise 2, drain"
	Truthful       = "promise 3, updated and ready"
	Converges      = "promise 4, convergence"
	Quiet          = "promise 4, writes stop"
	Confined       = "promise 5, one bad object"
	Bystanders     = "promise 6, unrelated pods"
	OptIn          = "promise 6, opt-in"
	SameAsNew      = "promise 7, same as a new pod"
	KnownToFail    = "promise 7, known to fail"
	Stranded       = "promise 7, drained without bound"
	Partition      = "partition"
	Paused         = "pause"
	Steps          = "canary steps"
	LeftAlone      = "left to its own controller"
	PullFirst      = "pull first"
	Hooks          = "order of hooks"
	RegistryLimit  = "limit of a registry"
	Startup        = "startup taint"
	Secrets        = "pull secret copies"
	Claims         = "claims in use"
)

// Broken returns a Violation.
func Broken(rule, format string, args ...any) error {
	return &Violation{rule, fmt.Sprintf(format, args...)}
}

// longestLag is how long the checker assumes that a cache can be behind, where it has nothing better to go by.
const longestLag = 2 * time.Minute

// Cluster tells the checker what stored objects do not. Only Runs must be set.
type Cluster struct {
	// Runs tells whether a container really runs an image.
	Runs func(pod *corev1.Pod, container, image string) bool
	// NewPod returns the spec that admission gives a new pod of a template, or its refusal.
	NewPod func(*corev1.PodTemplateSpec) (*corev1.PodSpec, error)
	// RefusesUpdate tells whether admission keeps a pod from getting a spec's images and resources.
	RefusesUpdate func(*corev1.Pod, *corev1.PodSpec) bool
	// Unanswered tells whether the controller of a pod's hooks has stopped answering for good.
	Unanswered func(*corev1.Pod) bool
	// Configuration tells what a pod has read. Without it, any pod's may have been edited and none is stale.
	Configuration func(*corev1.Pod) Configuration
	// RegistryLimit is the controller's for each registry; 0 if it has none.
	RegistryLimit int
}

// Checker follows one cluster. Give it the changes in the order of their versions.
type Checker struct {
	cluster Cluster
	// version is that of the latest change.
	version int64

	sets        map[types.UID]*set
	replicaSets map[types.UID]*appsv1.ReplicaSet
	pods        map[types.UID]*pod
	templates   map[string]*corev1.PodTemplateSpec // by revision name
	jobs        map[types.UID]*job
	deletedJobs map[types.UID]bool
	lists       map[types.UID]*v1alpha1.ImageListPullJob
	nodes       map[string]*corev1.Node
	nodeImages  map[string]*v1alpha1.NodeImage
	pullers     map[string]*puller        // by node name
	secrets     map[string]*corev1.Secret // by namespace/name
	// secretDeletedAt is when someone else last deleted each.
	secretDeletedAt map[string]time.Time
	// deletedClaims are those whose deletion has begun.
	deletedClaims map[types.UID]bool
	// jobRefusedAt is when a write of a pull job last failed.
	jobRefusedAt time.Time
	// policiesChangedAt is when Berth's admission policies were last installed or removed.
	policiesChangedAt time.Time
}

// New returns a checker of an empty cluster.
func New(cluster Cluster) *Checker {
	if cluster.NewPod == nil {
		cluster.NewPod = func(template *corev1.PodTemplateSpec) (*corev1.PodSpec, error) { return &template.Spec, nil }
	}
	if cluster.RefusesUpdate == nil {
		cluster.RefusesUpdate = func(*corev1.Pod, *corev1.PodSpec) bool { return false }
	}
	if cluster.Unanswered == nil {
		cluster.Unanswered = func(*corev1.Pod) bool { return false }
	}
	if cluster.Configuration == nil {
		cluster.Configuration = func(*corev1.Pod) Configuration { return Configuration{Edited: true} }
	}
	return &Checker{
		cluster:         cluster,
		sets:            map[types.UID]*set{},
		replicaSets:     map[types.UID]*appsv1.ReplicaSet{},
		pods:            map[types.UID]*pod{},
		templates:       map[string]*corev1.PodTemplateSpec{},
		jobs:            map[types.UID]*job{},
		deletedJobs:     map[types.UID]bool{},
		lists:           map[types.UID]*v1alpha1.ImageListPullJob{},
		nodes:           map[string]*corev1.Node{},
		nodeImages:      map[string]*v1alpha1.NodeImage{},
		deletedClaims:   map[types.UID]bool{},
		pullers:         map[string]*puller{},
		secrets:         map[string]*corev1.Secret{},
		secretDeletedAt: map[string]time.Time{},
	}
}

// Observe returns a *Violation if the change breaks a promise.
func (c *Checker) Observe(change Change) error {
	c.version = change.Version
	switch object := change.Object.(type) {
	case *v1alpha1.CloneSet:
		return c.observeSet(change, object)
	case *appsv1.Deployment:
		return c.observeDeployment(change, object)
	case *appsv1.StatefulSet:
		return c.observeWorkload(change, object.Spec.Selector, statefulSetTerms(object))
	case *appsv1.DaemonSet:
		return c.observeWorkload(change, object.Spec.Selector, daemonSetTerms(object))
	case *appsv1.ReplicaSet:
		return c.observeReplicaSet(change, object)
	case *berthv1alpha1.RolloutState:
		return c.observeState(change, object)
	case *corev1.Pod:
		return c.observePod(change, object)
	case *appsv1.ControllerRevision:
		return c.observeRevision(change, object)
	case *corev1.PersistentVolumeClaim:
		return c.observeClaim(change, object)
	case *v1alpha1.ImagePullJob:
		return c.observeJob(change, object)
	case *v1alpha1.ImageListPullJob:
		keep(c.lists, object.UID, object, change.Gone)
	case *corev1.Node:
		return c.observeNode(change, object)
	case *v1alpha1.NodeImage:
		return c.observeNodeImage(change, object)
	case *corev1.Secret:
		return c.observeSecret(change, object)
	}
	return nil
}

// AtRest checks promises 4 and 7 on a cluster that has had time to settle, with every node up.
// faulty tells the images that cannot be pulled or never get ready.
func (c *Checker) AtRest(faulty func(image string) bool) error {
	for _, s := range inOrder(c.sets) {
		atRest := c.setAtRest
		if s.builtIn() {
			atRest = c.workloadAtRest
		}
		if err := atRest(s, faulty); err != nil {
			return err
		}
	}
	if err := c.orphansAtRest(faulty); err != nil {
		return err
	}
	if err := c.pullsAtRest(); err != nil {
		return err
	}
	return c.copiesAtRest()
}

func keep[K comparable, V any](entries map[K]V, key K, value V, gone bool) {
	if gone {
		delete(entries, key)
	} else {
		entries[key] = value
	}
}

// inOrder makes the first violation the same in every run.
func inOrder[K ~string, V any](entries map[K]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		values = append(values, entries[key])
	}
	return values
}
