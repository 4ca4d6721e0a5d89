// Package pulljob reads what the spec and the annotations of a pull job ask for. It does no I/O.
package pulljob

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/placement"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

const (
	// DefaultHeadStart is long enough for a registry to say "not found", and too short to slow a job down.
	DefaultHeadStart = 3 * time.Second

	leastRefreshSeconds = 10
	mostPlacementBytes  = 32 << 10
)

// OptionKeys are the annotations that an ImageListPullJob passes on to its jobs.
var OptionKeys = []string{
	v1alpha1.RetryFailedAnnotation,
	v1alpha1.RefreshAnnotation,
	v1alpha1.HeadStartAnnotation,
	v1alpha1.PlacementAnnotation,
}

// Options are a job's annotations.
type Options struct {
	RetryFailed bool
	// Refresh is zero if a node that has the image is not asked again.
	Refresh   time.Duration
	HeadStart time.Duration
	// allowsNode is nil if the job has no placement.
	allowsNode func(*corev1.Node) bool

	problems []string
	// Unusable says that a bad value keeps the job from pulling.
	Unusable bool
}

// Problem is the message of the condition v1alpha1.JobInvalidAnnotation, or "".
func (o *Options) Problem() string { return strings.Join(o.problems, "; ") }

// ReadOptions reads the annotations of either kind of job.
func ReadOptions(annotations map[string]string, spec *v1alpha1.ImagePullJobTemplate) Options {
	o := Options{HeadStart: DefaultHeadStart}
	if text, found := annotations[v1alpha1.RetryFailedAnnotation]; found {
		o.RetryFailed = text == "true"
		// Stored jobs with such a value pull today, and must go on.
		if !isBool(text) {
			o.problems = append(o.problems, notBool(v1alpha1.RetryFailedAnnotation, text)+", so it counts as false")
		}
	}
	// A workload's own value comes with its list, so that a condition can name it.
	if text, found := annotations[berthv1alpha1.KeepWarmAnnotation]; found && !isBool(text) {
		o.refuse(notBool(berthv1alpha1.KeepWarmAnnotation, text))
	}
	if text, found := annotations[v1alpha1.RefreshAnnotation]; found {
		o.Refresh = o.readSeconds(v1alpha1.RefreshAnnotation, text, leastRefreshSeconds)
		if spec.CompletionPolicy.Type != v1alpha1.Never {
			o.refuse(v1alpha1.RefreshAnnotation + " needs the completionPolicy Never")
		}
	}
	if text, found := annotations[v1alpha1.HeadStartAnnotation]; found {
		o.HeadStart = o.readSeconds(v1alpha1.HeadStartAnnotation, text, 1)
	}
	if text, found := annotations[v1alpha1.PlacementAnnotation]; found {
		o.readPlacement(text)
	}
	return o
}

func isBool(text string) bool { return text == "true" || text == "false" }

func notBool(key, text string) string {
	return fmt.Sprintf(`%s is %.80q, not "true" or "false"`, key, text)
}

// readSeconds takes 0 too, which turns an option off.
func (o *Options) readSeconds(key, text string, least int64) time.Duration {
	seconds, err := strconv.ParseInt(text, 10, 32)
	if err != nil || (seconds != 0 && seconds < least) {
		o.refuse(fmt.Sprintf("%s is %.80q, not 0 or a whole number of %d or more", key, text, least))
		return 0
	}
	return time.Duration(seconds) * time.Second
}

func (o *Options) readPlacement(text string) {
	const key = v1alpha1.PlacementAnnotation
	if len(text) > mostPlacementBytes {
		o.refuse(fmt.Sprintf("%s has %d bytes, and the limit is %d", key, len(text), mostPlacementBytes))
		return
	}
	rules, err := placement.Parse(text)
	if err != nil {
		o.refuse(fmt.Sprintf("%s is invalid: %v", key, err))
		return
	}
	o.allowsNode = rules.Test()
}

func (o *Options) refuse(problem string) {
	o.problems = append(o.problems, problem+", so nothing is pulled")
	o.Unusable = true
}

// KeepsEntries reports whether a job that never ends has its own time for repeating a pull. Its entries in NodeImages
// then do not expire.
func KeepsEntries(job *v1alpha1.ImagePullJob) bool {
	_, found := job.Annotations[v1alpha1.RefreshAnnotation]
	return found
}

// WithOptionsOf returns a copy of annotations in which these keys are as in source.
func WithOptionsOf(source, annotations map[string]string, keys ...string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, annotations)
	for _, key := range keys {
		delete(merged, key)
		if value, found := source[key]; found {
			merged[key] = value
		}
	}
	return merged
}
