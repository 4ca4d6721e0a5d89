package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-project/berth/internal/kube/apiobject"
)

// refreshEvery paces the display, which watches feed. A refresh runs the planner over all pods, so one for each event
// would fall behind a large rollout. And time alone changes the outcome, as when patience runs out.
const refreshEvery = 500 * time.Millisecond

// rolloutWatch is one run of status --watch.
type rolloutWatch struct {
	session   *session
	observed  *observation
	diagnoser *diagnoser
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
		diagnoser:     s.newDiagnoser(ctx, first.GetNamespace(), listAndWatch),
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
	report.Problems = w.diagnoser.problemsOf(ctx, report.Pods, w.observed.pods)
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
	s, earlier := w.session, w.shown
	w.shown = report
	if earlier == nil || s.output != formatText {
		return s.printStatus(report)
	}
	if !isTerminal(s.Out) {
		return s.printStatusChanges(earlier, report)
	}
	if _, err := io.WriteString(s.Out, clearScreen); err != nil {
		return err
	}
	return s.printStatus(report)
}

// printStatusChanges keeps a log short: it prints the lines that are new, and names the pods that are gone.
func (s *session) printStatusChanges(earlier, report *statusReport) error {
	var before, after, changes strings.Builder
	_ = printText(&before, s.describeStatus(earlier)) // a Builder never fails
	_ = printText(&after, s.describeStatus(report))

	// A line has not changed if only its columns have moved.
	words := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	shown := sets.New[string]()
	for line := range strings.Lines(before.String()) {
		shown.Insert(words(line))
	}
	for line := range strings.Lines(after.String()) {
		if !shown.Has(words(line)) {
			changes.WriteString(line)
		}
	}

	remaining := sets.New[string]()
	for _, pod := range report.Pods {
		remaining.Insert(pod.Name)
	}
	for _, pod := range earlier.Pods {
		if !remaining.Has(pod.Name) {
			changes.WriteString(pod.Name + " is gone\n")
		}
	}
	_, err := io.WriteString(s.Out, changes.String())
	return err
}
