package imagepulljob

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
)

const (
	// anyRegistry is the key of the limit for each registry that has none of its own.
	anyRegistry = "*"
	// A waiter is heard from every recheckEvery. One whose syncs fail must not keep a slot idle for long.
	forgetWaiterAfter = 4 * recheckEvery
	forgetServedAfter = time.Hour
	// forgetLeftAfter is time enough for a lagging cache to show what became of a request.
	forgetLeftAfter = time.Minute
)

// RegistryLimits is the most pulls at once in the whole cluster, by registry, such as docker.io. The key "*" is for
// each of the others.
type RegistryLimits map[string]int

// of returns 0 for a registry with no limit.
func (limits RegistryLimits) of(registry string) int {
	return cmp.Or(limits[registry], limits[anyRegistry])
}

// Validate refuses a key that no image could match, and a limit below 1.
func (limits RegistryLimits) Validate() error {
	for registry, limit := range limits {
		key, err := imageref.Parse(registry + "/library/image")
		if registry != anyRegistry && (err != nil || key.Registry() != registry) {
			return fmt.Errorf(`%q is not a registry such as docker.io or example.com:5000, nor "*"`, registry)
		}
		if limit < 1 {
			return fmt.Errorf("the limit of %s is %d, and must be at least 1", registry, limit)
		}
	}
	return nil
}

// registryLines remembers who waits for the registries that have a limit. To lose it costs only the order: the pulls
// under way are counted afresh.
type registryLines struct {
	limits RegistryLimits

	// mu is held from a job's look at the board to its post, so that no two jobs take one slot.
	mu       sync.Mutex
	waiters  map[cache.ObjectName]knownWaiter
	servedAt map[namespaceAtRegistry]time.Time
	left     []leftRequest
}

// leftRequest was on its way to a node when its job ended. It may have begun a pull in an entry that other jobs keep.
type leftRequest struct {
	pulltask.Request
	node string
	at   time.Time
}

type knownWaiter struct {
	waiter
	registry string
	heardAt  time.Time
}

type namespaceAtRegistry struct{ namespace, registry string }

func newRegistryLines(limits RegistryLimits) *registryLines {
	return &registryLines{
		limits:   limits,
		waiters:  map[cache.ObjectName]knownWaiter{},
		servedAt: map[namespaceAtRegistry]time.Time{},
	}
}

// turn is one sync's hold on the lines. That of a job whose registry has no limit holds nothing.
type turn struct {
	lines    *registryLines
	job      cache.ObjectName
	registry string
	now      time.Time
	line     registryLine
}

// begin returns a turn, which the caller must end.
func (l *registryLines) begin(job cache.ObjectName, registry string, now time.Time) turn {
	limit := l.limits.of(registry)
	if limit == 0 {
		return turn{}
	}
	l.mu.Lock()
	maps.DeleteFunc(l.waiters, func(_ cache.ObjectName, w knownWaiter) bool {
		return now.Sub(w.heardAt) > forgetWaiterAfter
	})
	maps.DeleteFunc(l.servedAt, func(_ namespaceAtRegistry, at time.Time) bool {
		return now.Sub(at) > forgetServedAfter
	})
	l.left = slices.DeleteFunc(l.left, func(r leftRequest) bool { return now.Sub(r.at) > forgetLeftAfter })

	line := registryLine{limit: limit, waitingSince: l.waiters[job].since, servedAt: map[string]time.Time{}}
	line.left = l.left
	for _, w := range l.waiters {
		if w.registry == registry && w.job != job {
			line.others = append(line.others, w.waiter)
		}
	}
	for place, at := range l.servedAt {
		if place.registry == registry {
			line.servedAt[place.namespace] = at
		}
	}
	return turn{lines: l, job: job, registry: registry, now: now, line: line}
}

// record notes what the job has been granted.
func (t turn) record(g grant) {
	if t.lines == nil {
		return
	}
	if g.slots > 0 {
		t.lines.servedAt[namespaceAtRegistry{t.job.Namespace, t.registry}] = t.now
		g.unserved.since = t.now
	}
	delete(t.lines.waiters, t.job)
	if g.unserved.wants > 0 {
		t.lines.waiters[t.job] = knownWaiter{waiter: g.unserved, registry: t.registry, heardAt: t.now}
	}
}

func (t turn) end() {
	if t.lines != nil {
		t.lines.mu.Unlock()
	}
}

// leave takes a job that has ended out of its line.
func (l *registryLines) leave(job cache.ObjectName, unshown []leftRequest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiters, job)
	for _, request := range unshown {
		if l.limits.of(request.Image.Registry()) > 0 {
			l.left = append(l.left, request)
		}
	}
}
