package steps

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Query is one measurement to make.
type Query struct {
	Check string
	// ID changes with each measurement, so that no answer counts twice or for another step.
	ID     string
	PromQL string
}

// Answer is what a query has given.
type Answer struct {
	ID     string
	SentAt time.Time
	Values []float64
	// Problem says why there are no values to go by, if the query has failed.
	Problem string
}

// variable leaves alone the ${1} of label_replace.
var variable = regexp.MustCompile(`\$\{([A-Za-z_][^}]*)\}`)

// variables are the values that a query can refer to.
type variables struct {
	namespace, workload    string
	canaryPods, stablePods rollout.Pods
	elapsed                time.Duration
}

func (v variables) lookUp(name string) (value string, known bool) {
	switch name {
	case "namespace":
		return escaped(v.namespace), true
	case "workload":
		return escaped(v.workload), true
	case "canaryPods":
		return patternOf(v.canaryPods), true
	case "stablePods":
		return patternOf(v.stablePods), true
	case "elapsed":
		return fmt.Sprintf("%ds", max(v.elapsed/time.Second, 1)), true
	default:
		return "", false
	}
}

func (v variables) expand(query string) string {
	return variable.ReplaceAllStringFunc(query, func(reference string) string {
		value, _ := v.lookUp(variable.FindStringSubmatch(reference)[1])
		return value
	})
}

func validateQuery(query string) error {
	if strings.TrimSpace(query) == "" {
		return errors.New("its query is empty")
	}
	for _, match := range variable.FindAllStringSubmatch(query, -1) {
		if _, known := (variables{}).lookUp(match[1]); !known {
			return fmt.Errorf("its query has %s, which is none of "+
				"${namespace}, ${workload}, ${canaryPods}, ${stablePods} and ${elapsed}", match[0])
		}
	}
	return nil
}

// escaped is text as it stands between a PromQL string's double quotes.
func escaped(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// patternOf matches exactly the pods' names.
func patternOf(pods rollout.Pods) string {
	// An empty pattern would match every series that has no such label. No pod has this name.
	if len(pods) == 0 {
		return "-"
	}
	var names []string
	for _, pod := range pods {
		// That is the only character of a name to have a meaning, and this spelling holds between any quotes.
		names = append(names, strings.ReplaceAll(escaped(pod.Name), ".", "[.]"))
	}
	slices.Sort(names)
	return strings.Join(names, "|")
}
