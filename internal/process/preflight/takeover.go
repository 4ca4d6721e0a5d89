package preflight

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// The lease of OpenKruise's manager.
const (
	openKruiseLeaseNamespace = "kruise-system"
	openKruiseLeaseName      = "kruise-manager"
)

const (
	checkEveryWhileWaiting = 2 * time.Second
	checkEveryWhileWorking = 10 * time.Second
)

var errActive = fmt.Errorf("OpenKruise's manager is renewing its lease %s/%s",
	openKruiseLeaseNamespace, openKruiseLeaseName)

// GuardAgainstOpenKruise calls work once OpenKruise's manager has stopped. If that comes back,
// it ends work's context and returns an error.
func GuardAgainstOpenKruise(
	ctx context.Context, client coordinationclient.LeasesGetter, work func(context.Context) error,
) error {
	if stopped := waitForOpenKruiseToStop(ctx, client); !stopped {
		return nil
	}
	return workUntilOpenKruiseReturns(ctx, client, work)
}

// TakeTurnsWithOpenKruise calls beside while OpenKruise's manager may be running, and alone while it is not. At each
// change it ends the context of the one, waits for it to return, and calls the other. It returns when ctx ends, or
// when either of them returns unasked.
func TakeTurnsWithOpenKruise(
	ctx context.Context, client coordinationclient.LeasesGetter, beside, alone func(context.Context) error,
) error {
	for {
		if checkOpenKruise(ctx, client) != nil {
			stopped, err := workUntilOpenKruiseStops(ctx, client, beside)
			if !stopped || err != nil {
				return err
			}
		}
		err := workUntilOpenKruiseReturns(ctx, client, alone)
		if !errors.Is(err, errActive) {
			return err
		}
	}
}

// workUntilOpenKruiseStops reports whether it is for that reason that work has returned.
func workUntilOpenKruiseStops(
	ctx context.Context, client coordinationclient.LeasesGetter, work func(context.Context) error,
) (stopped bool, err error) {
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		stopped = waitForOpenKruiseToStop(ctx, client)
		stop()
	})
	err = work(ctx)
	stop()
	watching.Wait()
	return stopped, err
}

// workUntilOpenKruiseReturns returns an error that wraps errActive if it is for that reason that work has returned.
func workUntilOpenKruiseReturns(
	ctx context.Context, client coordinationclient.LeasesGetter, work func(context.Context) error,
) error {
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if errors.Is(checkOpenKruise(ctx, client), errActive) {
				stop(errActive)
			}
		}, checkEveryWhileWorking)
	})
	err := work(ctx)
	stop(nil)
	watching.Wait()
	if errors.Is(context.Cause(ctx), errActive) {
		return fmt.Errorf("stopped, because %w", errActive)
	}
	return err
}

// waitForOpenKruiseToStop returns false if ctx ends first. It says once a minute why it waits.
func waitForOpenKruiseToStop(ctx context.Context, client coordinationclient.LeasesGetter) (stopped bool) {
	const message = "Not acting on OpenKruise's kinds, because two controllers would fight; see docs/migrating.md"
	var loggedAt time.Time
	err := wait.PollUntilContextCancel(ctx, checkEveryWhileWaiting, true, func(ctx context.Context) (bool, error) {
		cause := checkOpenKruise(ctx, client)
		if cause != nil && time.Since(loggedAt) > time.Minute {
			loggedAt = time.Now()
			klog.FromContext(ctx).Info(message, "cause", cause)
		}
		return cause == nil, nil
	})
	return err == nil
}

// checkOpenKruise returns nil if OpenKruise's manager is known not to run, and errActive if it is known to.
func checkOpenKruise(ctx context.Context, client coordinationclient.LeasesGetter) error {
	lease, err := client.Leases(openKruiseLeaseNamespace).Get(ctx, openKruiseLeaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("checking for OpenKruise's manager: %w", err)
	case isHeld(lease, time.Now()):
		return errActive
	default:
		return nil
	}
}

func isHeld(lease *coordinationv1.Lease, now time.Time) bool {
	spec := &lease.Spec
	if ptr.Deref(spec.HolderIdentity, "") == "" || spec.RenewTime == nil {
		return false
	}
	duration := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 15)) * time.Second
	return now.Before(spec.RenewTime.Add(duration))
}
