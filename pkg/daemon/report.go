package daemon

import (
	"context"
	"hash/fnv"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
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
	state, now := d.health.get(), time.Now()
	if state == (runtimeState{}) {
		return 0, nil // the first probe brings another sync
	}
	status, holdUntil := d.status(nodeImage, state, now)
	if refreshAt := status.Daemon.LastReportTime.Add(refreshAfter(nodeImage.Name)); now.Before(refreshAt) && equality.Semantic.DeepEqual(&status, &nodeImage.Status) {
		return refreshAt.Sub(now), nil
	}
	if now.Before(holdUntil) {
		return holdUntil.Sub(now), nil
	}
	if reservation := d.reporter.limiter.ReserveN(now, 1); reservation.DelayFrom(now) > 0 {
		defer reservation.CancelAt(now)
		return reservation.DelayFrom(now), nil
	}

	status.Daemon.LastReportTime = *stamp(now)
	patched, err := jsonpatch.Send(ctx, d.config.Client.AppsV1alpha1().NodeImages(), jsonpatch.For(nodeImage).Add("/status", status), "status")
	if err != nil {
		return 0, err
	}
	d.reporter.written.Wrote(patched)
	return refreshAfter(nodeImage.Name), nil
}

// status also returns until when it is worth waiting for new tasks to end.
func (d *Daemon) status(nodeImage *v1alpha1.NodeImage, state runtimeState, now time.Time) (status v1alpha1.NodeImageStatus, holdUntil time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	urgent := false
	status = pulltask.BuildStatus(nodeImage, func(key imageref.Key, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		t, stored := d.tasks[key], pulltask.Answer(nodeImage, key.Name, tag)
		if pulltask.Finished(&t.status) {
			urgent = urgent || !pulltask.Finished(stored)
		} else if until := t.madeAt.Add(quickPull); stored == nil && (holdUntil.IsZero() || until.Before(holdUntil)) {
			holdUntil = until
		}
		return &t.status
	})
	if urgent {
		holdUntil = time.Time{}
	}

	status.Daemon = &v1alpha1.DaemonStatus{CanPull: state.canPull, RestartsContainers: d.restarter != nil, Message: apiobject.ClipMessage(state.message), LastTransitionTime: *stamp(now)}
	if stored := nodeImage.Status.Daemon; stored != nil {
		if status.Daemon.LastReportTime = stored.LastReportTime; stored.CanPull == state.canPull {
			status.Daemon.LastTransitionTime = stored.LastTransitionTime
		}
	}
	return status, holdUntil
}
