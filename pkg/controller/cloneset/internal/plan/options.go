package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// options are the set's annotations. One with a bad value takes its default.
type options struct {
	pullFirst          bool
	pullParallelism    int
	pullTimeoutSeconds int
	// pullAheadAfter is how many updated pods must be ready before nodes beyond the next wave pull.
	pullAheadAfter int

	noDrain, restartOn                            []string
	retainClaims, partitionRollback, autoRollback bool
	keepManagedFields                             bool

	problems []string
}

func readOptions(set *v1alpha1.CloneSet, l limits) options {
	r := optionReader{annotations: set.Annotations}
	o := options{
		pullFirst: r.boolean(v1alpha1.PullFirstAnnotation, true),
		// Twice a wave keeps the pulls ahead of the rollout.
		pullParallelism:    max(r.count(v1alpha1.ImagePreDownloadParallelismAnnotation, 1, &l.replicas, 2*min(l.wave(), l.replicas, 1<<29)), 1),
		pullTimeoutSeconds: r.count(v1alpha1.ImagePreDownloadTimeoutAnnotation, 1, nil, 300),
		pullAheadAfter:     r.count(v1alpha1.ImagePreDownloadMinUpdatedReadyAnnotation, 0, &l.replicas, 0),
		noDrain:            r.containers(v1alpha1.NoDrainContainersAnnotation, &set.Spec.Template.Spec),
		restartOn:          r.keys(v1alpha1.RestartOnAnnotation),
		retainClaims:       r.either(v1alpha1.PVCRetentionAnnotation, "Retain", "Delete", false),
		partitionRollback:  r.boolean(v1alpha1.PartitionRollbackAnnotation, false),
		autoRollback:       r.boolean(v1alpha1.AutoRollbackAnnotation, false),
		keepManagedFields:  r.boolean(v1alpha1.KeepManagedFieldsAnnotation, false),
	}
	if o.autoRollback && !hasProgressDeadline(&set.Spec) {
		o.autoRollback, r.problems = false, append(r.problems, v1alpha1.AutoRollbackAnnotation+" needs spec.progressDeadlineSeconds")
	}
	o.problems = r.problems
	return o
}

type optionReader struct {
	annotations map[string]string
	problems    []string
}

func (r *optionReader) refuse(key, want string) {
	r.problems = append(r.problems, fmt.Sprintf("%s is %q, not %s, so its default applies", key, r.annotations[key], want))
}

func (r *optionReader) boolean(key string, fallback bool) bool {
	return r.either(key, "true", "false", fallback)
}

func (r *optionReader) either(key, yes, no string, fallback bool) bool {
	switch text, found := r.annotations[key]; {
	case text == yes || text == no:
		return text == yes
	case found:
		r.refuse(key, fmt.Sprintf("%q or %q", yes, no))
	}
	return fallback
}

func (r *optionReader) list(key string) []string {
	return strings.FieldsFunc(r.annotations[key], func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

func (r *optionReader) keys(key string) []string {
	keys := r.list(key)
	if slices.ContainsFunc(keys, func(k string) bool { return len(content.IsLabelKey(strings.ToLower(k))) > 0 }) {
		r.refuse(key, "a list of annotation keys")
		return nil
	}
	return keys
}

func (r *optionReader) containers(key string, spec *corev1.PodSpec) []string {
	names := r.list(key)
	if slices.ContainsFunc(names, func(name string) bool { return podstate.Container(spec, name) == nil }) {
		r.refuse(key, "a list of the template's containers")
		return nil
	}
	return names
}

// count reads a whole number or, if there is a total, a percentage of that.
func (r *optionReader) count(key string, least int64, total *int, fallback int) int {
	text, found := r.annotations[key]
	if !found {
		return fallback
	}
	digits, percentage := strings.CutSuffix(text, "%")
	number, err := strconv.ParseInt(digits, 10, 32)
	switch {
	case err != nil || number < least || (percentage && total == nil):
		r.refuse(key, fmt.Sprintf("a whole number of %d or more", least))
		return fallback
	case percentage:
		scaled, _ := scale(intstr.FromString(text), *total, true)
		return scaled
	default:
		return int(number)
	}
}
