package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// startWithin is generous because a busy machine is no reason to fail.
const startWithin = 2 * time.Minute

// Process is a program that the cluster started.
type Process struct {
	name, logPath string
	cmd           *exec.Cmd
	ended         chan struct{}
}

// Launch starts one of the sandbox's programs. It ends with the cluster at the latest.
func (c *Cluster) Launch(program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(c.Dir, program+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{name: program, logPath: log.Name(), ended: make(chan struct{})}
	path := c.Sandbox.Programs[program]
	p.cmd = &exec.Cmd{Path: path, Args: append([]string{path}, args...), Stdout: log, Stderr: log, Dir: c.Dir}
	// containerd finds its shim beside itself.
	searchPath := filepath.Dir(path) + string(os.PathListSeparator) + os.Getenv("PATH")
	p.cmd.Env = append(slices.Concat(os.Environ(), c.Env), "PATH="+searchPath)
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", program, err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes = append(c.processes, p)
	return p, nil
}

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process at once.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Wait returns the exit code.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.ended:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("%s is still running: %w", p.name, ctx.Err())
	}
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// Tail returns the last lines of the log.
func (p *Process) Tail() string {
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return strings.Join(lines[max(len(lines)-20, 0):], "\n")
}

// await polls until check passes, and gives up as soon as the process ends.
func (p *Process) await(ctx context.Context, check func(context.Context) error) error {
	var last error
	cameUp := func(ctx context.Context) (bool, error) {
		select {
		case <-p.ended:
			return false, fmt.Errorf("it ended: %s", p.cmd.ProcessState)
		default:
			last = check(ctx)
			return last == nil, nil
		}
	}
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startWithin, true, cameUp)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%s did not come up: %w (last check: %w)\n%s", p.name, err, last, p.Tail())
	}
	return err
}

var ports = struct {
	sync.Mutex
	next int
}{next: 10000 + os.Getpid()%200*100}

// FreeAddress returns an unused loopback address. Its port is below the range from which
// the kernel gives ports to outgoing connections, so none of those can take it meanwhile.
func FreeAddress() string {
	ports.Lock()
	defer ports.Unlock()
	for {
		ports.next++
		if listener, err := net.ListenTCP("tcp", &net.TCPAddr{
			IP:   net.IPv4(127, 0, 0, 1),
			Port: ports.next,
		}); err == nil {
			_ = listener.Close()
			return net.JoinHostPort("127.0.0.1", strconv.Itoa(ports.next))
		}
	}
}

// Process returns the latest process of a program, or nil.
func (c *Cluster) Process(program string) *Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range slices.Backward(c.processes) {
		if p.name == program {
			return p
		}
	}
	return nil
}
