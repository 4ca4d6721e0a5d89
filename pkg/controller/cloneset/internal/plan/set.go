package plan

import (
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// set is a CloneSet with its spec resolved. It does not change once classify has returned it.
type set struct {
	*v1alpha1.CloneSet
	snapshot Snapshot
	now      time.Time
	// selector is nil if the spec is unreadable.
	selector labels.Selector
	limits   limits
	options  options
	hooks    lifecycle.Hooks
	workload rollout.Workload
}

func readSet(snapshot Snapshot, now time.Time) set {
	spec := &snapshot.Set.Spec
	s := set{CloneSet: snapshot.Set, snapshot: snapshot, now: now, limits: resolveLimits(spec)}
	s.options = readOptions(snapshot.Set, s.limits)
	s.hooks = HooksOf(snapshot.Set)
	if selector, err := metav1.LabelSelectorAsSelector(spec.Selector); err == nil && spec.Selector != nil {
		s.selector = selector
	}
	s.workload = rollout.Workload{
		Now:                now,
		Revisions:          revisionsOf(snapshot),
		Limits:             s.limits.Limits,
		Options:            s.options.Options,
		ReplacingLosesData: len(spec.VolumeClaimTemplates) > 0 && !s.options.retainClaims,
		InPlaceOnlyBecause: "updateStrategy.type is InPlaceOnly",
		Pulls:              snapshot.Pulls,
		Inquiry:            rollout.NewInquiry(snapshot.Admission),
		Diffs:              snapshot.Diffs,
	}
	if s.workload.Diffs == nil {
		s.workload.Diffs = rollout.Diffs{}
	}
	return s
}

// HooksOf returns the set's lifecycle hooks.
func HooksOf(set *v1alpha1.CloneSet) lifecycle.Hooks {
	return lifecycle.Hooks(ptr.Deref(set.Spec.Lifecycle, v1alpha1.Lifecycle{}))
}

func (s *set) revisions() *rollout.Revisions { return &s.workload.Revisions }

// mayScaleAndUpdate is false without a selector: the spec is then unreadable, and not even replicas can be trusted.
func (s *set) mayScaleAndUpdate() bool {
	return s.DeletionTimestamp == nil && s.selector != nil && s.limits.Replicas <= mostReplicas
}

// limits are the spec's numbers, with percentages resolved.
type limits struct {
	rollout.Limits
	partition int
	// scaleUnavailable stops creation while this many pods are unavailable.
	scaleUnavailable int
}

func resolveLimits(spec *v1alpha1.CloneSetSpec) limits {
	strategy := &spec.UpdateStrategy
	l := limits{scaleUnavailable: math.MaxInt32}
	l.Replicas = max(int(ptr.Deref(spec.Replicas, 1)), 0)
	l.MinReady = time.Duration(spec.MinReadySeconds) * time.Second
	if strategy.InPlaceUpdateStrategy != nil {
		l.GracePeriod = time.Duration(strategy.InPlaceUpdateStrategy.GracePeriodSeconds) * time.Second
	}
	if spec.ScaleStrategy.MaxUnavailable != nil {
		l.scaleUnavailable = rollout.Scale(*spec.ScaleStrategy.MaxUnavailable, l.Replicas, rollout.RoundUp)
	}
	if strategy.Partition != nil {
		l.partition = resolvePartition(*strategy.Partition, l.Replicas)
	}
	if strategy.MaxSurge != nil && !strategy.Paused {
		l.MaxSurge = rollout.Scale(*strategy.MaxSurge, l.Replicas, rollout.RoundUp)
	}

	// 20% of four pods is none if a surge pod can move the rollout on, and one if there is no surge.
	rounding := rollout.RoundDown
	if l.MaxSurge == 0 {
		rounding = rollout.RoundUp
	}
	maxUnavailable := ptr.Deref(strategy.MaxUnavailable, intstr.FromString("20%"))
	l.MaxUnavailable = rollout.Scale(maxUnavailable, l.Replicas, rounding)
	return l
}

// resolvePartition lets any percentage below 100 update at least one pod of several: 99% of four pods keeps three.
func resolvePartition(value intstr.IntOrString, replicas int) int {
	partition := rollout.Scale(value, replicas, rollout.RoundUp)
	percentage := rollout.Percentage(value)
	isFraction := percentage > 0 && percentage < 100
	if isFraction && replicas > 1 && partition == replicas {
		return replicas - 1
	}
	return min(partition, replicas)
}

// options are the set's annotations. One with a bad value takes its default.
type options struct {
	rollout.Options
	retainClaims      bool
	partitionRollback bool
	autoRollback      bool
	keepManagedFields bool

	problems []string
}

func readOptions(set *v1alpha1.CloneSet, l limits) options {
	reader := rollout.OptionReader{Annotations: set.Annotations}
	var o options
	o.Options = reader.ReadOptions(l.Limits, &set.Spec.Template.Spec)
	o.retainClaims = reader.ReadEither(v1alpha1.PVCRetentionAnnotation, "Retain", "Delete", false)
	o.partitionRollback = reader.ReadBool(v1alpha1.PartitionRollbackAnnotation, false)
	o.autoRollback = reader.ReadBool(v1alpha1.AutoRollbackAnnotation, false)
	o.keepManagedFields = reader.ReadBool(v1alpha1.KeepManagedFieldsAnnotation, false)
	o.problems = reader.Problems
	if o.autoRollback && !hasProgressDeadline(&set.Spec) {
		o.autoRollback = false
		o.problems = append(o.problems, v1alpha1.AutoRollbackAnnotation+" needs spec.progressDeadlineSeconds")
	}
	return o
}
