package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const defaultProgressDeadlineSeconds = 600

// options are a workload's annotations, with their defaults.
type options struct {
	rollout.Options
	limits           rollout.Limits
	progressDeadline time.Duration

	paused, autoRollback, keepManagedFields bool

	// badBudget names a budget or a grace period that has a bad value. No default is safe for those.
	badBudget string
	// problems name every annotation with a bad value.
	problems []string
}

func readOptions(w Workload) options {
	reader := rollout.OptionReader{Annotations: w.GetAnnotations()}
	var o options
	o.limits, o.badBudget = readLimits(w, &reader)
	o.Options = reader.ReadOptions(o.limits, &w.Template.Spec)
	o.progressDeadline = readProgressDeadline(w, o.limits, &reader)
	o.paused = reader.ReadBool(berthv1alpha1.PausedAnnotation, false)
	o.autoRollback = reader.ReadBool(v1alpha1.AutoRollbackAnnotation, false)
	o.keepManagedFields = reader.ReadBool(v1alpha1.KeepManagedFieldsAnnotation, false)
	o.problems = reader.Problems
	if o.badBudget != "" {
		o.problems = append(o.problems, o.badBudget)
	}
	return o
}

func readLimits(w Workload, reader *rollout.OptionReader) (limits rollout.Limits, problem string) {
	limits = rollout.Limits{Replicas: int(w.replicas), MaxUnavailable: 1, MinReady: seconds(int(w.minReadySeconds))}
	if d, isDeployment := w.kind.(deployment); isDeployment {
		limits.MaxUnavailable, limits.MaxSurge = d.ownBudget(limits.Replicas)
	}
	var problems []string
	refuse := func(key, want string) {
		problems = append(problems, fmt.Sprintf("%s is %q, not %s", key, reader.Annotations[key], want))
	}

	budget, valid := reader.TryCount(berthv1alpha1.MaxUnavailableAnnotation, 1, &limits.Replicas, limits.MaxUnavailable)
	if !valid {
		refuse(berthv1alpha1.MaxUnavailableAnnotation, "a count or a percentage of 1 or more")
	}
	limits.MaxUnavailable = budget

	// A bad budget starts no update, but one that is under way goes on, and may need the grace period.
	grace, valid := reader.TryCount(berthv1alpha1.GracePeriodAnnotation, 0, nil, 0)
	if !valid {
		refuse(berthv1alpha1.GracePeriodAnnotation, "a whole number of seconds")
	}
	limits.GracePeriod = seconds(grace)
	return limits, strings.Join(problems, "; ")
}

func readProgressDeadline(w Workload, limits rollout.Limits, reader *rollout.OptionReader) time.Duration {
	if chosen := reader.ReadCount(berthv1alpha1.ProgressDeadlineAnnotation, 1, nil, 0); chosen > 0 {
		return seconds(chosen)
	}
	// A default must leave room for the waits that the user did choose.
	// A Deployment's own has room for minReadySeconds.
	if d, isDeployment := w.kind.(deployment); isDeployment && d.Spec.ProgressDeadlineSeconds != nil {
		return seconds(int(*d.Spec.ProgressDeadlineSeconds)) + limits.GracePeriod
	}
	return seconds(defaultProgressDeadlineSeconds) + limits.GracePeriod + limits.MinReady
}

func seconds(count int) time.Duration { return time.Duration(count) * time.Second }
