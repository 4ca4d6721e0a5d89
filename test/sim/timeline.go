package sim

import (
	"container/heap"
	"time"
)

// timeline is the fake clock, and all that is yet to happen.
type timeline struct {
	now       time.Time
	agenda    agenda
	scheduled int
	halted    bool
}

func (t *timeline) Now() time.Time                     { return t.now }
func (t *timeline) Since(then time.Time) time.Duration { return t.now.Sub(then) }

func (t *timeline) after(delay time.Duration, do func()) {
	t.scheduled++
	heap.Push(&t.agenda, &appointment{t.now.Add(delay), t.scheduled, do})
}

// pass lets time go by. An appointment may call it too, and so be overtaken by others.
func (t *timeline) pass(duration time.Duration) {
	end := t.now.Add(duration)
	for !t.halted && len(t.agenda) > 0 && !t.agenda[0].at.After(end) {
		next := heap.Pop(&t.agenda).(*appointment)
		t.advanceTo(next.at)
		next.do()
	}
	t.advanceTo(end)
}

func (t *timeline) advanceTo(at time.Time) {
	if at.After(t.now) {
		t.now = at
	}
}

type appointment struct {
	at    time.Time
	order int
	do    func()
}

// agenda is a heap.Interface.
type agenda []*appointment

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(*appointment)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at.Before(a[j].at) || (a[i].at.Equal(a[j].at) && a[i].order < a[j].order)
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
