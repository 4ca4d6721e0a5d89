package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Election lets one replica at a time do the work.
type Election struct {
	Enabled         bool
	Namespace, Name string

	leaseDuration, renewDeadline, retryPeriod time.Duration
	watchdog                                  *leaderelection.HealthzAdaptor
	// renewedAt is when the last successful write to the lease was sent.
	renewedAt atomic.Pointer[time.Time]
}

// NewElection defines the flags, with kube-controller-manager's names.
func NewElection(flags *pflag.FlagSet, leaseName string) *Election {
	e := &Election{watchdog: leaderelection.NewLeaderHealthzAdaptor(20 * time.Second)}
	flags.BoolVar(&e.Enabled, "leader-elect", true, "Work only while holding a Lease.")
	flags.StringVar(&e.Name, "leader-elect-resource-name", leaseName, "Name of the Lease.")
	flags.StringVar(&e.Namespace, "leader-elect-resource-namespace", "",
		"Namespace of the Lease. Default: the pod's, or the kubeconfig context's.")
	flags.DurationVar(&e.leaseDuration, "leader-elect-lease-duration", 15*time.Second,
		"How long a standby waits for a silent leader.")
	flags.DurationVar(&e.renewDeadline, "leader-elect-renew-deadline", 10*time.Second,
		"How long a leader tries to renew before it stops.")
	flags.DurationVar(&e.retryPeriod, "leader-elect-retry-period", 2*time.Second,
		"Time between attempts to take or renew the Lease.")
	return e
}

// Healthy fails if this process leads but has long stopped renewing.
func (e *Election) Healthy(r *http.Request) error { return e.watchdog.Check(r) }

// Lead calls work once this process leads, and ends its context when ctx ends or the lease
// is lost. The lease is released only after work has returned.
func (e *Election) Lead(ctx context.Context, config *rest.Config, work func(context.Context) error) error {
	if !e.Enabled {
		return work(ctx)
	}
	lock, err := e.newLock(config)
	if err != nil {
		return err
	}
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          timedLock{Interface: lock, election: e},
		Name:          e.Name,
		LeaseDuration: e.leaseDuration,
		RenewDeadline: e.renewDeadline,
		RetryPeriod:   e.retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("leader election: %w", err)
	}
	e.watchdog.SetLeaderElection(elector)

	// The campaign outlives ctx, so that the lease is renewed until work has stopped.
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		elector.Run(campaign)
	}()
	defer func() {
		resign()
		<-ended
		e.releaseLease(context.WithoutCancel(ctx), lock)
	}()

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		return workDuring(ctx, term, work)
	}
}

func (e *Election) newLock(config *rest.Config) (resourcelock.Interface, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	holder := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	return resourcelock.NewFromKubeconfig(
		resourcelock.LeasesResourceLock, e.Namespace, e.Name, holder, config, e.renewDeadline)
}

// workDuring calls work with a context that ends with ctx or with the leader's term.
func workDuring(ctx, term context.Context, work func(context.Context) error) error {
	working, stop := context.WithCancel(term)
	defer stop()
	unlink := context.AfterFunc(ctx, stop)
	defer unlink()

	err := work(working)
	if term.Err() != nil {
		return errors.New("lost the leader lease")
	}
	return err
}

// releaseLease lets a standby take over at once. The elector's ReleaseOnCancel would also try
// this after a failed renewal, and only then stop the work.
func (e *Election) releaseLease(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, e.retryPeriod)
	defer cancel()
	record, _, err := lock.Get(ctx)
	if err != nil || record.HolderIdentity != lock.Identity() {
		return
	}
	record.HolderIdentity = ""
	record.LeaseDurationSeconds = 1
	_ = lock.Update(ctx, *record) // at worst the lease runs out
}
