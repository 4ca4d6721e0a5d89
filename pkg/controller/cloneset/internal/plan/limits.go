package plan

import (
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// limits are the spec's numbers, with percentages resolved.
type limits struct {
	replicas       int
	partition      int
	maxSurge       int
	maxUnavailable int
	// scaleUnavailable stops creation while this many pods are unavailable.
	scaleUnavailable int
	minReady, grace  time.Duration
}

func resolveLimits(spec *v1alpha1.CloneSetSpec) limits {
	strategy := &spec.UpdateStrategy
	l := limits{
		replicas:         max(int(ptr.Deref(spec.Replicas, 1)), 0),
		scaleUnavailable: math.MaxInt32,
		minReady:         time.Duration(spec.MinReadySeconds) * time.Second,
	}
	if strategy.InPlaceUpdateStrategy != nil {
		l.grace = time.Duration(strategy.InPlaceUpdateStrategy.GracePeriodSeconds) * time.Second
	}
	if spec.ScaleStrategy.MaxUnavailable != nil {
		l.scaleUnavailable, _ = scale(*spec.ScaleStrategy.MaxUnavailable, l.replicas, true)
	}
	if strategy.Partition != nil {
		var percent int
		l.partition, percent = scale(*strategy.Partition, l.replicas, true)
		// Any percentage below 100 updates at least one pod of several.
		if l.replicas > 1 && l.partition == l.replicas && percent > 0 && percent < 100 {
			l.partition--
		}
		l.partition = min(l.partition, l.replicas)
	}
	if strategy.MaxSurge != nil && !strategy.Paused {
		l.maxSurge, _ = scale(*strategy.MaxSurge, l.replicas, true)
	}
	l.maxUnavailable, _ = scale(ptr.Deref(strategy.MaxUnavailable, intstr.FromString("20%")), l.replicas, l.maxSurge == 0)
	return l
}

// wave is how many pods can be updated at once.
func (l limits) wave() int { return max(l.maxUnavailable+l.maxSurge, 1) }

// scale resolves a count or a percentage of total, and returns the percentage too.
// Unlike intstr's function it uses no floating point, and it saturates.
func scale(value intstr.IntOrString, total int, roundUp bool) (count, percent int) {
	if value.Type == intstr.Int {
		return max(int(value.IntVal), 0), 0
	}
	parsed, _ := strconv.ParseInt(strings.TrimSuffix(value.StrVal, "%"), 10, 32)
	hundredths := max(parsed, 0) * int64(total)
	if roundUp {
		hundredths += 99
	}
	return int(min(hundredths/100, math.MaxInt32)), int(parsed)
}

// budget tracks what may still be taken out of service.
type budget struct {
	// spareAvailable and spareReady are the pods above replicas − maxUnavailable. Ready pods
	// serve too, so they are protected even while minReadySeconds keeps them unavailable.
	spareAvailable, spareReady int
	// inHooks are the ready pods that were charged for earlier, and so are not in spareReady.
	inHooks int
	// updates is how many more pods may be on the update revision and unavailable. It stops
	// a bad revision from spreading over pods that were unavailable anyway.
	updates int
}

func newBudget(l limits, active []*member) budget {
	floor := l.replicas - l.maxUnavailable
	b := budget{spareAvailable: -floor, spareReady: -floor, updates: -floor}
	for _, m := range active {
		// A pod that this plan takes back from its preDelete hook counts once that is stored.
		// That write may fail, or land after the one that spent its share.
		if m.state() == v1alpha1.LifecycleStatePreparingDelete {
			continue
		}
		if m.available || !m.updated {
			b.updates++
		}
		if m.available {
			b.spareAvailable++
		}
		if m.ready && !m.charged() {
			b.spareReady++
		} else if m.ready {
			b.inHooks++
		}
	}
	return b
}

// take charges for taking the pod out of service, if the budget allows it.
func (b *budget) take(m *member) bool {
	if m.charged() {
		// Others may have failed since, or it was charged nothing because it did not serve then.
		spare := b.spareReady + b.inHooks
		if m.ready && spare > 0 {
			b.inHooks--
		}
		return !m.serving || spare > 0 || (spare == 0 && !m.ready)
	}
	if (m.available && b.spareAvailable <= 0) || (m.ready && b.spareReady <= 0) {
		return false
	}
	if m.available {
		b.spareAvailable--
	}
	if m.ready {
		b.spareReady--
	}
	return true
}

// remove charges for deleting the pod for good.
func (b *budget) remove(m *member) bool {
	if !b.take(m) {
		return false
	}
	if m.available || !m.updated {
		b.updates--
	}
	return true
}
