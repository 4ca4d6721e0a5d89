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
func (e *Election) Fence(next http.RoundTripper) http.RoundTripper { return fence{next, e} }

type fence struct {
	http.RoundTripper
	election *Election
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	e := f.election
	if renewed := e.renewedAt.Load(); e.Enabled && request.Method != http.MethodGet &&
		(renewed == nil || time.Since(*renewed) >= min(e.retryPeriod+e.renewDeadline, e.leaseDuration)) {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errors.New("not sent, because the leader lease may have run out")
	}
	return f.RoundTripper.RoundTrip(request)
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
