package rolloutstate

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/internal/reconcile/timing"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

// Keeper serves one sync of one workload. Read comes first.
type Keeper struct {
	*States
	Workload apiobject.Object
	Kind     apiobject.Kind
	Ledger   *ownwrites.Ledger[*berthv1alpha1.RolloutState]
	Statuses pace.Statuses
	Ticket   *pace.Ticket
	Events   events.Recorder

	// state is nil until the workload has one.
	state *berthv1alpha1.RolloutState
}

func (k *Keeper) reference() berthv1alpha1.WorkloadReference {
	return berthv1alpha1.WorkloadReference{Kind: string(k.Kind), Name: k.Workload.GetName()}
}

func (k *Keeper) key() cache.ObjectName {
	return owner.Key(k.Kind, k.Workload.GetNamespace(), k.Workload.GetName())
}

func (k *Keeper) writes() ownwrites.Client[*berthv1alpha1.RolloutState] {
	api := k.client.BerthV1alpha1().RolloutStates(k.Workload.GetNamespace())
	return ownwrites.Client[*berthv1alpha1.RolloutState]{API: api, Ledger: k.Ledger}
}

// Read returns the state, and the policy and the answers if the workload names one. It writes nothing.
func (k *Keeper) Read(ctx context.Context) (steps.Snapshot, error) {
	list := k.client.BerthV1alpha1().RolloutStates(k.Workload.GetNamespace()).List
	states, _, err := k.Ledger.Read(ctx, owner.Reader(k.indexer, k.Kind, k.Workload, list, ""))
	for _, state := range states {
		if state.Name == k.reference().StateName() {
			k.state = state
		}
	}
	snapshot := steps.Snapshot{State: k.state}
	name, named := k.Workload.GetAnnotations()[berthv1alpha1.RolloutPolicyAnnotation]
	if err != nil || !named {
		return snapshot, err
	}
	if k.policies == nil {
		snapshot.Unusable = NotServed
		return snapshot, nil
	}
	policy, err := k.policies.RolloutPolicies(k.Workload.GetNamespace()).Get(name)
	if err != nil {
		return snapshot, apierror.IgnoreNotFound(err)
	}
	snapshot.Policy = &policy.Spec
	if k.queries != nil {
		snapshot.Answers = k.queries.Answers(k.key())
	} else if len(policy.Spec.Checks) > 0 {
		snapshot.Unusable = "it has checks, and the controller has no --prometheus-url"
	}
	return snapshot, nil
}

// NotServed says why a controller that has no informer for policies cannot use one.
const NotServed = "the controller was started without the CRDs or the permissions for policies; see its log"

// Ask replaces the workload's queries. It does not wait for them.
func (k *Keeper) Ask(queries []steps.Query) {
	if k.queries != nil {
		k.queries.Ask(k.key(), queries)
	}
}

// Write stores a status that differs from the stored one: at once if someone may wait for it, else in turn.
// If it has written, it returns the status that was there before.
func (k *Keeper) Write(
	ctx context.Context, status berthv1alpha1.RolloutStateStatus, wake *timing.Alarm,
) (replaced *berthv1alpha1.RolloutStateStatus, err error) {
	if err := k.ensureState(ctx); err != nil {
		return nil, fmt.Errorf("creating the RolloutState: %w", err)
	}
	stored := &k.state.Status
	if equality.Semantic.DeepEqual(stored, &status) {
		return nil, nil
	}
	write := pace.StatusWrite{
		Ticket:    k.Ticket,
		Milestone: !sameMilestone(stored, &status),
		Send: func() error {
			patch := jsonpatch.For(k.state).AtVersion(k.state.ResourceVersion).Add("/status", status)
			_, err := jsonpatch.Send(ctx, k.writes(), patch, "status")
			return err
		},
	}
	written, err := k.Statuses.Write(write, k.clock.Now(), wake)
	if !written {
		return nil, err
	}
	k.announceSteps(stored.Canary, status.Canary)
	return stored, nil
}

func (k *Keeper) ensureState(ctx context.Context) error {
	if k.state != nil {
		return nil
	}
	state := &berthv1alpha1.RolloutState{
		ObjectMeta: metav1.ObjectMeta{
			Name:            k.reference().StateName(),
			OwnerReferences: []metav1.OwnerReference{k.Kind.ControllerRef(k.Workload)},
		},
		Spec: berthv1alpha1.RolloutStateSpec{Workload: k.reference()},
	}
	created, err := k.writes().Create(ctx, state)
	if apierrors.IsAlreadyExists(err) {
		return k.makeWayForState(ctx, state.Name, err)
	}
	if err == nil {
		k.state = created
	}
	return err
}

// makeWayForState deletes a state that no workload owns, and returns a conflict so that the next sync tries again.
// One that an earlier workload of the same name owns is the garbage collector's to delete.
func (k *Keeper) makeWayForState(ctx context.Context, name string, exists error) error {
	client := k.client.BerthV1alpha1().RolloutStates(k.Workload.GetNamespace())
	state, _, err := owner.Lookup[*berthv1alpha1.RolloutState](ctx, client.List, name)
	if err == nil && state != nil && metav1.GetControllerOfNoCopy(state) == nil {
		err = client.Delete(ctx, name, apiobject.IfUnchanged(state))
	}
	if apierror.IgnoreNotFound(err) != nil {
		return err
	}
	k.Ledger.Doubt()
	return apierrors.NewConflict(berthv1alpha1.Resource("rolloutstates"), name, exists)
}

// Delete removes the state, if there is one.
func (k *Keeper) Delete(ctx context.Context) error {
	if k.state == nil {
		return nil
	}
	k.Forget(k.key())
	return apierror.IgnoreNotFound(k.writes().Delete(ctx, k.state, apiobject.IfSame(k.state)))
}

// sameMilestone reports whether nobody who waits on a generation, a revision, a step or a condition would see a change.
func sameMilestone(a, b *berthv1alpha1.RolloutStateStatus) bool {
	sameState := func(a, b metav1.Condition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
	}
	texts := func(s *berthv1alpha1.RolloutStateStatus) [4]string {
		return [4]string{s.UpdateRevision, s.LastAvailableRevision, s.RolledBackRevision, s.NotInPlace}
	}
	sameTarget := a.WorkloadGeneration == b.WorkloadGeneration && texts(a) == texts(b)
	// Whether there were pods tells a change of the template from a creation.
	sameSteps := steps.SameButForCounts(a.Canary, b.Canary) && (a.Canary == nil || (a.Replicas > 0) == (b.Replicas > 0))
	return sameTarget && sameSteps && rollout.SameSources(a.Configuration, b.Configuration) &&
		slices.EqualFunc(a.Conditions, b.Conditions, sameState)
}
