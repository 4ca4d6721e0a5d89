package metrics

import (
	"context"
	"slices"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// InformerFactory is any generated factory of shared informers.
type InformerFactory interface {
	WaitForCacheSyncWithContext(ctx context.Context) cache.SyncResult
}

// ReportCacheSync says which of the started informers have listed their kinds. A standby has started none.
func ReportCacheSync[F InformerFactory](r *Registration, factories ...F) {
	read := func(report func(float64, ...string)) {
		for kind, synced := range syncedKinds(factories) {
			value := 0.0
			if synced {
				value = 1
			}
			report(value, kind)
		}
	}
	r.GaugeAtScrape("cache_synced", "1 once the cache of a kind has been filled.", []string{"kind"}, read)
}

// syncedKinds counts a kind that several factories hold, such as Pod, as synced once it is in all of them.
func syncedKinds[F InformerFactory](factories []F) map[string]bool {
	// With a context that has ended, a factory answers at once.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	kinds := map[string]bool{}
	for _, factory := range factories {
		for objectType, synced := range factory.WaitForCacheSyncWithContext(ended).Synced {
			kind := objectType.Elem().Name()
			syncedElsewhere, heldElsewhere := kinds[kind]
			kinds[kind] = synced && (syncedElsewhere || !heldElsewhere)
		}
	}
	return kinds
}

// CountCacheErrors counts the failed lists and watches of all informers in the process. An informer that
// has synced once says so for ever, so only these show that it has fallen behind.
// It adds to client-go's global error handlers, and so is not for code that is embedded.
func CountCacheErrors(r *Registration) {
	failures := r.Counter("cache_errors_total", "Lists and watches of caches that failed.").WithLabelValues()
	count := func(_ context.Context, _ error, _ string, keysAndValues ...any) {
		if slices.Contains(keysAndValues, any("reflector")) {
			failures.Inc()
		}
	}
	utilruntime.ErrorHandlers = append(utilruntime.ErrorHandlers, count)
}
