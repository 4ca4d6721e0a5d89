package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"sigs.k8s.io/yaml"
)

// The values of --output.
const (
	formatText = ""
	formatJSON = "json"
	formatYAML = "yaml"
)

// print writes value as JSON or YAML if --output asks for that, and otherwise what describe writes.
func (s *session) print(value any, describe func(*textWriter)) error {
	if s.output == formatText {
		return printText(s.Out, describe)
	}
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	data = append(escapeJSON(data), '\n')
	if s.output == formatYAML {
		data, err = yaml.JSONToYAML(data)
		if err != nil {
			return err
		}
		data = append([]byte("---\n"), data...)
	}
	_, err = s.Out.Write(data)
	return err
}

// printText writes what describe writes, with its tab-separated columns aligned.
func printText(out io.Writer, describe func(*textWriter)) error {
	const columnGap = 3
	table := tabwriter.NewWriter(out, 0, 0, columnGap, ' ', 0)
	describe(&textWriter{table})
	return table.Flush()
}

// textWriter is the only way for a command to print text, so that none goes unescaped.
type textWriter struct {
	table *tabwriter.Writer
}

// linef writes a line. It escapes the arguments that are not styled, but not the format.
func (w *textWriter) linef(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		if _, isStyled := arg.(styled); isStyled {
			safe[i] = arg
		} else {
			safe[i] = escapedValue{arg}
		}
	}
	_, _ = fmt.Fprintf(w.table, format+"\n", safe...)
}
