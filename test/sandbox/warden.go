package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// lastWords is how long the body may take to end after Ctrl-C.
const lastWords = 2 * time.Second

// ward runs the body and then removes its processes, cgroups and files.
func (s *Sandbox) ward(ctx context.Context) (code int, err error) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed terminal must not stop the clean-up
	syscall.CloseOnExec(lifelineDescriptor)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(lifelineDescriptor, "lifeline"))
		cancel()
	}()

	s.Dir, err = os.MkdirTemp("", "berth-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.Dir)) }()
	if s.NoRealNode == "" {
		s.Cgroup = "/" + filepath.Base(s.Dir)
		defer func() { err = errors.Join(err, removeCgroup(s.Cgroup)) }()
		if err := furnish(s.Cgroup); err != nil {
			return 0, err
		}
	}

	body, err := s.again("body", APIDoor.file(), RegistryDoor.file())
	if err != nil {
		return 0, err
	}
	body.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := body.Start(); err != nil {
		return 0, err
	}
	pid := body.Process.Pid
	everyone := -pid
	if os.Getpid() == 1 && s.NoRealNode == "" {
		everyone = -1 // the rest of this PID namespace: containers leave the process group
	}
	defer context.AfterFunc(ctx, func() {
		_ = syscall.Kill(pid, syscall.SIGINT)
		time.AfterFunc(lastWords, func() { _ = syscall.Kill(everyone, syscall.SIGKILL) })
	})()

	code = reapUntil(pid)
	_ = syscall.Kill(everyone, syscall.SIGKILL)
	reapUntil(0)
	// Processes that are not our children may still be writing to Dir.
	awaitEnd(everyone)
	return code, nil
}

// awaitEnd waits, for ten seconds at most, until a signal to pid would reach no process.
func awaitEnd(pid int) {
	deadline := time.Now().Add(10 * time.Second)
	for syscall.Kill(pid, 0) == nil && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
}

// reapUntil collects children, adopted ones too, until pid has ended or none is left.
func reapUntil(pid int) (code int) {
	for {
		var status syscall.WaitStatus
		ended, err := syscall.Wait4(-1, &status, 0, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		switch {
		case err != nil:
			return 1
		case ended == pid && status.Signaled():
			return 128 + int(status.Signal())
		case ended == pid:
			return status.ExitStatus()
		}
	}
}
