package e2e

import (
	"regexp"
	"strings"
	"testing"
)

var fencedBlock = regexp.MustCompile("(?s)```(sh|console)\n(.*?)```")

// documentedCommand is a command of the manual, and the output that is shown for it.
type documentedCommand struct {
	text   string
	output []string
}

// commandsOf reads a page from a heading on, up to the next of that level. In a console block, "$ " begins a command.
// An sh block is one command.
func (s *scene) commandsOf(page, heading string) (commands []documentedCommand) {
	s.Helper()
	text := s.readFile(page)
	_, section, found := strings.Cut("\n"+string(text), "\n"+heading)
	s.must(expect(found, "%s lacks the heading %s", page, heading))
	section, _, _ = strings.Cut(section, "\n"+strings.Fields(heading)[0]+" ")
	for _, block := range fencedBlock.FindAllStringSubmatch(section, -1) {
		if block[1] == "sh" {
			commands = append(commands, documentedCommand{text: block[2]})
			continue
		}
		for _, part := range strings.Split("\n"+block[2], "\n$ ")[1:] {
			lines := strings.Split(strings.TrimSpace(part), "\n")
			commands = append(commands, documentedCommand{text: lines[0], output: lines[1:]})
		}
	}
	s.must(expect(len(commands) > 0, "%s has no commands under %s", page, heading))
	return commands
}

var (
	// varying matches what differs from run to run: a generated name, a hash, an age, an address and a "…".
	varying = regexp.MustCompile(`…|\b[bcdfghjklmnpqrstvwxz2456789]{5,10}\b|\b(\d+[ms])+\b|\b\d+(\.\d+){3}\b`)
	spaces  = regexp.MustCompile(` +`)
)

// patternOf turns a line of output in the manual into a regular expression.
func patternOf(line string) *regexp.Regexp {
	parts := varying.Split(line, -1)
	for i, part := range parts {
		parts[i] = spaces.ReplaceAllString(regexp.QuoteMeta(part), " +")
	}
	return regexp.MustCompile(strings.Join(parts, ".*"))
}

// follow runs a command in the test's namespace. It must fail if the manual shows an error, and print what is shown.
func (s *scene) follow(command documentedCommand) {
	s.Helper()
	output, err := s.shell(command.text)
	showsError := strings.Contains("\n"+strings.Join(command.output, "\n"), "\nerror: ")
	if (err != nil) != showsError {
		s.Fatalf("%s: %v\n%s", command.text, err, output)
	}
	for _, line := range command.output {
		if !patternOf(line).MatchString(output) {
			s.Fatalf("%s does not print %q:\n%s", command.text, line, output)
		}
	}
}

func TestTutorial(t *testing.T) {
	s := onRealNode(t)
	for _, command := range s.commandsOf("docs/tutorial.md", "# Tutorial") {
		// The test has that cluster already.
		if !strings.HasPrefix(command.text, "make cluster") {
			s.follow(command)
		}
	}
}
