package metrics

import (
	"context"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// podFactory holds only pods, and says whether it has synced.
type podFactory bool

func (synced podFactory) WaitForCacheSyncWithContext(context.Context) cache.SyncResult {
	return cache.SyncResult{Synced: map[reflect.Type]bool{reflect.TypeFor[*corev1.Pod](): bool(synced)}}
}

func reporting(factories ...podFactory) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	ReportCacheSync(&Registration{Registerer: registry}, factories...)
	return registry
}

func wantGauges(t *testing.T, registry *prometheus.Registry, want ...float64) {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got []float64
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			got = append(got, metric.GetGauge().GetValue())
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAKindInTwoFactoriesIsOneSeries(t *testing.T) {
	cases := map[string]struct {
		factories []podFactory
		want      float64
	}{
		"both have synced":      {factories: []podFactory{true, true}, want: 1},
		"the first is filling":  {factories: []podFactory{false, true}, want: 0},
		"the second is filling": {factories: []podFactory{true, false}, want: 0},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { wantGauges(t, reporting(c.factories...), c.want) })
	}
}

func TestReplaceableShowsOnlyTheLatestCaches(t *testing.T) {
	var shown Replaceable
	registry := prometheus.NewRegistry()
	registry.MustRegister(&shown)
	wantGauges(t, registry)
	shown.Replace(reporting(true))
	wantGauges(t, registry, 1)
	shown.Replace(reporting(false))
	wantGauges(t, registry, 0)
}
