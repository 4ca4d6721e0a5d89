package daemon

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// retryBackoff is the pause after a failed attempt.
var retryBackoff = timing.Backoff{First: time.Second, Longest: pulltask.LongestPause}

// pull takes a task to its end, unless ctx ends first.
func (d *Daemon) pull(ctx context.Context, t *task) {
	// An image that the node has needs no worker.
	d.awaitRuntime(ctx)
	checkedAt := time.Now()
	if present := d.presentImage(ctx, t); present.ID != "" {
		d.update(t, func(s *v1alpha1.ImageTagStatus) { s.StartTime = new(apiobject.Timestamp(checkedAt)) })
		d.finish(ctx, t, outcome{image: present}, time.Since(checkedAt))
		return
	}

	worker, err := d.takeWorker(ctx, t)
	if err != nil {
		return
	}
	// The deadline runs from the first attempt, so waiting for the first worker costs the task nothing.
	startedAt := time.Now()
	untilDeadline, cancel := withActiveDeadline(ctx, t)
	defer cancel()
	d.update(t, func(s *v1alpha1.ImageTagStatus) {
		s.Phase = v1alpha1.ImagePhasePulling
		s.StartTime = new(apiobject.Timestamp(startedAt))
	})

	last := d.attemptWithRetries(ctx, untilDeadline, t, worker)
	if ctx.Err() != nil {
		return
	}
	if last.failed() && untilDeadline.Err() != nil {
		last = outcome{reason: v1alpha1.PullTimedOut, message: pulltask.DeadlineMessage}
	}
	d.finish(ctx, t, last, time.Since(startedAt))
}

func withActiveDeadline(ctx context.Context, t *task) (context.Context, context.CancelFunc) {
	seconds := pulltask.PolicyOf(t.spec).ActiveDeadlineSeconds
	if seconds == nil {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, pulltask.Seconds(*seconds))
}

// attemptWithRetries returns the last attempt's outcome. It is given the worker for the first attempt.
// A worker is held only during an attempt, not in the pause after it.
func (d *Daemon) attemptWithRetries(ctx, untilDeadline context.Context, t *task, worker heldWorker) outcome {
	timeoutSeconds, retries := pulltask.Attempts(&pulltask.PolicyOf(t.spec).PullPolicy)
	failures := 0
	for {
		last := d.confinedAttempt(worker.ctx, t, pulltask.Seconds(timeoutSeconds))
		preempted := errors.Is(context.Cause(worker.ctx), errPreempted)
		d.freeWorker(worker)
		if !last.failed() || ctx.Err() != nil {
			return last
		}

		// Losing the worker costs no attempt, and neither does a restart of the runtime.
		interrupted := preempted || (last.runtimeGone && !d.health.probeNow(untilDeadline).canPull)
		if !interrupted {
			d.metrics.failedAttempts.WithLabelValues(string(last.reason)).Inc()
			failures++
			if last.final || int64(failures) > retries {
				return last
			}
			d.update(t, last.noteAsRetried)
			sleep(untilDeadline, pauseAfter(last, failures))
		}

		next, err := d.takeWorker(untilDeadline, t)
		if err != nil {
			return last
		}
		worker = next
	}
}

// pauseAfter is as long as a pause may be after a 429, less a random part so that nodes do not return together.
// No runtime passes the registry's Retry-After on.
func pauseAfter(last outcome, failures int) time.Duration {
	if last.reason == v1alpha1.PullThrottled {
		return pulltask.LongestPause - rand.N(pulltask.LongestPause/3)
	}
	return retryBackoff.Doubled(failures - 1)
}

func (d *Daemon) awaitRuntime(ctx context.Context) {
	d.metrics.waiting.Inc()
	defer d.metrics.waiting.Dec()
	d.health.awaitRuntime(ctx)
}

// takeWorker waits for the runtime to answer, and then for a worker. It fails only if ctx ends.
func (d *Daemon) takeWorker(ctx context.Context, t *task) (heldWorker, error) {
	d.awaitRuntime(ctx)
	if ctx.Err() != nil {
		return heldWorker{}, ctx.Err()
	}
	d.metrics.waiting.Inc()
	defer d.metrics.waiting.Dec()
	worker, err := d.workers.take(ctx, pulltask.NamespaceOf(t.spec))
	if err != nil {
		return heldWorker{}, err
	}
	d.metrics.active.Inc()
	return worker, nil
}

func (d *Daemon) freeWorker(worker heldWorker) {
	d.metrics.active.Dec()
	worker.free()
}

// finish makes a pull's end known: in the metrics, the log, an event and the task's status.
func (d *Daemon) finish(ctx context.Context, t *task, last outcome, took time.Duration) {
	result := last.asResult(time.Now())
	label := strings.ToLower(string(result.Phase))
	d.metrics.pulls.WithLabelValues(label).Inc()
	d.metrics.duration.WithLabelValues(label).Observe(took.Seconds())
	klog.FromContext(ctx).Info("Pull ended",
		"image", t.image, "phase", result.Phase, "took", took, "message", result.Message)
	d.recordPullEvent(t, result, took)
	d.update(t, func(s *v1alpha1.ImageTagStatus) {
		s.PullResult = result
		if !last.failed() {
			s.Progress = 100
		}
		t.noteContent(s, last.image)
	})
}

func (d *Daemon) recordPullEvent(t *task, result v1alpha1.PullResult, took time.Duration) {
	nodeImage := d.cached()
	if nodeImage == nil {
		return
	}
	if result.Phase == v1alpha1.ImagePhaseFailed {
		pulltask.ReportFailure(d.events, nodeImage, t.image, result.Message)
		return
	}
	message := fmt.Sprintf("Image %s is on the node after %v", t.image, took.Round(time.Millisecond))
	d.events.Normal(nodeImage, "PullImageSucceed", message)
}
