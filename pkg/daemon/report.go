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
	// quickPull is how long a new task may go unreported, so that a cached image costs one write.
	quickPull = 250 * time.Millisecond
)

// reporter is touched only by the one sync worker.
type reporter struct {
	limiter *rate.Limiter
	written ownwrites.Latest[*v1alpha1.NodeImage]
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

	var alarm timing.Alarm
	refreshAt := status.Daemon.LastReportTime.Add(refreshAfter(nodeImage.Name))
	unchanged := equality.Semantic.DeepEqual(&status, &nodeImage.Status)
	if unchanged && alarm.WaitUntil(refreshAt, now) {
		return alarm.After(now), nil
	}
	if alarm.WaitUntil(holdUntil, now) {
		return alarm.After(now), nil
	}
	if delay := d.reporter.takeTurn(now, status.Waiting+status.Pulling == 0); delay > 0 {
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

// takeTurn spends one write of the rate limit and returns 0, or else returns how long it is until there is one.
// While pulls go on it leaves one over for the last result, which a new node's pods may be waiting for.
func (r *reporter) takeTurn(now time.Time, allEnded bool) time.Duration {
	needed := 2.0
	if allEnded {
		needed = 1
	}
	if lacking := needed - r.limiter.TokensAt(now); lacking > 0 {
		return time.Duration(math.Ceil(lacking / writesPerSecond * float64(time.Second)))
	}
	r.limiter.AllowN(now, 1)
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
