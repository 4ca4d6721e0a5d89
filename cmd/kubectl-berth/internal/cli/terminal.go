package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// styled is text that has been escaped already, and may hold the plugin's own colours.
type styled string

// colour is the ANSI code of a text colour.
type colour int

const (
	red   colour = 31
	green colour = 32
)

// clearScreen also moves the cursor to the top.
const clearScreen = "\x1b[H\x1b[2J"

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (s *session) coloured(code colour, text string) styled {
	if !isTerminal(s.Out) || os.Getenv("NO_COLOR") != "" {
		return styled(escape(text))
	}
	return styled(fmt.Sprintf("\x1b[%dm%s\x1b[0m", code, escape(text)))
}

// progressBar is full if there is nothing to do.
func (s *session) progressBar(done, total int32) styled {
	const width = 30
	filled := width
	if total > 0 {
		done = min(max(done, 0), total)
		filled = int(int64(done) * width / int64(total))
	}
	return "[" + s.coloured(green, strings.Repeat("#", filled)) + styled(strings.Repeat("-", width-filled)) + "]"
}
