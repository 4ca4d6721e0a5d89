package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
	"sigs.k8s.io/yaml"
)

// Much of what the plugin prints was written by others: change-causes, messages, a registry's answers. All of it
// passes through this file, so that none can move the cursor, forge a line or shift a column.

// print writes value in the format asked for, or has text write its tab-separated lines.
func (s *session) print(value any, text func(line func(format string, args ...any))) error {
	if s.output == "" {
		return printText(s.Out, text)
	}
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	data = append(escapeJSON(data), '\n')
	if s.output == "yaml" {
		data, err = yaml.JSONToYAML(data)
		if err != nil {
			return err
		}
		data = append([]byte("---\n"), data...)
	}
	_, err = s.Out.Write(data)
	return err
}

// printText escapes the arguments of each line, but not its format.
func printText(out io.Writer, text func(line func(format string, args ...any))) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	text(func(format string, args ...any) {
		safe := make([]any, len(args))
		for i, arg := range args {
			safe[i] = arg
			if _, isStyled := arg.(styled); !isStyled {
				safe[i] = escapedValue{arg}
			}
		}
		_, _ = fmt.Fprintf(table, format+"\n", safe...)
	})
	return table.Flush()
}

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

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// styled is text that has been escaped already, and may hold the plugin's own colours.
type styled string

const red, green = 31, 32

func (s *session) coloured(colour int, text string) styled {
	if !isTerminal(s.Out) || os.Getenv("NO_COLOR") != "" {
		return styled(escape(text))
	}
	return styled(fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, escape(text)))
}

func (s *session) bar(done, total int32) styled {
	const width = 30
	filled := width
	if total > 0 {
		filled = int(min(max(int64(done), 0)*width/int64(total), width))
	}
	return "[" + s.coloured(green, strings.Repeat("#", filled)) + styled(strings.Repeat("-", width-filled)) + "]"
}
