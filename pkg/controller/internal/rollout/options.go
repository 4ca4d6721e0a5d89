package rollout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

const (
	defaultPullTimeoutSeconds = 300
	defaultSettleSeconds      = 5
)

// Options are the annotations that make sense on a workload of any kind.
type Options struct {
	PullFirst          bool
	PullParallelism    int
	PullTimeoutSeconds int
	// PullAheadAfter is how many updated pods must be ready before nodes beyond the next wave pull.
	PullAheadAfter int
	// NoDrain names containers, and RestartOn annotations.
	NoDrain, RestartOn []string

	FollowConfig bool
	IgnoreConfig sets.Set[podconfig.Object]
	ConfigSettle time.Duration

	// Policy names a RolloutPolicy, if NamesPolicy is set. An empty name is that of a missing one.
	Policy      string
	NamesPolicy bool
}

// OptionReader reads a workload's annotations. One with a bad value takes its default, and adds to Problems.
type OptionReader struct {
	Annotations map[string]string
	Problems    []string
}

// ReadOptions reads those that all kinds have.
func (r *OptionReader) ReadOptions(limits Limits, spec *corev1.PodSpec) Options {
	// Twice a wave keeps the pulls ahead of the rollout. The cap keeps that within an int32.
	twoWaves := 2 * min(limits.Wave(), limits.Replicas, 1<<29)

	var o Options
	o.PullFirst = r.ReadBool(v1alpha1.PullFirstAnnotation, true)
	parallelism := r.ReadCount(v1alpha1.ImagePreDownloadParallelismAnnotation, 1, &limits.Replicas, twoWaves)
	o.PullParallelism = max(parallelism, 1)
	o.PullTimeoutSeconds = r.ReadCount(v1alpha1.ImagePreDownloadTimeoutAnnotation, 1, nil, defaultPullTimeoutSeconds)
	o.PullAheadAfter = r.ReadCount(v1alpha1.ImagePreDownloadMinUpdatedReadyAnnotation, 0, &limits.Replicas, 0)
	o.NoDrain = r.readContainers(v1alpha1.NoDrainContainersAnnotation, spec)
	o.RestartOn = r.readKeys(v1alpha1.RestartOnAnnotation)
	o.FollowConfig = r.ReadBool(berthv1alpha1.FollowConfigAnnotation, false)
	o.IgnoreConfig = r.readObjects(berthv1alpha1.IgnoreConfigAnnotation)
	settleSeconds := r.ReadCount(berthv1alpha1.ConfigSettleAnnotation, 1, nil, defaultSettleSeconds)
	o.ConfigSettle = time.Duration(settleSeconds) * time.Second
	r.ReadBool(berthv1alpha1.KeepWarmAnnotation, false) // another controller acts on it
	o.Policy, o.NamesPolicy = r.Annotations[berthv1alpha1.RolloutPolicyAnnotation]
	return o
}

// TryCount reads a whole number or, if there is a total, a percentage of that, rounded up.
// It returns false for a bad value, which adds nothing to Problems.
func (r *OptionReader) TryCount(key string, least int64, total *int, fallback int) (count int, valid bool) {
	text, found := r.Annotations[key]
	if !found {
		return fallback, true
	}
	digits, isPercentage := strings.CutSuffix(text, "%")
	number, err := strconv.ParseInt(digits, 10, 32)
	misplacedPercentage := isPercentage && total == nil
	if err != nil || number < least || misplacedPercentage {
		return fallback, false
	}
	if isPercentage {
		return Scale(intstr.FromString(text), *total, RoundUp), true
	}
	return int(number), true
}

// ReadCount is TryCount for an option that can do with its default.
func (r *OptionReader) ReadCount(key string, least int64, total *int, fallback int) int {
	count, valid := r.TryCount(key, least, total, fallback)
	if !valid {
		r.refuse(key, fmt.Sprintf("a whole number of %d or more", least))
	}
	return count
}

// ReadBool reads "true" or "false".
func (r *OptionReader) ReadBool(key string, fallback bool) bool {
	return r.ReadEither(key, "true", "false", fallback)
}

// ReadEither reads one of two words, and reports whether it is the first.
func (r *OptionReader) ReadEither(key, yes, no string, fallback bool) bool {
	text, found := r.Annotations[key]
	if text == yes || text == no {
		return text == yes
	}
	if found {
		r.refuse(key, fmt.Sprintf("%q or %q", yes, no))
	}
	return fallback
}

func (r *OptionReader) readKeys(key string) []string {
	keys := r.list(key)
	malformed := func(key string) bool { return len(content.IsLabelKey(strings.ToLower(key))) > 0 }
	if slices.ContainsFunc(keys, malformed) {
		r.refuse(key, "a list of annotation keys")
		return nil
	}
	return keys
}

func (r *OptionReader) readContainers(key string, spec *corev1.PodSpec) []string {
	names := r.list(key)
	if slices.ContainsFunc(names, func(name string) bool { return podstate.Container(spec, name) == nil }) {
		r.refuse(key, "a list of the template's containers")
		return nil
	}
	return names
}

// readObjects keeps the sound entries beside a bad one, since to lose those would restart pods.
func (r *OptionReader) readObjects(key string) sets.Set[podconfig.Object] {
	objects := sets.New[podconfig.Object]()
	for _, entry := range r.list(key) {
		object, valid := podconfig.ParseObject(entry)
		if !valid {
			r.Problems = append(r.Problems, fmt.Sprintf("%s has %q, not configmap/NAME or secret/NAME", key, entry))
			continue
		}
		objects.Insert(object)
	}
	return objects
}

func (r *OptionReader) list(key string) []string {
	return strings.FieldsFunc(r.Annotations[key], func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

func (r *OptionReader) refuse(key, want string) {
	problem := fmt.Sprintf("%s is %q, not %s, so its default applies", key, r.Annotations[key], want)
	r.Problems = append(r.Problems, problem)
}
