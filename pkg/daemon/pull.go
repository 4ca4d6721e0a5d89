package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/credentials"
	"github.com/berth-project/berth/pkg/daemon/internal/cri"
)

// outcome is how one attempt ended. It succeeded if it has no reason.
type outcome struct {
	imageID string
	reason  v1alpha1.PullFailureReason
	message string
	// final says that trying again is pointless, and runtimeGone that the runtime may have been at fault.
	final, runtimeGone bool
	// unconfirmed is as in PullResult.
	unconfirmed bool
}

// runtimeCallTimeout bounds a call to the runtime that involves no registry and no container's own work.
const runtimeCallTimeout = 30 * time.Second

// pull makes a task's attempts. A worker is held only during an attempt, not in the pause after it.
func (d *Daemon) pull(ctx context.Context, t *task) {
	// An image that the node has needs no worker.
	d.awaitRuntime(ctx)
	checkedAt := time.Now()
	if id := d.presentImage(ctx, t); id != "" {
		d.update(t, func(s *v1alpha1.ImageTagStatus) { s.StartTime = stamp(checkedAt) })
		d.finish(ctx, t, outcome{imageID: id}, time.Since(checkedAt))
		return
	}

	policy := pulltask.PolicyOf(t.spec)
	timeoutSeconds, retries := pulltask.Attempts(&policy.PullPolicy)
	var startedAt time.Time
	// inTime also ends at the deadline, which runs from the first attempt.
	inTime := ctx

	var last outcome
	for failures := int64(0); ; {
		attemptCtx, release, err := d.takeWorker(inTime, t)
		if err != nil {
			break
		}
		if startedAt.IsZero() {
			startedAt = time.Now()
			if policy.ActiveDeadlineSeconds != nil {
				var cancel context.CancelFunc
				inTime, cancel = context.WithTimeout(ctx, pulltask.Seconds(*policy.ActiveDeadlineSeconds))
				defer cancel()
			}
			d.update(t, func(s *v1alpha1.ImageTagStatus) { s.Phase, s.StartTime = v1alpha1.ImagePhasePulling, stamp(startedAt) })
		}
		last = d.confinedAttempt(attemptCtx, t, pulltask.Seconds(timeoutSeconds))
		gaveWay := errors.Is(context.Cause(attemptCtx), errGaveWay)
		release()
		if last.reason == "" || ctx.Err() != nil {
			break
		}
		if gaveWay {
			continue // this costs no attempt
		}
		if last.runtimeGone && d.health.isDown(inTime) {
			continue // a restart of the runtime costs no attempt
		}
		d.metrics.failedAttempts.WithLabelValues(string(last.reason)).Inc()
		if failures++; last.final || failures > retries {
			break
		}
		d.update(t, func(s *v1alpha1.ImageTagStatus) { s.Message = apiobject.ClipMessage(last.message) })
		sleep(inTime, min(time.Second<<min(failures-1, 5), pulltask.LongestPause))
	}
	if ctx.Err() != nil {
		return
	}
	if last.reason != "" && inTime.Err() != nil {
		last = outcome{reason: v1alpha1.PullTimedOut, message: pulltask.DeadlineMessage}
	}
	d.finish(ctx, t, last, time.Since(startedAt))
}

func stamp(t time.Time) *metav1.Time { return new(metav1.NewTime(t).Rfc3339Copy()) }

func (d *Daemon) awaitRuntime(ctx context.Context) {
	d.metrics.waiting.Inc()
	defer d.metrics.waiting.Dec()
	d.health.awaitRuntime(ctx)
}

// takeWorker is workers.take, once the runtime answers.
func (d *Daemon) takeWorker(ctx context.Context, t *task) (attempt context.Context, release func(), err error) {
	d.awaitRuntime(ctx)
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	d.metrics.waiting.Inc()
	defer d.metrics.waiting.Dec()
	attempt, leave, err := d.workers.take(ctx, pulltask.NamespaceOf(t.spec))
	if err != nil {
		return nil, nil, err
	}
	d.metrics.active.Inc()
	return attempt, func() {
		d.metrics.active.Dec()
		leave()
	}, nil
}

// presentImage returns the image's ID if the node has it and the task may take it as it is, else "".
func (d *Daemon) presentImage(ctx context.Context, t *task) string {
	if t.spec.ImagePullPolicy != corev1.PullIfNotPresent {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, runtimeCallTimeout)
	defer cancel()
	id, _ := d.runtime.ImageID(ctx, t.image.Qualified()) // after an error, a pull finds out
	return id
}

// confinedAttempt lets a panic fail only this pull. Its stack goes to the log, not into the status.
func (d *Daemon) confinedAttempt(ctx context.Context, t *task, timeout time.Duration) (result outcome) {
	err := loop.Confine(func() error {
		result = d.attempt(ctx, t, timeout)
		return nil
	})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Pulling failed", "image", t.image)
		return outcome{reason: v1alpha1.PullError, message: "the daemon failed; see its log", final: true}
	}
	return result
}

func (d *Daemon) attempt(ctx context.Context, t *task, timeout time.Duration) outcome {
	image := t.image.String()
	if _, err := imageref.Parse(image); err != nil {
		return outcome{reason: v1alpha1.PullError, message: err.Error(), final: true}
	}
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if id := d.presentImage(ctx, t); id != "" {
		return outcome{imageID: id}
	}
	result := d.tryCredentials(ctx, t)
	// The runtime has the deadline too, and may be the first to notice.
	if result.reason != "" && (errors.Is(ctx.Err(), context.DeadlineExceeded) || !time.Now().Before(deadline)) {
		return outcome{reason: v1alpha1.PullTimedOut, message: fmt.Sprintf("pulling image %s is canceled: it took more than %v", image, timeout)}
	}
	return result
}

// tryCredentials pulls with each login in turn, until one works.
func (d *Daemon) tryCredentials(ctx context.Context, t *task) (result outcome) {
	logins, skipped, err := d.credentialsFor(ctx, t)
	if err != nil {
		return outcome{reason: v1alpha1.PullError, message: err.Error()}
	}
	var messages []string
	var toldNotFound []credentials.Credential
	for _, login := range logins {
		err := d.runtime.Pull(ctx, t.image.Qualified(), login, t.sandbox)
		if err == nil {
			id, _ := d.runtime.ImageID(ctx, t.image.Qualified())
			return outcome{imageID: id}
		}
		reason, message := cri.Explain(err)
		messages = append(messages, login.Redact(message))
		if reason == v1alpha1.PullNotFound {
			toldNotFound = append(toldNotFound, login)
		}
		// Some registries hide what a login may not see, so the other logins still get their turn.
		if result.reason != v1alpha1.PullNotFound {
			result.reason = reason
		}
		if result.runtimeGone = cri.Unavailable(err); result.runtimeGone {
			break
		}
	}
	result.message = strings.Join(append(slices.Compact(messages), skipped...), "; ")
	if result.reason != v1alpha1.PullNotFound {
		return result
	}
	if result.runtimeGone {
		result.reason = v1alpha1.PullError // a login has not had its turn
		return result
	}
	result = d.checkNotFound(ctx, t, toldNotFound, result.message)
	if result.unconfirmed && len(skipped) > 0 {
		result.final = false // the login that would reveal the image may yet become readable
	}
	return result
}

func (d *Daemon) finish(ctx context.Context, t *task, last outcome, took time.Duration) {
	result := v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseSucceeded, CompletionTime: stamp(time.Now())}
	if last.reason != "" {
		result.Phase, result.Reason, result.Message = v1alpha1.ImagePhaseFailed, last.reason, apiobject.ClipMessage(last.message)
		result.Unconfirmed = last.unconfirmed
	}
	label := strings.ToLower(string(result.Phase))
	d.metrics.pulls.WithLabelValues(label).Inc()
	d.metrics.duration.WithLabelValues(label).Observe(took.Seconds())
	klog.FromContext(ctx).Info("Pull ended", "image", t.image, "phase", result.Phase, "took", took, "message", result.Message)

	if nodeImage := d.cached(); nodeImage != nil && last.reason != "" {
		pulltask.ReportFailure(d.events, nodeImage, t.image, result.Message)
	} else if nodeImage != nil {
		d.events.Normal(nodeImage, "PullImageSucceed", fmt.Sprintf("Image %s is on the node after %v", t.image, took.Round(time.Millisecond)))
	}
	d.update(t, func(s *v1alpha1.ImageTagStatus) {
		if s.PullResult = result; last.reason == "" {
			s.Progress = 100
		}
		if last.imageID != "" {
			s.ImageID = t.image.Name + "@" + last.imageID
		}
	})
}
