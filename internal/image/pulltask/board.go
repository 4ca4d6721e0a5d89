package pulltask

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Board passes requests from the jobs to the one writer of NodeImage specs. A job keeps
// its request up until its own cache shows it, and counts it against its parallelism
// meanwhile. The board is not stored: a new controller's caches hold all that was written.
// The zero value is ready to use.
//
// Hosts know this type as nodeimage.Requests, so its methods are released API.
type Board struct {
	mu     sync.Mutex
	byJob  map[types.UID]map[string]Request
	byNode map[string]map[types.UID]bool
	posted func(node string)
}

// Notify has posted called for every node with a request, now and from now on.
func (b *Board) Notify(posted func(node string)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.posted = posted
	for node := range b.byNode {
		posted(node)
	}
}

// OfJob returns a job's requests by node.
func (b *Board) OfJob(job types.UID) map[string]Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.byJob[job])
}

// Post replaces a job's requests. The board keeps the map.
func (b *Board) Post(job types.UID, requests map[string]Request) {
	b.mu.Lock()
	defer b.mu.Unlock()

	earlier := b.byJob[job]
	b.remove(job)
	b.add(job, requests)
	if b.posted == nil {
		return
	}
	for node, request := range requests {
		if old, known := earlier[node]; !known || old.Renewals != request.Renewals {
			b.posted(node)
		}
	}
}

func (b *Board) remove(job types.UID) {
	for node := range b.byJob[job] {
		delete(b.byNode[node], job)
		if len(b.byNode[node]) == 0 {
			delete(b.byNode, node)
		}
	}
	delete(b.byJob, job)
}

func (b *Board) add(job types.UID, requests map[string]Request) {
	if len(requests) == 0 {
		return
	}
	if b.byJob == nil {
		b.byJob = map[types.UID]map[string]Request{}
		b.byNode = map[string]map[types.UID]bool{}
	}
	b.byJob[job] = requests
	for node := range requests {
		if b.byNode[node] == nil {
			b.byNode[node] = map[types.UID]bool{}
		}
		b.byNode[node][job] = true
	}
}

// ForNode returns the requests to a node, in a fixed order.
func (b *Board) ForNode(node string) (requests []Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for job := range b.byNode[node] {
		requests = append(requests, b.byJob[job][node])
	}
	slices.SortFunc(requests, func(a, b Request) int { return cmp.Compare(a.Job.UID, b.Job.UID) })
	return requests
}

// All returns every job's requests by node, in no order.
func (b *Board) All() map[string][]Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests := make(map[string][]Request, len(b.byNode))
	for _, ofJob := range b.byJob {
		for node, request := range ofJob {
			requests[node] = append(requests[node], request)
		}
	}
	return requests
}

// Waiting counts the requests to each node.
func (b *Board) Waiting() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := make(map[string]int, len(b.byNode))
	for node, jobs := range b.byNode {
		counts[node] = len(jobs)
	}
	return counts
}

// Refuse tells the jobs why their requests to a node cannot be stored.
func (b *Board) Refuse(node, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for job := range b.byNode[node] {
		request := b.byJob[job][node]
		request.Refusal = cause
		b.byJob[job][node] = request
	}
}
