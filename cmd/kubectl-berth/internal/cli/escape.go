package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// Much of what the plugin prints was written by others: change-causes, messages, a registry's answers. All of it is
// escaped here, so that none can move the cursor, forge a line or shift a column.

// escapedValue formats as its value does, but with control characters escaped.
type escapedValue struct{ value any }

func (e escapedValue) Format(state fmt.State, verb rune) {
	text := fmt.Sprintf(fmt.FormatString(state, verb), e.value)
	_, _ = io.WriteString(state, escape(text))
}

// escapedError is how a command's error reaches the terminal.
type escapedError struct{ cause error }

func (e escapedError) Error() string { return escape(e.cause.Error()) }
func (e escapedError) Unwrap() error { return e.cause }

// controlsTerminal reports whether a character does something other than show itself.
func controlsTerminal(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// escape spells control characters as Go does, such as \n and \x1b. Bytes that are not UTF-8 become U+FFFD.
func escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if controlsTerminal(r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// escapeJSON escapes the control characters that JSON allows as they are.
func escapeJSON(data []byte) []byte {
	var escaped []byte
	for _, r := range string(data) {
		if r > ' ' && controlsTerminal(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}
