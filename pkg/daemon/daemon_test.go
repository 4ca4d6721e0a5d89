package daemon

import (
	"strings"
	"testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestNewRefusesABadConfig(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Config)
		want   string
	}{
		"no node name": {
			change: func(c *Config) { c.NodeName = "" },
			want:   "a node name",
		},
		"a negative number of pulls": {
			change: func(c *Config) { c.ConcurrentPulls = -1 },
			want:   "ConcurrentPulls of 0 or more",
		},
		"an endpoint of another scheme": {
			change: func(c *Config) { c.RuntimeEndpoint = strings.Replace(c.RuntimeEndpoint, "unix", "file", 1) },
			want:   "neither a path nor a unix:// URL",
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := newNode(t).config
			c.change(&config)
			if _, err := New(config); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}

func TestPullsWaitUntilTheRuntimeAnswers(t *testing.T) {
	n := newNode(t)
	n.ask(tag("v1"))
	n.startDaemon()

	n.eventually("the daemon reports", func() bool { return n.status().Daemon != nil })
	cause := "there is no runtime socket at " + n.runtime.socket
	if reported := n.status().Daemon; reported.CanPull || reported.Message != cause {
		t.Errorf("without a runtime the daemon reports %+v", reported)
	}
	if err := n.daemon.Ready(); err == nil || err.Error() != cause {
		t.Errorf("without a runtime Ready returns %v", err)
	}
	if phase := n.answer(tag("v1")).Phase; phase != v1alpha1.ImagePhaseWaiting {
		t.Errorf("without a runtime the pull is %s", phase)
	}

	n.runtime.listen(t)
	n.wantSuccess(tag("v1"))
	if reported := n.status().Daemon; !reported.CanPull || reported.Message != "fake 1.0" {
		t.Errorf("with a runtime the daemon reports %+v", reported)
	}
	if err := n.daemon.Ready(); err != nil {
		t.Errorf("with a runtime Ready returns %v", err)
	}
}
