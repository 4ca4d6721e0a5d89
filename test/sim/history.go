package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// History is what happens to a cluster of three nodes. As text, it is "seed N" and then a step per line:
//
//	seed 7
//	0s set web replicas=3 grace=1
//	2s set web image=v2
//	30ms crash 2 1s
type History struct {
	// Seed decides latencies and orders.
	Seed  uint64
	Steps []Step
}

// Step is a verb of verbs.go or workloads.go, some time after the previous step.
type Step struct {
	After time.Duration
	Verb  string
	Args  []string
}

func (s Step) String() string {
	return strings.Join(append([]string{s.After.String(), s.Verb}, s.Args...), " ")
}

func (h History) String() string {
	text := fmt.Sprintln("seed", h.Seed)
	for _, step := range h.Steps {
		text += step.String() + "\n"
	}
	return text
}

// GoString is what rapid prints.
func (h History) GoString() string { return "\n" + h.String() }

// Parse reads a history. Lines that start with # are comments.
func Parse(text string) (h History, err error) {
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		switch {
		case len(words) == 2 && words[0] == "seed":
			h.Seed, err = strconv.ParseUint(words[1], 10, 64)
		case len(words) < 2 || verbNamed(words[1]).run == nil || len(words)-2 < len(verbNamed(words[1]).args):
			err = fmt.Errorf("not a known verb with its arguments")
		default:
			step := Step{Verb: words[1], Args: words[2:]}
			step.After, err = time.ParseDuration(words[0])
			h.Steps = append(h.Steps, step)
		}
		if err != nil {
			return h, fmt.Errorf("line %q: %w", strings.TrimSpace(line), err)
		}
	}
	if h.has("set") && h.has("workload") {
		return h, errors.New("a history has either sets or workloads")
	}
	return h, nil
}

func (h History) has(verb string) bool {
	return slices.ContainsFunc(h.Steps, func(step Step) bool { return step.Verb == verb })
}

// words are a verb's arguments, or the values that one may take.
type words []string

func oneOf(text string) words { return strings.Fields(text) }

func number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		panic(err)
	}
	return n
}

func duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	if err != nil {
		panic(err)
	}
	return d
}

// registryLimit is that of the first step to set one, or 0.
func (h History) registryLimit() int {
	for _, step := range h.Steps {
		if step.Verb == limitVerb {
			return number(step.Args[0])
		}
	}
	return 0
}
