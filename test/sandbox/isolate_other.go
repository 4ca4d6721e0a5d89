//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"syscall"
)

func whyNoRealNode(context.Context) string { return "a real node needs Linux" }

func wardenAttributes(bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func furnish(string) error { return errors.ErrUnsupported }

func removeCgroup(string) error { return errors.ErrUnsupported }
