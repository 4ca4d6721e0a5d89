package steps

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/berth-project/berth/internal/kube/apiobject"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const (
	// keptMeasurements is how many of the latest a status holds, beside the failures of the step.
	keptMeasurements = 3
	// overdueAfter is how much longer than its interval a measurement counts. It may be from before an outage.
	overdueAfter = 30 * time.Second
)

type measurement = berthv1alpha1.Measurement

// statusOf has no measurements if the check has been edited since they were made.
func statusOf(run *record, k check) berthv1alpha1.CheckStatus {
	for _, status := range run.Checks {
		if status.Name == k.name && status.Digest == k.digest {
			return status
		}
	}
	return berthv1alpha1.CheckStatus{Name: k.name, Digest: k.digest}
}

func nextQueryID(run *record, k check) string {
	return fmt.Sprint(run.Run, "/", run.Step, "/", k.digest, "/", statusOf(run, k).Latest().At.Unix())
}

// withAnswers returns the checks' statuses, with the measurements that have been made since they were stored.
func (c *Canary) withAnswers(run *record) (statuses []berthv1alpha1.CheckStatus) {
	for _, k := range c.policy.checks {
		status := statusOf(run, k)
		if answer, found := c.snapshot.Answers[k.name]; found && answer.ID == nextQueryID(run, k) {
			all := append(slices.Clone(status.Measurements), k.judge(answer, run.Step))
			status.Measurements = worthKeeping(all, run.Step)
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func worthKeeping(all []measurement, step int32) (kept []measurement) {
	for i, m := range all {
		if i >= len(all)-keptMeasurements || failsStep(m, step) {
			kept = append(kept, m)
		}
	}
	return kept
}

func failsStep(m measurement, step int32) bool {
	return m.Step == step && m.Result == berthv1alpha1.MeasurementFailed
}

// judge fails an answer for any value out of bounds, even beside a NaN.
func (k check) judge(answer Answer, step int32) measurement {
	m := measurement{At: apiobject.Timestamp(answer.SentAt), Step: step, Result: berthv1alpha1.MeasurementInconclusive}
	numbers := slices.DeleteFunc(slices.Clone(answer.Values), math.IsNaN)
	if answer.Problem != "" || len(answer.Values) == 0 {
		m.Message = apiobject.ClipMessage(cmp.Or(answer.Problem, "the query gives no data"))
		return m
	}
	worst := math.NaN()
	if len(numbers) > 0 {
		worst = k.worstOf(numbers)
	}
	m.Value = formatted(worst)
	switch {
	case worst > k.most:
		m.Result = berthv1alpha1.MeasurementFailed
		m.Message = m.Value + " is above the max of " + formatted(k.most)
	case worst < k.least:
		m.Result = berthv1alpha1.MeasurementFailed
		m.Message = m.Value + " is below the min of " + formatted(k.least)
	case len(numbers) < len(answer.Values):
		m.Value = formatted(math.NaN())
		m.Message = "the query gives NaN"
	default:
		m.Result = berthv1alpha1.MeasurementPassed
	}
	return m
}

// worstOf returns the value that is furthest out of bounds, or else nearest to one.
func (k check) worstOf(numbers []float64) float64 {
	lowest, highest := slices.Min(numbers), slices.Max(numbers)
	if math.IsInf(k.most, 1) || lowest-k.least < k.most-highest {
		return lowest
	}
	return highest
}

func formatted(value float64) string { return strconv.FormatFloat(value, 'g', 6, 64) }

// failureOfChecks names the first check that has failed more often in this step than it may, or returns "".
func (c *Canary) failureOfChecks(run *record) string {
	for _, k := range c.policy.checks {
		passed := func(m measurement) bool { return !failsStep(m, run.Step) }
		failures := slices.DeleteFunc(slices.Clone(statusOf(run, k).Measurements), passed)
		if len(failures) > k.failureLimit {
			return fmt.Sprintf("check %s: %s (failure %d, with a limit of %d)",
				k.name, failures[len(failures)-1].Message, len(failures), k.failureLimit)
		}
	}
	return ""
}

// surveyChecks describes a check that has no value to go by, and one that has yet to pass the step. Each may be "".
func (c *Canary) surveyChecks(run *record) (inconclusive, unpassed string) {
	if run.WantedPods == 0 {
		return "", "" // there is nothing to measure
	}
	for _, k := range c.policy.checks {
		latest := statusOf(run, k).Latest()
		if latest.Step == run.Step && latest.Result == berthv1alpha1.MeasurementInconclusive {
			inconclusive = cmp.Or(inconclusive, "check "+k.name+": "+latest.Message)
		}
		counts := !latest.At.Time.Before(decisiveFrom(run, k)) && c.w.Now.Sub(latest.At.Time) < k.interval+overdueAfter
		if !counts || latest.Result != berthv1alpha1.MeasurementPassed {
			unpassed = cmp.Or(unpassed, "check "+k.name)
		}
	}
	return apiobject.ClipMessage(inconclusive), unpassed
}

// decisiveFrom is when a measurement can pass a step that has its pods: once the pause is over, and all are measured.
func decisiveFrom(run *record, k check) time.Time {
	return run.ReachedAt.Add(max(pauseOf(run.Steps[run.Step-1]), k.interval))
}

// planQueries asks for the measurements that are due, and sets the alarm for the others.
func (c *Canary) planQueries() {
	run := c.next
	if c.stored == nil || c.policy == nil || !inSteps(run) || run.Phase.Stopped() {
		return
	}
	for _, k := range c.policy.checks {
		if c.alarm.WaitUntil(nextMeasurementAt(run, k), c.w.Now) {
			continue
		}
		if values := c.variablesFor(run, k); len(values.canaryPods) > 0 {
			c.queries = append(c.queries, Query{Check: k.name, ID: nextQueryID(run, k), PromQL: values.expand(k.query)})
		}
	}
}

func nextMeasurementAt(run *record, k check) time.Time {
	latest := statusOf(run, k).Latest().At.Time
	next := slices.MaxFunc([]time.Time{latest, run.StartedAt.Time}, time.Time.Compare).Add(k.interval)
	if run.ReachedAt == nil {
		return next
	}
	if decisive := decisiveFrom(run, k); latest.Before(decisive) && decisive.Before(next) {
		return decisive
	}
	return next
}

// variablesFor names the canary pods that have been ready for an interval. A pod keeps its name in an update, so the
// time that has elapsed reaches back neither before the step, nor before the last of them was ready.
func (c *Canary) variablesFor(run *record, k check) variables {
	values := variables{namespace: c.w.Namespace, workload: c.w.Name}
	since := run.StartedAt.Time
	for _, pod := range c.w.Pods {
		if c.isStable(pod, run) {
			values.stablePods = append(values.stablePods, pod)
		}
		b := baselineOf(pod, run)
		if !c.isCanary(pod) || !b.wasReady() || c.alarm.WaitUntil(b.ReadyAt.Add(k.interval), c.w.Now) {
			continue
		}
		values.canaryPods = append(values.canaryPods, pod)
		if b.ReadyAt.After(since) {
			since = b.ReadyAt
		}
	}
	values.elapsed = c.w.Now.Sub(since)
	return values
}

func (c *Canary) isStable(pod *rollout.Pod, run *record) bool {
	return !c.isCanary(pod) && pod.IsReady() && pod.RevisionName() == run.StableRevision
}
