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

	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

// The bubble also fails the test if Run leaves a goroutine behind.
func TestEachKeyMeetsItsOwnFate(t *testing.T) {
	utilruntime.ErrorHandlers = nil // the default one sleeps by the real clock
	synctest.Test(t, func(t *testing.T) {
		firstSync := map[string]func() (time.Duration, error){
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
		var objects []runtime.Object
		for name := range firstSync {
			objects = append(objects, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		factory := informers.NewSharedInformerFactory(fake.NewClientset(objects...), 0)
		registry := prometheus.NewRegistry()

		var mu sync.Mutex
		syncs, start := map[string][]time.Duration{}, time.Now()
		config := Config{
			Name: "test", Registerer: registry, Sources: []Source{WatchSelf(factory.Core().V1().Pods().TypedInformer())},
			Sync: func(_ context.Context, key cache.ObjectName) (time.Duration, error) {
				mu.Lock()
				defer mu.Unlock()
				if syncs[key.Name] = append(syncs[key.Name], time.Since(start)); len(syncs[key.Name]) == 1 {
					return firstSync[key.Name]()
				}
				return 0, nil
			},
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

		const want = "map[behind:[0s] conflict:[0s 50ms] fails:[0s 50ms] fine:[0s] panics:[0s 50ms] sleeps:[0s 1m0s] terminating:[0s 30s]]"
		if got := fmt.Sprint(syncs); got != want {
			t.Errorf("synced at\n%s, want\n%s", got, want)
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
