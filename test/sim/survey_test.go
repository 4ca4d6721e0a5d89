package sim_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-project/berth/test/promise"
	"github.com/berth-project/berth/test/sim"
)

var (
	surveyCount = flag.Int("survey", 0, "How many histories of each theme TestSurvey plays.")
	surveyFrom  = flag.Int("survey.from", 0, "The number of the first of them.")
)

// TestSurvey goes on where a soak stops at the first failure. It counts the failures by kind and shrinks one of each.
func TestSurvey(t *testing.T) {
	if *surveyCount == 0 {
		t.Skip("no -survey")
	}
	for _, theme := range sim.Themes {
		t.Run(theme.Name, func(t *testing.T) { survey(t, theme) })
	}
}

func survey(t *testing.T, theme sim.Theme) {
	histories := theme.Histories()
	failing := map[string][]sim.History{}
	for i := range *surveyCount {
		history := histories.Example(*surveyFrom + i)
		kind := kindOf(sim.Run(history))
		if kind != "" {
			failing[kind] = append(failing[kind], history)
		}
	}
	byLength := func(a, b sim.History) int { return len(a.String()) - len(b.String()) }
	for _, kind := range slices.Sorted(maps.Keys(failing)) {
		shortest := shrink(slices.MinFunc(failing[kind], byLength), kind)
		t.Errorf("%d times: %v\n%v", len(failing[kind]), sim.Run(shortest), shortest)
	}
}

var particulars = regexp.MustCompile(`(web|db|deployment|ordered|parallel|daemonset)(-\w+)*|\S*\d\S*|[;(].*`)

// kindOf returns a failure's message without its names and numbers, or "" for none.
func kindOf(err error) string {
	var violation *promise.Violation
	if errors.As(err, &violation) {
		return violation.Rule + particulars.ReplaceAllString(violation.Detail, "")
	}
	if err != nil {
		return fmt.Sprint(err)
	}
	return ""
}

// shrink drops steps and settings for as long as the history fails in the same way.
func shrink(history sim.History, kind string) sim.History {
	for shrunk := true; shrunk; {
		shrunk = false
		for _, smaller := range smallerThan(history) {
			if kindOf(sim.Run(smaller)) == kind {
				history = smaller
				shrunk = true
				break
			}
		}
	}
	return history
}

func smallerThan(history sim.History) (smaller []sim.History) {
	add := func(steps []sim.Step) { smaller = append(smaller, sim.History{Seed: history.Seed, Steps: steps}) }
	for i, step := range slices.Backward(history.Steps) {
		steps := slices.Delete(slices.Clone(history.Steps), i, i+1)
		if i < len(steps) {
			steps[i].After += step.After
		}
		add(steps)
	}
	for i, step := range history.Steps {
		for j, arg := range step.Args {
			if strings.Contains(arg, "=") {
				steps := slices.Clone(history.Steps)
				steps[i].Args = slices.Delete(slices.Clone(step.Args), j, j+1)
				add(steps)
			}
		}
	}
	return smaller
}
