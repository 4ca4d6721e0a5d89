package daemon

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// namespacesAtWork starts a pull that never ends for each namespace, in order, and returns whose are running later.
func namespacesAtWork(t *testing.T, limit int, namespaces []string) (atWork []string) {
	w := &workers{limit: limit}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, namespace := range namespaces {
		go func() {
			for ctx.Err() == nil {
				worker, err := w.take(ctx, namespace)
				if err != nil {
					return
				}
				<-worker.ctx.Done()
				worker.free()
			}
		}()
		synctest.Wait()
	}
	time.Sleep(time.Minute)
	synctest.Wait()

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, running := range w.running {
		atWork = append(atWork, running.namespace)
	}
	slices.Sort(atWork)
	return atWork
}

func TestWorkersAreSharedBetweenNamespaces(t *testing.T) {
	cases := map[string]struct {
		limit       int
		pulls, want []string
	}{
		"one namespace may have them all": {
			limit: 2,
			pulls: []string{"a", "a", "a"},
			want:  []string{"a", "a"},
		},
		"a newcomer gets one, and no more": {
			limit: 4,
			pulls: []string{"a", "a", "a", "a", "a", "b", "b"},
			want:  []string{"a", "a", "a", "b"},
		},
		"each newcomer gets one": {
			limit: 3,
			pulls: []string{"a", "a", "a", "b", "c"},
			want:  []string{"a", "b", "c"},
		},
		"the one that has most gives way": {
			limit: 5,
			pulls: []string{"a", "a", "a", "b", "b", "c"},
			want:  []string{"a", "a", "b", "b", "c"},
		},
		"no namespace loses its only worker": {
			limit: 2,
			pulls: []string{"a", "b", "c"},
			want:  []string{"a", "b"},
		},
		"nothing gives way while one is spare": {
			limit: 3,
			pulls: []string{"a", "a", "b"},
			want:  []string{"a", "a", "b"},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := namespacesAtWork(t, c.limit, c.pulls); !slices.Equal(got, c.want) {
					t.Errorf("%v are at work, want %v", got, c.want)
				}
			})
		})
	}
}
