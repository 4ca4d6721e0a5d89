// Package apiobject holds the conventions that all API objects share: names, owners, versions, times and messages.
package apiobject

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// JoinName returns <prefix>-<suffix>, with the prefix cut so that the whole fits 63 characters.
func JoinName(prefix, suffix string) string {
	if room := max(validation.LabelValueMaxLength-len(suffix)-1, 0); len(prefix) > room {
		prefix = strings.TrimRight(prefix[:room], ".-")
	}
	return prefix + "-" + suffix
}
