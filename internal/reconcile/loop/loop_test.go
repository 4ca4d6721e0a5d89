package loop

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

// firstSyncs are the outcomes of each key's first sync. Every later sync succeeds.
var firstSyncs = map[string]func() (time.Duration, error){
	"fine":     func() (time.Duration, error) { return 0, nil },
	"panics":   func() (time.Duration, error) { panic("boom") },
	"fails":    func() (time.Duration, error) { return 0, errors.New("no") },
	"conflict": func() (time.Duration, error) { return 0, apierrors.NewConflict(corev1.Resource("pods"), "", nil) },
	"behind":   func() (time.Duration, error) { return 0, ownwrites.ErrCacheBehind },
	"sleeps":   func() (time.Duration, error) { return time.Minute, nil },
	"terminating": func() (time.Duration, error) {
		err := apierrors.NewForbidden(corev1.Resource("pods"), "", nil)
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
		return 0, fmt.Errorf("creating: %w", err)
	},
}

// syncLog notes how long after its start each key is synced.
type syncLog struct {
	start time.Time

	mu    sync.Mutex
	times map[string][]time.Duration
}

func (l *syncLog) sync(_ context.Context, key cache.ObjectName) (time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times[key.Name] = append(l.times[key.Name], time.Since(l.start))
	if len(l.times[key.Name]) == 1 {
		return firstSyncs[key.Name]()
	}
	return 0, nil
}

// The bubble also fails the test if Run leaves a goroutine behind.
func TestEachKeyIsRetriedAsItsOutcomeAsks(t *testing.T) {
	utilruntime.ErrorHandlers = nil // the default one sleeps by the real clock
	synctest.Test(t, func(t *testing.T) {
		var objects []runtime.Object
		for name := range firstSyncs {
			objects = append(objects, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		factory := informers.NewSharedInformerFactory(fake.NewClientset(objects...), 0)
		registry := prometheus.NewRegistry()

		syncs := &syncLog{start: time.Now(), times: map[string][]time.Duration{}}
		config := Config{
			Name:       "test",
			Registerer: registry,
			Sources:    []Source{WatchSelf(factory.Core().V1().Pods().TypedInformer())},
			Sync:       syncs.sync,
		}
		if _, err := New(config); err != nil {
			t.Fatal(err)
		}
		l, err := New(config) // a second instance shares the first one's collectors
		if err != nil {
			t.Fatal(err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		factory.StartWithContext(ctx)
		defer factory.Shutdown()
		if err := l.Run(ctx); err != nil {
			t.Fatal(err)
		}

		want := map[string][]time.Duration{
			"fine":        {0},
			"behind":      {0},
			"conflict":    {0, 50 * time.Millisecond},
			"fails":       {0, 50 * time.Millisecond},
			"panics":      {0, 50 * time.Millisecond},
			"sleeps":      {0, time.Minute},
			"terminating": {0, 30 * time.Second},
		}
		if diff := cmp.Diff(want, syncs.times); diff != "" {
			t.Errorf("the times of the syncs (-want +got):\n%s", diff)
		}
		if err := testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP berth_reconcile_total Syncs, by result.
# TYPE berth_reconcile_total counter
berth_reconcile_total{controller="test",result="cache_behind"} 1
berth_reconcile_total{controller="test",result="conflict"} 1
berth_reconcile_total{controller="test",result="error"} 2
berth_reconcile_total{controller="test",result="namespace_terminating"} 1
berth_reconcile_total{controller="test",result="success"} 7
`), "berth_reconcile_total"); err != nil {
			t.Error(err)
		}
	})
}
