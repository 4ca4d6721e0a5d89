// Package sandbox runs a program so that nothing it starts outlives it.
//
// The program runs three times over. The first process fetches programs and waits. The
// second, the warden, starts the third and removes all that it leaves, also when the first
// is killed. As root on Linux the warden is PID 1 of new PID, mount and network namespaces,
// in which a real node can run without touching the host.
package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/berth-project/berth/test/programs"
)

const (
	roleVariable  = "BERTH_SANDBOX_ROLE"
	setupVariable = "BERTH_SANDBOX"
	// simulateVariable, if set, does without the real node.
	simulateVariable = "BERTH_SIMULATE"

	// The warden inherits the doors, which go on to the body, and then its lifeline.
	lifelineDescriptor = 5
)

// The real node's network.
const (
	// NodeAddress is also the first service address, so pods reach the API server with no kube-proxy.
	NodeAddress  = "10.96.0.1"
	ServiceRange = "10.96.0.0/16"
	PodRange     = "10.244.0.0/16"
)

// Sandbox is what the body gets.
type Sandbox struct {
	Programs programs.Paths
	// Root is the checkout. Dir is scratch space that goes with the sandbox.
	Root, Dir string
	// NoRealNode says why no real node can run here; empty if one can.
	NoRealNode string
	// Cgroup is the real node's cgroup root.
	Cgroup string
	// Released is the released Berth, which only tests get. Its servers are among the Programs, as released-NAME.
	Released programs.Tree
	// NoReleased says why it could not be had, so that only the tests that need it fail.
	NoReleased string
}

// Door is the descriptor of a listener on the host's loopback, which is reachable from outside the sandbox.
type Door int

// The doors.
const (
	APIDoor      Door = 3
	RegistryDoor Door = 4
)

func (d Door) file() *os.File { return os.NewFile(uintptr(d), "door") }

// Listen returns the listener. Only the body may call it, and only once.
func (d Door) Listen() (net.Listener, error) { return net.FileListener(d.file()) }

func openDoor() (*os.File, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	return listener.File()
}

// Main runs body in a sandbox and exits with its result. Call it first in main or TestMain.
// Ctrl-C ends body's context.
func Main(body func(context.Context, *Sandbox) int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code, err := play(ctx, os.Getenv(roleVariable), body)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		code = 1
	}
	os.Exit(code)
}

func play(ctx context.Context, role string, body func(context.Context, *Sandbox) int) (int, error) {
	if role == "" {
		return launch(ctx)
	}
	var s Sandbox
	if err := json.Unmarshal([]byte(os.Getenv(setupVariable)), &s); err != nil {
		return 0, err
	}
	if role == "warden" {
		return s.ward(ctx)
	}
	syscall.CloseOnExec(int(APIDoor))
	syscall.CloseOnExec(int(RegistryDoor))
	// A sandboxed program that the body starts makes a sandbox of its own.
	if err := os.Unsetenv(roleVariable); err != nil {
		return 0, err
	}
	return body(ctx, &s), nil
}

func launch(ctx context.Context) (int, error) {
	s := &Sandbox{NoRealNode: whyNoRealNode(ctx)}
	if os.Getenv(simulateVariable) != "" {
		s.NoRealNode = "$" + simulateVariable + " is set"
	}
	if err := s.fetchPrograms(ctx); err != nil {
		return 0, err
	}

	apiDoor, err := openDoor()
	if err != nil {
		return 0, err
	}
	registryDoor, err := openDoor()
	if err != nil {
		return 0, err
	}
	lifeline, held, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer held.Close()
	defer context.AfterFunc(ctx, func() { held.Close() })()

	warden, err := s.again("warden", apiDoor, registryDoor, lifeline)
	if err != nil {
		return 0, err
	}
	warden.SysProcAttr = wardenAttributes(s.NoRealNode == "")
	err = warden.Run()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return max(exit.ExitCode(), 1), nil
	}
	if warden.ProcessState == nil {
		return 0, errors.New("the sandbox did not start")
	}
	return 0, nil
}

func (s *Sandbox) fetchPrograms(ctx context.Context) error {
	// A sandbox inside another has no network, and takes the outer one's programs.
	if setup := os.Getenv(setupVariable); setup != "" {
		var outer Sandbox
		err := json.Unmarshal([]byte(setup), &outer)
		s.Root = outer.Root
		s.Programs = outer.Programs
		return err
	}
	fetcher, err := programs.NewFetcher(ctx, os.Stderr)
	if err != nil {
		return err
	}
	s.Root = fetcher.Root
	s.Programs, err = fetcher.Fetch(ctx, s.NoRealNode == "")
	if err != nil {
		return err
	}
	if !testing.Testing() {
		s.Programs["prometheus"] = fetcher.PrometheusIfAny(ctx)
		return nil
	}
	s.fetchReleased(ctx, fetcher)
	optional, err := fetcher.FetchOptional(ctx)
	maps.Copy(s.Programs, optional)
	return err
}

func (s *Sandbox) fetchReleased(ctx context.Context, fetcher *programs.Fetcher) {
	released, err := fetcher.Released(ctx)
	if err != nil {
		s.NoReleased = err.Error()
		return
	}
	s.Released = released
	for _, name := range []string{"controller", "daemon"} {
		s.Programs["released-"+name] = filepath.Join(released.Bin, name)
	}
}

// again prepares to run this program in another role.
func (s *Sandbox) again(role string, inherited ...*os.File) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	setup, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	return &exec.Cmd{
		Path:       self,
		Args:       os.Args,
		Stdout:     os.Stdout,
		Stderr:     os.Stderr,
		ExtraFiles: inherited,
		Env:        append(os.Environ(), roleVariable+"="+role, setupVariable+"="+string(setup)),
	}, nil
}

// ExitCode prints err, unless Ctrl-C caused it, and returns the body's result.
func ExitCode(ctx context.Context, err error) int {
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return 128 + int(syscall.SIGINT)
	default:
		fmt.Fprintln(os.Stderr, "error:", err)
		return 1
	}
}
