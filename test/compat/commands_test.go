package compat

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/test/programs"
)

var (
	// flagLine matches `  -o, --output string   Some help. (default "text")`, and `--flag[=true|false]`.
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+(?: \S+)?)(?:\[=\S+\])?  .*?( \(default .*\))?$`)
	commandList = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
)

// commandsAndFlags reads the help of every command: its flags with their types, defaults and short forms.
func commandsAndFlags(t *testing.T, tree programs.Tree) sets.Set[string] {
	facts := sets.New[string]()
	for _, program := range []string{"controller", "daemon", "kubectl-berth"} {
		facts.Insert(readHelp(t, tree, program)...)
	}
	return facts
}

func readHelp(t *testing.T, tree programs.Tree, program string, args ...string) []string {
	help := run(t, tree.Source, filepath.Join(tree.Bin, program), slices.Concat(args, []string{"--help"})...)
	command := strings.Join(slices.Concat([]string{program}, args), " ")
	facts := []string{command}
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		short, nameAndType, defaultValue := match[1], match[2], match[3]
		facts = append(facts, command+" "+nameAndType+defaultValue)
		if short != "" {
			facts = append(facts, command+" "+short+" is short for "+nameAndType)
		}
	}
	if list := commandList.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			subcommand := slices.Concat(args, strings.Fields(line)[:1])
			facts = append(facts, readHelp(t, tree, program, subcommand...)...)
		}
	}
	return facts
}
