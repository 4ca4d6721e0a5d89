package steps

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const (
	defaultInterval = 30 * time.Second
	mostSteps       = 20
	mostChecks      = 10
)

// policy is a RolloutPolicy's spec that has been found sound.
type policy struct {
	steps     []berthv1alpha1.RolloutStep
	checks    []check
	onFailure berthv1alpha1.FailureAction
}

// check is a policy's, with its values parsed.
type check struct {
	name, query string
	// A bound that is not set is infinite.
	least, most  float64
	interval     time.Duration
	failureLimit int
	digest       string
}

// readPolicy returns the policy, or says why there is none to go by.
func readPolicy(snapshot Snapshot, name string) (p *policy, problem string) {
	subject := fmt.Sprintf("RolloutPolicy %q", name)
	switch {
	case snapshot.Unusable != "":
		return nil, subject + " cannot be used: " + snapshot.Unusable
	case snapshot.Policy == nil:
		return nil, subject + " does not exist"
	}
	p, err := parsePolicy(snapshot.Policy)
	if err != nil {
		return nil, subject + " is invalid: " + err.Error()
	}
	return p, ""
}

// parsePolicy does not rely on the CRD, since the policy may have been stored under another schema.
func parsePolicy(spec *berthv1alpha1.RolloutPolicySpec) (*policy, error) {
	if spec.DecodeError != "" {
		return nil, errors.New(spec.DecodeError)
	}
	if len(spec.Steps) == 0 || len(spec.Steps) > mostSteps || len(spec.Checks) > mostChecks {
		return nil, fmt.Errorf("it must have 1 to %d steps, and at most %d checks", mostSteps, mostChecks)
	}
	for i, step := range spec.Steps {
		if err := validateStep(step); err != nil {
			return nil, fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	p := &policy{steps: spec.Steps, onFailure: cmp.Or(spec.OnFailure, berthv1alpha1.RollbackOnFailure)}
	for _, written := range spec.Checks {
		parsed, err := parseCheck(written)
		if err != nil {
			return nil, fmt.Errorf("check %s: %w", written.Name, err)
		}
		p.checks = append(p.checks, parsed)
	}
	return p, nil
}

var percentage = regexp.MustCompile(`^([1-9]?[0-9]|100)%$`)

func validateStep(step berthv1alpha1.RolloutStep) error {
	isCount := step.Pods.Type == intstr.Int && step.Pods.IntVal >= 0
	if !isCount && !percentage.MatchString(step.Pods.StrVal) {
		return fmt.Errorf("pods is %q, not a count or a percentage", step.Pods.String())
	}
	_, err := parseSeconds("pause", step.Pause, 0)
	return err
}

// pauseOf takes a step that has been validated.
func pauseOf(step berthv1alpha1.RolloutStep) time.Duration {
	pause, _ := parseSeconds("pause", step.Pause, 0)
	return pause
}

// parseSeconds refuses fractions of a second, which a status cannot store.
func parseSeconds(field, text string, fallback time.Duration) (time.Duration, error) {
	if text == "" {
		return fallback, nil
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration%time.Second != 0 {
		return 0, fmt.Errorf("%s is %q, not a time such as 90s or 5m", field, text)
	}
	return duration, nil
}

func parseCheck(written berthv1alpha1.Check) (check, error) {
	spec := written.Prometheus
	least, minErr := parseBound("min", spec.Min, math.Inf(-1))
	most, maxErr := parseBound("max", spec.Max, math.Inf(1))
	interval, intervalErr := parseSeconds("interval", spec.Interval, defaultInterval)
	if err := cmp.Or(minErr, maxErr, intervalErr, validateQuery(spec.Query)); err != nil {
		return check{}, err
	}
	switch {
	case spec.Min == "" && spec.Max == "":
		return check{}, errors.New("it needs min, max or both")
	case least > most:
		return check{}, fmt.Errorf("its min %s is above its max %s", spec.Min, spec.Max)
	case interval == 0:
		return check{}, errors.New("its interval must be at least 1s")
	}
	return check{
		name:         written.Name,
		query:        spec.Query,
		least:        least,
		most:         most,
		interval:     interval,
		failureLimit: int(spec.FailureLimit),
		digest:       digestOf(spec.Query, spec.Min, spec.Max),
	}, nil
}

func parseBound(field, text string, fallback float64) (float64, error) {
	if text == "" {
		return fallback, nil
	}
	bound, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(bound) {
		return 0, fmt.Errorf("%s is %q, not a number", field, text)
	}
	return bound, nil
}

// wantedPods is how many canary pods the run's step calls for. No step has fewer than an earlier one.
//
// With the step 50%, ten replicas at its start call for five. Twenty still call for five, and four call for two.
func wantedPods(r *record, replicas int) (wanted int) {
	if r.PastSteps() {
		return replicas
	}
	total := min(int(r.StartReplicas), replicas)
	for _, step := range r.Steps[:min(int(r.Step), len(r.Steps))] {
		wanted = max(wanted, podsOf(step, total))
	}
	return wanted
}

// podsOf rounds a percentage up, but leaves one pod of several stable unless it is 100: 90% of four pods is three.
func podsOf(step berthv1alpha1.RolloutStep, total int) int {
	pods := rollout.Scale(step.Pods, total, rollout.RoundUp)
	if step.Pods.Type == intstr.String && rollout.Percentage(step.Pods) < 100 && total > 1 {
		return min(pods, total-1)
	}
	return min(pods, total)
}
