package imagepulljob

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"
)

// waiter is a job that would ask more nodes if its registry's limit allowed.
type waiter struct {
	job     cache.ObjectName
	rollout bool
	// wants is how many nodes it would ask, and since is when it last asked one, or began to wait.
	wants int
	since time.Time
}

// registryLine is one job's view of those that wait for its registry. The zero value is a registry with no limit.
type registryLine struct {
	limit int
	// others are the other jobs that wait. The job itself has done so since waitingSince, unless that is zero.
	others       []waiter
	waitingSince time.Time
	// servedAt is when each namespace last got a slot.
	servedAt map[string]time.Time
	// left count like the requests on the board.
	left []leftRequest
}

// grant is what a registry allows a job now.
type grant struct {
	slots int
	// unserved is what remains of the job's wish. Wake are other jobs that a free slot is kept for.
	unserved waiter
	wake     []cache.ObjectName
	// remark says what holds the job back, or is empty.
	remark string
}

// askRegistry returns how many of the wanted nodes the job may ask.
func (p *planner) askRegistry(wanted int) grant {
	if wanted == 0 && len(p.line.others) == 0 {
		return grant{}
	}
	traffic := p.measureTraffic()
	var result grant
	if wanted > 0 && p.alarm.WaitUntil(traffic.throttledUntil, p.now) {
		wanted = 0
		result.remark = "backing off, since " + p.registry + " has answered 429 Too Many Requests"
		p.alarm.At(p.now.Add(recheckEvery)) // the pull that was turned away may be another job's, and succeed
	}
	if p.line.limit == 0 {
		result.slots = wanted
		return result
	}

	own := waiter{
		job:     cache.MetaObjectToName(p.job),
		rollout: isRollout(p.job),
		wants:   wanted,
		since:   cmp.Or(p.line.waitingSince, p.now),
	}
	shares := shareSlots(p.line, traffic, own)
	result.slots = shares[own.job]
	delete(shares, own.job)
	result.wake = slices.SortedFunc(maps.Keys(shares), compareNames)
	if own.wants > result.slots {
		result.unserved = own
		result.unserved.wants -= result.slots
		result.remark = fmt.Sprintf("waiting for its turn at %s, whose limit is %d", p.registry, p.line.limit)
		p.alarm.At(p.now.Add(recheckEvery))
	}
	return result
}

// shareSlots gives each free slot to a rollout if one waits. Among those, or else among the others, it goes to the
// namespace with the fewest pulls, then to the one that has gone longest without a slot, and there to such a job.
//
// With a limit of 4, three pulls of namespace A under way, and jobs of A and B that want ten nodes each: B gets the
// free slot, and the next one too. From then on they have two each.
func shareSlots(line registryLine, traffic traffic, own waiter) map[cache.ObjectName]int {
	shares, pulls := map[cache.ObjectName]int{}, maps.Clone(traffic.pulls)
	goesFirst := func(a, b waiter) int {
		return cmp.Or(
			cmp.Compare(rankOf(a), rankOf(b)),
			cmp.Compare(pulls[a.job.Namespace], pulls[b.job.Namespace]),
			line.servedAt[a.job.Namespace].Compare(line.servedAt[b.job.Namespace]),
			cmp.Compare(shares[a.job], shares[b.job]),
			a.since.Compare(b.since),
			compareNames(a.job, b.job),
		)
	}
	waiters := append(slices.Clone(line.others), own)
	for range line.limit - traffic.total {
		waiters = slices.DeleteFunc(waiters, func(w waiter) bool { return shares[w.job] >= w.wants })
		if len(waiters) == 0 {
			break
		}
		next := slices.MinFunc(waiters, goesFirst)
		shares[next.job]++
		pulls[next.job.Namespace]++
	}
	return shares
}

func rankOf(w waiter) int {
	if w.rollout {
		return 0
	}
	return 1
}

func compareNames(a, b cache.ObjectName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
