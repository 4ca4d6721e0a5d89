package apiobject

import (
	"fmt"
	"strings"
)

// ClipMessage bounds a message for an event or a status.
func ClipMessage(message string) string {
	const longest = 1024
	if len(message) <= longest {
		return message
	}
	return strings.ToValidUTF8(message[:longest-len("…")], "") + "…"
}

// SampleNames lists the first few names and counts the rest.
func SampleNames(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
