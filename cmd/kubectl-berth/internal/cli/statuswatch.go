package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// refreshEvery paces the display, which watches feed. A refresh runs the planner over all pods, so one for each event
// would fall behind a large rollout. And time alone changes the outcome, as when patience runs out.
const refreshEvery = 500 * time.Millisecond

// rolloutWatch is one run of status --watch.
type rolloutWatch struct {
	session  *session
	observed *observation
	// uid tells the watched set from a successor of its name.
	uid types.UID
	// shown is the report that was printed last.
	shown *statusReport
	// progressingAt is when the Progressing condition was last seen to be other than False.
	progressingAt time.Time
}

// watchStatus shows the rollout until it is complete or has failed.
func (s *session) watchStatus(ctx context.Context, set *v1alpha1.CloneSet, timeout time.Duration) error {
	observed, err := s.newObserver(ctx, listAndWatch).observe(ctx, set)
	if err != nil {
		return err
	}
	w := &rolloutWatch{
		session:       s,
		observed:      observed,
		uid:           set.UID,
		progressingAt: time.Now(),
	}
	return withTimeout(ctx, timeout, "the rollout of "+set.Name, func(ctx context.Context) error {
		return w.run(ctx, set)
	})
}

func (w *rolloutWatch) run(ctx context.Context, first *v1alpha1.CloneSet) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var latest atomic.Pointer[v1alpha1.CloneSet]
	latest.Store(first)
	go func() {
		client := w.session.berth.AppsV1alpha1().CloneSets(first.Namespace)
		err := follow(ctx, client, first.Name, func(set *v1alpha1.CloneSet) (done bool) {
			latest.Store(set)
			return false
		})
		stop(err)
	}()

	err := wait.PollUntilContextCancel(ctx, refreshEvery, true, func(context.Context) (bool, error) {
		return w.refresh(latest.Load())
	})
	if wait.Interrupted(err) {
		return context.Cause(ctx)
	}
	return err
}

// refresh shows the rollout as it stands, and says whether it is complete or why it has failed.
func (w *rolloutWatch) refresh(set *v1alpha1.CloneSet) (complete bool, err error) {
	if set.UID != w.uid {
		return false, fmt.Errorf("%s was deleted and created again", set.Name)
	}
	report := newStatusReport(w.observed.snapshot(set))
	if err := w.showIfChanged(report); err != nil {
		return false, errors.New("cannot write the output")
	}

	progressing := report.progressing
	if progressing.Status != corev1.ConditionFalse {
		w.progressingAt = time.Now()
	} else if time.Since(w.progressingAt) >= patienceWith(set, progressing.Reason) {
		return false, fmt.Errorf("the rollout failed: %s: %s", progressing.Reason, progressing.Message)
	}
	return report.complete()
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

// patienceWith is how long to bear with a False Progressing condition. A controller that sets Stalled has been
// patient already. An earlier one reports a pod that has waited a second for its node, or one refused write.
func patienceWith(set *v1alpha1.CloneSet, reason string) time.Duration {
	mayPass := reason == v1alpha1.ReasonPodStalled || strings.HasPrefix(reason, "Failed")
	if mayPass && set.Status.Condition(v1alpha1.CloneSetConditionStalled) == nil {
		return preview.Patience(&set.Spec)
	}
	return 0
}
