package daemon

import (
	"context"
	"hash/fnv"
	"math"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	writesPerSecond = 0.5
	writeBurst      = 5
	// A write that reports an exit has a ration of its own, since a pod is out of service until it is made.
	exitWritesPerSecond = 10
	exitWriteBurst      = 10
	// quickPull is how long a new task may go unreported, so that a cached image costs one write.
	quickPull = 250 * time.Millisecond
)

// reporter is touched only by the one sync worker.
type reporter struct {
	limiter, exitLimiter *rate.Limiter
	written              ownwrites.Latest[*v1alpha1.NodeImage]
}

// refreshAfter is from 12 to 13 hours, by the node's name, so that nodes do not write together.
func refreshAfter(node string) time.Duration {
	digest := fnv.New32a()
	digest.Write([]byte(node))
	return 12*time.Hour + time.Duration(digest.Sum32()%3600)*time.Second
}

// report writes the status if it has changed or is due, and returns when to look again.
func (d *Daemon) report(ctx context.Context, nodeImage *v1alpha1.NodeImage) (time.Duration, error) {
	state := d.health.get()
	if !state.isProbed() {
		return 0, nil // the first probe brings another sync
	}
	now := time.Now()
	status, holdUntil := d.taskStatuses(nodeImage)
	status.Daemon = d.daemonStatus(nodeImage.Status.Daemon, state, now)

	var delay time.Duration
	if exited := d.newExits(&status); exited != nil {
		status.ExitedContainers = exited
		delay = takeToken(d.reporter.exitLimiter, 1, now)
	} else {
		delay = d.reporter.takeTurn(nodeImage, &status, holdUntil, now)
	}
	if delay > 0 {
		return delay, nil
	}

	status.Daemon.LastReportTime = apiobject.Timestamp(now)
	patch := jsonpatch.For(nodeImage).Add("/status", status)
	patched, err := jsonpatch.Send(ctx, d.config.Client.AppsV1alpha1().NodeImages(), patch, "status")
	if err != nil {
		return 0, err
	}
	d.reporter.written.Wrote(patched)
	return refreshAfter(nodeImage.Name), nil
}

// newExits returns nil unless the status lacks an exit that is worth a write.
func (d *Daemon) newExits(status *v1alpha1.NodeImageStatus) []string {
	if d.restarter == nil || status.Desired > mostImagesForExits {
		return nil
	}
	return d.restarter.exits.news(status.ExitedContainers)
}

// takeTurn returns 0 if the status is to be written now, or else when to look again.
func (r *reporter) takeTurn(
	stored *v1alpha1.NodeImage, status *v1alpha1.NodeImageStatus, holdUntil, now time.Time,
) time.Duration {
	var alarm timing.Alarm
	refreshAt := status.Daemon.LastReportTime.Add(refreshAfter(stored.Name))
	unchanged := equality.Semantic.DeepEqual(status, &stored.Status)
	if unchanged && alarm.WaitUntil(refreshAt, now) {
		return alarm.After(now)
	}
	if alarm.WaitUntil(holdUntil, now) {
		return alarm.After(now)
	}
	// While pulls go on, one write is left over for the last result, which a new node's pods may be waiting for.
	if status.Waiting+status.Pulling > 0 {
		return takeToken(r.limiter, 2, now)
	}
	return takeToken(r.limiter, 1, now)
}

// takeToken spends one token and returns 0 if the limiter has so many, or else returns how long it is until it has.
func takeToken(limiter *rate.Limiter, needed float64, now time.Time) time.Duration {
	if lacking := needed - limiter.TokensAt(now); lacking > 0 {
		return time.Duration(math.Ceil(lacking / float64(limiter.Limit()) * float64(time.Second)))
	}
	limiter.AllowN(now, 1)
	return 0
}

// taskStatuses also returns until when the write should be held back, so that a new task may end first.
// A result that is not stored yet is never held back.
func (d *Daemon) taskStatuses(nodeImage *v1alpha1.NodeImage) (status v1alpha1.NodeImageStatus, holdUntil time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var hold timing.Alarm
	hasNewResult := false
	statusOf := func(key imageref.Key, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		t := d.tasks[key]
		stored := pulltask.Answer(nodeImage, key.Name, tag)
		switch {
		case t.finished() && !pulltask.Finished(stored):
			hasNewResult = true
		case !t.finished() && stored == nil:
			hold.At(t.createdAt.Add(quickPull))
		}
		return &t.status
	}
	status = pulltask.BuildStatus(nodeImage, statusOf)
	if hasNewResult {
		return status, time.Time{}
	}
	return status, hold.Earliest()
}

// daemonStatus keeps the times of the stored status, which may be nil, as far as they still hold.
func (d *Daemon) daemonStatus(stored *v1alpha1.DaemonStatus, state runtimeState, now time.Time) *v1alpha1.DaemonStatus {
	status := &v1alpha1.DaemonStatus{
		CanPull:            state.canPull,
		RestartsContainers: d.restarter != nil,
		Message:            apiobject.ClipMessage(state.message),
		LastTransitionTime: apiobject.Timestamp(now),
	}
	if stored == nil {
		return status
	}
	status.LastReportTime = stored.LastReportTime
	if stored.CanPull == state.canPull {
		status.LastTransitionTime = stored.LastTransitionTime
	}
	return status
}
