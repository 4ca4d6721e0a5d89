package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-project/berth/internal/kube/apiobject"
)

// refreshEvery paces the display, which watches feed. A refresh runs the planner over all pods, so one for each event
// would fall behind a large rollout. And time alone changes the outcome, as when patience runs out.
const refreshEvery = 500 * time.Millisecond

// rolloutWatch is one run of status --watch.
type rolloutWatch struct {
	session  *session
	observed *observation
	// uid tells the watched workload from a successor of its name.
	uid types.UID
	// shown is the report that was printed last.
	shown *statusReport
	// progressingAt is when the Progressing condition was last seen to be other than False.
	progressingAt time.Time
	began         time.Time
}

// watchStatus shows the rollout until it is complete or has failed.
func (s *session) watchStatus(ctx context.Context, first workload, timeout time.Duration) error {
	observed, err := first.observe(ctx, s.newObserver(ctx, listAndWatch))
	if err != nil {
		return err
	}
	w := &rolloutWatch{
		session:       s,
		observed:      observed,
		uid:           first.GetUID(),
		progressingAt: time.Now(),
		began:         time.Now(),
	}
	return withTimeout(ctx, timeout, "the rollout of "+nameOfWorkload(first), func(ctx context.Context) error {
		return w.run(ctx, first)
	})
}

func (w *rolloutWatch) run(ctx context.Context, first workload) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var latest atomic.Pointer[workload]
	latest.Store(&first)
	go func() {
		client := w.session.clientFor(first.kind(), first.GetNamespace())
		err := follow(ctx, client, first.GetName(), func(object apiobject.Object) (done bool) {
			latest.Store(new(workloadOf(object)))
			return false
		})
		stop(err)
	}()

	err := wait.PollUntilContextCancel(ctx, refreshEvery, true, func(ctx context.Context) (bool, error) {
		return w.refresh(ctx, *latest.Load())
	})
	if wait.Interrupted(err) {
		return context.Cause(ctx)
	}
	return err
}

// refresh shows the rollout as it stands, and says whether it is complete or why it has failed.
func (w *rolloutWatch) refresh(ctx context.Context, latest workload) (complete bool, err error) {
	if latest.GetUID() != w.uid {
		return false, fmt.Errorf("%s was deleted and created again", nameOfWorkload(latest))
	}
	report, err := latest.status(w.observed)
	if err != nil {
		return false, err
	}
	if report.complete && !w.hasSeenConfiguration(ctx, latest.GetNamespace(), report) {
		report.complete = false
		report.progress.Reason = "Pending"
		report.progress.Message = "the controller may not have seen the present configuration yet"
	}
	if err := w.showIfChanged(report); err != nil {
		return false, errors.New("cannot write the output")
	}

	if !report.progress.Failed {
		w.progressingAt = time.Now()
	} else if time.Since(w.progressingAt) >= report.patience {
		return false, fmt.Errorf("the rollout failed: %s: %s", report.progress.Reason, report.progress.Message)
	}
	if report.deadEnd != "" {
		return false, errors.New(report.deadEnd)
	}
	return report.complete, nil
}

func (w *rolloutWatch) showIfChanged(report *statusReport) error {
	if reflect.DeepEqual(report, w.shown) {
		return nil
	}
	if w.shown != nil {
		w.session.startNewScreen()
	}
	w.shown = report
	return w.session.printStatus(report)
}
