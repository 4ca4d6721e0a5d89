package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Fence wraps a transport so that it sends no write once a standby may have taken over.
// A leader that wakes from a freeze would otherwise work on until its renewals time out.
func (e *Election) Fence(next http.RoundTripper) http.RoundTripper {
	return fence{RoundTripper: next, election: e}
}

type fence struct {
	http.RoundTripper
	election *Election
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && f.election.leaseMayHaveRunOut() {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errors.New("not sent, because the leader lease may have run out")
	}
	return f.RoundTripper.RoundTrip(request)
}

// leaseMayHaveRunOut reports whether the last renewal is too long ago. A leader pauses for retryPeriod and then
// tries for renewDeadline, so with the defaults it has either renewed or stopped after 2s + 10s.
func (e *Election) leaseMayHaveRunOut() bool {
	if !e.Enabled {
		return false
	}
	renewedAt := e.renewedAt.Load()
	return renewedAt == nil || time.Since(*renewedAt) >= min(e.retryPeriod+e.renewDeadline, e.leaseDuration)
}

// timedLock tells the election of each renewal.
type timedLock struct {
	resourcelock.Interface
	election *Election
}

func (l timedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.timed(func() error { return l.Interface.Create(ctx, record) })
}

func (l timedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.timed(func() error { return l.Interface.Update(ctx, record) })
}

func (l timedLock) timed(write func() error) error {
	sent := time.Now()
	err := write()
	if err == nil {
		l.election.renewedAt.Store(&sent)
	}
	return err
}
