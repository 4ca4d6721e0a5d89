package rollout

import (
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Limits are a spec's numbers, with percentages resolved.
type Limits struct {
	Replicas       int
	MaxSurge       int
	MaxUnavailable int
	// Vacant is how many of Replicas have no pod, if the workload may wait for a broken pod before it makes them.
	Vacant   int
	MinReady time.Duration
	// GracePeriod is how long a pod is out of service before a container restarts.
	GracePeriod time.Duration
}

// Wave is how many pods can be updated at once.
func (l Limits) Wave() int { return max(l.MaxUnavailable+l.MaxSurge, 1) }

// Rounding says what becomes of a fraction of a pod.
type Rounding bool

// The two roundings.
const (
	RoundDown Rounding = false
	RoundUp   Rounding = true
)

// Scale resolves a count, or a percentage of total. Unlike intstr's function it uses no floating point, and saturates.
func Scale(value intstr.IntOrString, total int, rounding Rounding) int {
	if value.Type == intstr.Int {
		return max(int(value.IntVal), 0)
	}
	hundredths := int64(max(Percentage(value), 0)) * int64(total)
	if rounding == RoundUp {
		hundredths += 99
	}
	return int(min(hundredths/100, math.MaxInt32))
}

// Percentage returns 20 for "20%", and 0 for a count.
func Percentage(value intstr.IntOrString) int {
	if value.Type == intstr.Int {
		return 0
	}
	percentage, _ := strconv.ParseInt(strings.TrimSuffix(value.StrVal, "%"), 10, 32) // it saturates, or is 0
	return int(percentage)
}
