package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/credentials"
	"github.com/berth-project/berth/pkg/daemon/internal/cri"
)

// runtimeCallTimeout bounds a call to the runtime that involves no registry and no container's own work.
const runtimeCallTimeout = 30 * time.Second

// outcome is how one attempt ended.
type outcome struct {
	image cri.Image
	// reason is empty after a success.
	reason  v1alpha1.PullFailureReason
	message string
	// final says that trying again is pointless.
	final bool
	// runtimeGone says that the runtime may have been at fault.
	runtimeGone bool
	// unconfirmed is as in PullResult.
	unconfirmed bool
}

func (o outcome) failed() bool { return o.reason != "" }

func (o outcome) asResult(now time.Time) v1alpha1.PullResult {
	completionTime := new(apiobject.Timestamp(now))
	if !o.failed() {
		return v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseSucceeded, CompletionTime: completionTime}
	}
	return v1alpha1.PullResult{
		Phase:          v1alpha1.ImagePhaseFailed,
		Reason:         o.reason,
		Unconfirmed:    o.unconfirmed,
		Message:        apiobject.ClipMessage(o.message),
		CompletionTime: completionTime,
	}
}

// noteAsRetried shows a failed attempt in the status of a pull that goes on. A 429 holds other nodes back.
func (o outcome) noteAsRetried(status *v1alpha1.ImageTagStatus) {
	status.Message = apiobject.ClipMessage(o.message)
	status.Reason = ""
	if o.reason == v1alpha1.PullThrottled {
		status.Reason = o.reason
	}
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

// attempt tries once, with every login, to get the image onto the node.
func (d *Daemon) attempt(ctx context.Context, t *task, timeout time.Duration) outcome {
	image := t.image.String()
	if _, err := imageref.Parse(image); err != nil {
		return outcome{reason: v1alpha1.PullError, message: err.Error(), final: true}
	}
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if present := d.presentImage(ctx, t); present.ID != "" {
		return outcome{image: present}
	}
	result := d.pullFromRegistry(ctx, t)
	// The runtime has the deadline too, and may be the first to notice.
	timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded) || !time.Now().Before(deadline)
	if result.failed() && timedOut {
		message := fmt.Sprintf("pulling image %s is canceled: it took more than %v", image, timeout)
		return outcome{reason: v1alpha1.PullTimedOut, message: message}
	}
	return result
}

// presentImage returns the image if the node has it and the task may take it as it is, else the zero value.
func (d *Daemon) presentImage(ctx context.Context, t *task) cri.Image {
	if t.spec.ImagePullPolicy != corev1.PullIfNotPresent {
		return cri.Image{}
	}
	ctx, cancel := context.WithTimeout(ctx, runtimeCallTimeout)
	defer cancel()
	image, _ := d.runtime.Find(ctx, t.image, t.sandbox) // after an error, a pull finds out
	return image
}

// pullFromRegistry finds the logins, tries them, and checks an answer of "not found".
func (d *Daemon) pullFromRegistry(ctx context.Context, t *task) outcome {
	logins, skipped, err := d.credentialsFor(ctx, t)
	if err != nil {
		return outcome{reason: v1alpha1.PullError, message: err.Error()}
	}
	result, toldNotFound := d.tryLogins(ctx, t, logins)
	if !result.failed() {
		return result
	}
	result.message = strings.Join(append([]string{result.message}, skipped...), "; ")
	if len(toldNotFound) == 0 {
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

// tryLogins pulls with each login in turn, until one works. A failure has the last login's reason and the messages
// of all. Some registries hide what a login may not see, so after "not found" the other logins still get their turn.
func (d *Daemon) tryLogins(
	ctx context.Context, t *task, logins []credentials.Credential,
) (result outcome, toldNotFound []credentials.Credential) {
	var messages []string
	throttled := false
	for _, login := range logins {
		err := d.runtime.Pull(ctx, t.image.Qualified(), login, t.sandbox)
		if err == nil {
			image, _ := d.runtime.Find(ctx, t.image, t.sandbox) // after an error, checkImages finds out
			return outcome{image: image}, nil
		}
		reason, message := cri.Explain(err)
		messages = append(messages, login.Redact(message))
		if reason == v1alpha1.PullNotFound {
			toldNotFound = append(toldNotFound, login)
		}
		result = outcome{reason: reason, runtimeGone: cri.Unavailable(err)}
		throttled = throttled || reason == v1alpha1.PullThrottled
		if result.runtimeGone {
			break
		}
	}
	// The login that was turned away may be the one that would find the image.
	if throttled {
		result.reason, toldNotFound = v1alpha1.PullThrottled, nil
	}
	result.message = strings.Join(slices.Compact(messages), "; ")
	return result, toldNotFound
}
