// Package objectname derives names that are valid both for an object and as a label value.
package objectname

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Join returns <prefix>-<suffix>, with the prefix cut so that the whole fits 63 characters.
func Join(prefix, suffix string) string {
	if room := max(validation.LabelValueMaxLength-len(suffix)-1, 0); len(prefix) > room {
		prefix = strings.TrimRight(prefix[:room], ".-")
	}
	return prefix + "-" + suffix
}
