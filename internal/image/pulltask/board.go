package pulltask

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Request is a job asking a node to pull.
type Request struct {
	Job   corev1.ObjectReference
	Image imageref.Key
	// Renewals is 0 at first, and one more each time that the job wants the pull repeated.
	Renewals int32

	ImagePullPolicy corev1.PullPolicy
	Policy          v1alpha1.ImageTagPullPolicy
	Secrets         []v1alpha1.ReferenceObject
	SandboxConfig   *v1alpha1.SandboxConfig

	// Refusal is why the API server would not store the request.
	Refusal string
}

// MetBy reports whether the NodeImage already holds the request.
func (r *Request) MetBy(task Task) bool {
	return task.State != Absent && task.Claim.Renewals >= r.Renewals
}

// Board passes requests from the jobs to the one writer of NodeImage specs. A job keeps
// its request up until its own cache shows it, and counts it against its parallelism
// meanwhile. The board is not stored: a new controller's caches hold all that was written.
// The zero value is ready to use.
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
	if b.byJob == nil {
		b.byJob, b.byNode = map[types.UID]map[string]Request{}, map[string]map[types.UID]bool{}
	}
	earlier := b.byJob[job]
	for node := range earlier {
		if delete(b.byNode[node], job); len(b.byNode[node]) == 0 {
			delete(b.byNode, node)
		}
	}
	if b.byJob[job] = requests; len(requests) == 0 {
		delete(b.byJob, job)
	}
	for node, request := range requests {
		if b.byNode[node] == nil {
			b.byNode[node] = map[types.UID]bool{}
		}
		b.byNode[node][job] = true
		if old, known := earlier[node]; b.posted != nil && (!known || old.Renewals != request.Renewals) {
			b.posted(node)
		}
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
