package e2e

import (
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

func (s *scene) pluginCommand(command string) *exec.Cmd {
	args := append(strings.Fields(command), "--namespace", s.namespace, "--kubeconfig", s.Kubeconfig(cluster.Admin))
	cmd := exec.CommandContext(s.ctx, s.Sandbox.Programs["kubectl-berth"], args...)
	cmd.Env = append(cmd.Environ(), "NO_COLOR=")
	return cmd
}

// readUntil returns what it has read once that has the text, or the stream has ended.
func readUntil(stream io.Reader, text string) string {
	var read strings.Builder
	for !strings.Contains(read.String(), text) {
		if _, err := io.CopyN(&read, stream, 1); err != nil {
			break
		}
	}
	return read.String()
}

func TestWatchRedrawsATerminalAndAppendsToALog(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(4)
	web.edit(paused(true), image("web:v2"))
	web.awaitProgress(v1alpha1.ReasonCloneSetPaused)

	const watch, header, clearScreen = "status web --watch --timeout=2m", "REVISION", "\x1b[2J"
	onTerminal, piped := s.pluginCommand(watch), s.pluginCommand(watch)
	terminal := get(pty.Start(onTerminal))(s)
	defer terminal.Close()
	pipe := get(piped.StdoutPipe())(s)
	s.must(piped.Start())
	screen, log := readUntil(terminal, header), readUntil(pipe, header)

	web.edit(paused(false))
	rest, _ := io.ReadAll(terminal) // a terminal ends with an error
	screen += string(rest)
	log += string(get(io.ReadAll(pipe))(s))
	s.must(errors.Join(onTerminal.Wait(), piped.Wait()))

	lastScreen := screen[max(strings.LastIndex(screen, clearScreen), 0):]
	s.must(containsAll(lastScreen, clearScreen, "\x1b[32m#", "4/4 updated", header))
	s.must(containsAll(log, "0/4 updated", "4/4 updated"))
	s.must(expect(strings.Count(log, header) == 1 && !strings.Contains(log, "\x1b"), "the log is:\n%s", log))
}

func TestPluginOnAPausedSet(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1)
	web.edit(image("web:v2"))
	web.awaitDone()
	web.edit(paused(true))
	generation := web.object().Generation

	s.berth("", "history web", true, "AGE")
	s.berth("", "history web --diff=1,2", true, "--- revision 1", "-  - image: web:v1", "+  - image: web:v2")
	s.berth("", "history web --diff=2", true, "revision 2 and the present template are the same")
	s.berth("", "history web --diff=1,9", false, "no revision 9")
	s.berth("", "undo web --dry-run", true, "revision 1 (dry run)", "is paused", "+  - image: web:v1")
	s.berth("", "undo web --dry-run=client", true, "revision 1 (dry run)")
	s.berth("", "undo web --dry-run -o yaml", true, "image: web:v1")
	s.must(expect(web.object().Generation == generation, "a dry run has changed the set"))

	for command, want := range map[string]string{
		"undo web --to-revision": "1\tweb:v1\n2\tweb:v2\n",
		"restart web -c":         "web\n",
		"restart web --pod":      s.pods()[0].Name + "\n",
		"set image web":          "web=\n",
		"pull web:v1 --nodes":    simnode.Name(0) + "\n",
	} {
		args := append([]string{"__complete", "--namespace=" + s.namespace}, strings.Fields(command)...)
		s.must(containsAll(get(s.tool("kubectl-berth", "", append(args, "")...))(s), want))
	}

	s.berth("", "restart web", true, "which waits: the set is paused")
	s.berth("", "restart web --pod="+s.pods()[0].Name, true, "which waits: the set is paused")
	for command, want := range map[string]int{"status web -w --timeout=1s": 124, "status none -w --timeout=1m": 1} {
		cmd := s.pluginCommand(command)
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != want {
			s.Errorf("%s: %v, want the exit code %d", command, err, want)
		}
	}
}

func TestPlanPutsTheCauseOfARefusalFirst(t *testing.T) {
	s := simulated(t)
	first := manifest("web", "", "")
	get(s.kubectl(first, "apply", "-f", "-"))(s)
	output, _ := s.tool("kubectl-berth", first+"        arg: a\n", "plan", "-f", "-", "--namespace", s.namespace)
	s.must(containsAll(output, `document 1: strict decoding error: unknown field "spec.template`))
}

func TestStatusShowsWhyAContainerIsNotReady(t *testing.T) {
	s := onRealNode(t)
	s.newSet(1, named("crashing"), container(func(c *corev1.Container) { c.Args = []string{"nonsense"} }))
	s.newSet(1, named("deaf"), container(func(c *corev1.Container) {
		c.ReadinessProbe.HTTPGet.Port = intstr.FromInt32(9)
	}))
	for name, parts := range map[string][]string{
		"crashing": {"container web: exited with code 1 (Error): ", `unknown arguments ["nonsense"]`},
		"deaf":     {"container web: Readiness probe failed", "connection refused"},
	} {
		s.eventually(func() error {
			return containsAll(string(get(s.pluginCommand("status "+name).Output())(s)), parts...)
		})
	}
}
