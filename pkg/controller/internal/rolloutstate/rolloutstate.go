// Package rolloutstate reads and writes the RolloutState of a workload of any kind, and reads what its steps rest on.
package rolloutstate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/api"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	informers "github.com/berth-project/berth/pkg/client/rollouts/informers/externalversions/berth/v1alpha1"
	listers "github.com/berth-project/berth/pkg/client/rollouts/listers/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/measure"
)

// Config is what one controller has for the states of its kinds.
type Config struct {
	// Name is the controller's.
	Name   string
	Kinds  []apiobject.Kind
	Client versioned.Interface
	States informers.RolloutStateInformer
	// Policies and Prometheus are nil if the host has given none.
	Policies   informers.RolloutPolicyInformer
	Prometheus *api.Config

	Clock      clock.PassiveClock
	Registerer prometheus.Registerer
}

// States serves one controller.
type States struct {
	// Sources queue the workloads whose states or policies change.
	Sources []loop.Source

	kinds    []apiobject.Kind
	client   versioned.Interface
	clock    clock.PassiveClock
	indexer  cache.TypedIndexer[*berthv1alpha1.RolloutState]
	lister   listers.RolloutStateLister
	policies listers.RolloutPolicyLister
	// queries is nil if there is no Prometheus.
	queries *measure.Queries
	metrics stepMetrics
}

// New asks the informers for what it needs and starts nothing.
func New(config Config) (*States, error) {
	informer := informers.ToTypedRolloutStateInformer(config.States).TypedInformer()
	s := &States{
		kinds:   config.Kinds,
		client:  config.Client,
		clock:   config.Clock,
		indexer: informer.GetTypedIndexer(),
		lister:  config.States.Lister(),
	}
	s.Sources = []loop.Source{loop.WatchEach(informer, s.queueOwner)}
	err := loop.AddNamespaceIndex(informer)
	for _, kind := range config.Kinds {
		err = errors.Join(err, owner.AddIndex(informer, kind))
	}
	if err != nil || config.Policies == nil {
		return s, err
	}

	s.policies = config.Policies.Lister()
	policies := informers.ToTypedRolloutPolicyInformer(config.Policies).TypedInformer()
	s.Sources = append(s.Sources, loop.WatchEach(policies, s.queueUsers))
	s.metrics, err = registerMetrics(config.Registerer, s.lister)
	if err != nil || config.Prometheus == nil {
		return s, err
	}
	s.queries, err = measure.New(config.Name+"-checks", *config.Prometheus, config.Clock, config.Registerer)
	return s, err
}

func (s *States) queueOwner(queue loop.Queue, state *berthv1alpha1.RolloutState) {
	for _, kind := range s.kinds {
		owner.Enqueue(queue, kind, state)
	}
}

// queueUsers goes by the states. A workload whose state does not name the policy yet is queued once it does.
func (s *States) queueUsers(queue loop.Queue, policy *berthv1alpha1.RolloutPolicy) {
	states, _ := s.lister.RolloutStates(policy.Namespace).List(labels.Everything()) // a lister does not fail
	slices.SortFunc(states, func(a, b *berthv1alpha1.RolloutState) int { return cmp.Compare(a.Name, b.Name) })
	for _, state := range states {
		if canary := state.Status.Canary; canary != nil && canary.Policy == policy.Name {
			s.queueOwner(queue, state)
		}
	}
}

// Alongside returns a function that runs the controller's loop, and the queries beside it. States may be nil.
func (s *States) Alongside(run func(context.Context) error) func(context.Context) error {
	if s == nil || s.queries == nil {
		return run
	}
	return func(ctx context.Context) error { return s.queries.Alongside(ctx, run) }
}

// Connect must come before the first sync. The queue is told whose answers have come. States may be nil.
func (s *States) Connect(queue loop.Queue) {
	if s != nil && s.queries != nil {
		s.queries.Connect(queue.Add)
	}
}

// Forget drops the queries of a workload that is gone, by its key in the controller's queue. States may be nil.
func (s *States) Forget(key cache.ObjectName) {
	if s != nil && s.queries != nil {
		s.queries.Forget(key)
	}
}
