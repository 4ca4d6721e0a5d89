package cli

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

var selectorOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals:       metav1.LabelSelectorOpIn,
	selection.DoubleEquals: metav1.LabelSelectorOpIn,
	selection.In:           metav1.LabelSelectorOpIn,
	selection.NotEquals:    metav1.LabelSelectorOpNotIn,
	selection.NotIn:        metav1.LabelSelectorOpNotIn,
	selection.Exists:       metav1.LabelSelectorOpExists,
	selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// parseSelector stands in for metav1.ParseToLabelSelector, which refuses a!=b and reads a=b,a=c as a=c.
func parseSelector(text string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, fmt.Errorf("the selector %q: %w", text, err)
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for _, r := range requirements {
		operator, known := selectorOperators[r.Operator()]
		if !known {
			return nil, fmt.Errorf("the selector %q: a job's selector cannot compare numbers", text)
		}
		values := r.Values().List()
		isEquality := r.Operator() == selection.Equals || r.Operator() == selection.DoubleEquals
		_, repeated := selector.MatchLabels[r.Key()]
		if isEquality && !repeated {
			selector.MatchLabels[r.Key()] = values[0]
			continue
		}
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
			Key:      r.Key(),
			Operator: operator,
			Values:   values,
		})
	}
	return selector, nil
}
