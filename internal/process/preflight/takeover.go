package preflight

import (
	"context"
	"errors"
	"fmt"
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

const checkEvery = 2 * time.Second

var errActive = fmt.Errorf("OpenKruise's manager is renewing its lease %s/%s", openKruiseLeaseNamespace, openKruiseLeaseName)

// GuardAgainstOpenKruise calls work once OpenKruise's manager has stopped. If that comes back, it ends work's context and returns an error.
func GuardAgainstOpenKruise(ctx context.Context, client coordinationclient.LeasesGetter, work func(context.Context) error) error {
	check := func(ctx context.Context) error {
		lease, err := client.Leases(openKruiseLeaseNamespace).Get(ctx, openKruiseLeaseName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || (err == nil && !held(lease, time.Now())) {
			return nil
		} else if err == nil {
			return errActive
		}
		return fmt.Errorf("checking for OpenKruise's manager: %w", err)
	}

	var saidAt time.Time
	if wait.PollUntilContextCancel(ctx, checkEvery, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if err != nil && time.Since(saidAt) > time.Minute {
			saidAt = time.Now()
			klog.FromContext(ctx).Info("Not acting, because two controllers would fight over the same objects; see docs/migrating.md", "cause", err)
		}
		return err == nil, nil
	}) != nil {
		return nil //nolint:nilerr // ctx has ended
	}

	ctx, stop := context.WithCancelCause(ctx)
	watching := make(chan struct{})
	go func() {
		defer close(watching)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if errors.Is(check(ctx), errActive) {
				stop(errActive)
			}
		}, 5*checkEvery)
	}()
	err := work(ctx)
	stop(nil)
	if <-watching; errors.Is(context.Cause(ctx), errActive) {
		return fmt.Errorf("stopped, because %w", errActive)
	}
	return err
}

func held(lease *coordinationv1.Lease, now time.Time) bool {
	spec := &lease.Spec
	duration := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 15)) * time.Second
	return ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil && now.Before(spec.RenewTime.Add(duration))
}
