package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func glob(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern)
		paths = append(paths, matches...)
	}
	return paths
}

// containerProcesses returns the /proc folders of the containers that run in the cgroups.
func containerProcesses(cgroups []string) (processes []string) {
	for _, cgroup := range cgroups {
		for _, list := range glob(cgroup + "/kubepods/*/pod*/*/cgroup.procs") {
			pids, _ := os.ReadFile(list)
			for pid := range strings.FieldsSeq(string(pids)) {
				processes = append(processes, "/proc/"+pid)
			}
		}
	}
	return processes
}

// Runs one of these tests in a second sandbox, and ends that once it has containers.
func TestInterruptedRunLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			s := newScene(t, shared, true)
			scratch := get(os.MkdirTemp(s.Sandbox.Dir, ""))(s)
			self := get(os.Executable())(s)
			victim := exec.CommandContext(s.ctx, self, "-test.run=^TestExamplesRun$", "-test.count=100")
			victim.Env = append(os.Environ(), "TMPDIR="+scratch)
			s.must(victim.Start())

			var cgroups, processes []string
			s.eventually(func() error {
				for _, dir := range glob(scratch + "/berth-*") {
					cgroups = glob("/sys/fs/cgroup/"+filepath.Base(dir), "/sys/fs/cgroup/*/"+filepath.Base(dir))
				}
				processes = containerProcesses(cgroups)
				return expect(len(processes) > 0, "no container runs in %v", cgroups)
			})

			s.must(victim.Process.Signal(signal))
			if err := victim.Wait(); !errors.As(err, new(*exec.ExitError)) {
				s.Errorf("an interrupted run ended with %v", err)
			}
			s.eventually(func() error {
				left := glob(slices.Concat(cgroups, processes, []string{scratch + "/*"})...)
				mounted := strings.Contains(string(get(os.ReadFile("/proc/self/mounts"))(s)), scratch)
				return expect(len(left) == 0 && !mounted, "%v are left; mounts: %v", left, mounted)
			})
		})
	}
}
