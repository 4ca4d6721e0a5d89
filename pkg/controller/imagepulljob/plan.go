package imagepulljob

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// recheckEvery covers what sends the job no event: a refused request, and room in a full NodeImage.
const recheckEvery = 5 * time.Second

// plan is what one sync of a job should do.
type plan struct {
	// requests are all that the job should have on the board, by node.
	requests map[string]pulltask.Request
	status   v1alpha1.ImagePullJobStatus
	// silent are the nodes whose slots the new requests may have taken, for lack of an answer.
	silent []*v1alpha1.NodeImage
	grant  grant
	wakeAt time.Time
}

// makePlan decides a sync of an unfinished job. It does no I/O and leaves the snapshot alone.
func makePlan(s snapshot, now time.Time) plan {
	if s.invalid != "" {
		return plan{status: invalidStatus(s.job, s.invalid, now)}
	}
	if s.options.Unusable {
		return plan{status: unusableStatus(s.job, s.options.Problem(), now)}
	}
	p := newPlanner(s, now)

	selection := selectTargets(&s)
	selected := p.letOneNodeGoFirst(p.progressOnAll(selection.selected))
	// A pull on a node that is no longer selected runs on, and so counts against the parallelism.
	deselected := p.progressOnAll(p.withOpenPull(selection.others))

	freeSlots := p.parallelism() - countIn(active, selected) - countIn(active, deselected)
	chosen := p.chooseNodes(selected, freeSlots)
	grant := p.askRegistry(len(chosen))
	chosen = chosen[:grant.slots]

	status := p.status(withActive(selected, chosen), selection.unknownNames, grant.remark)
	if status.CompletionTime != nil {
		return plan{status: status, grant: grant}
	}

	result := plan{status: status, grant: grant, requests: p.nextRequests(chosen, selected, deselected)}
	if len(chosen) > 0 {
		result.silent = silentNodeImages(selected, deselected)
	}
	if len(result.requests) > 0 {
		p.alarm.At(now.Add(recheckEvery))
	}
	result.wakeAt = p.alarm.Earliest()
	return result
}

// planner holds what the steps of makePlan share. Only the alarm changes.
type planner struct {
	snapshot
	now       time.Time
	startedAt time.Time
	image     imageref.Key
	demand    pulltask.Demand
	// neverEnds says that the job's completion policy is Never.
	neverEnds bool
	alarm     timing.Alarm
}

func newPlanner(s snapshot, now time.Time) *planner {
	image, _ := imageref.Parse(s.job.Spec.Image) // validate has parsed it
	p := &planner{
		snapshot:  s,
		now:       now,
		startedAt: now,
		image:     image,
		neverEnds: s.job.Spec.CompletionPolicy.Type == v1alpha1.Never,
	}
	if startTime := s.job.Status.StartTime; startTime != nil {
		p.startedAt = startTime.Time
	}
	anyRequest := p.newRequest("", 0)
	p.demand = anyRequest.Demand()
	return p
}

func (p *planner) parallelism() int {
	parallelism := ptr.Deref(p.job.Spec.Parallelism, intstr.FromInt32(1))
	return parallelism.IntValue()
}

// withOpenPull returns the targets that the job has asked, and that have not finished.
func (p *planner) withOpenPull(targets []*target) []*target {
	var open []*target
	for _, t := range targets {
		_, posted := p.requests[t.name]
		state := pulltask.Find(t.nodeImage, p.image, p.job.UID).State
		if posted || state == pulltask.Unacknowledged || state == pulltask.Running {
			open = append(open, t)
		}
	}
	return open
}

func countIn(state nodeState, nodes []nodeProgress) int {
	count := 0
	for i := range nodes {
		if nodes[i].state == state {
			count++
		}
	}
	return count
}

// chooseNodes returns the indexes of the nodes to ask. Those that wait under their startup taint come first. Then it
// joins other jobs' requests, to share their writes. Retries and refreshes come last, or a few nodes that keep failing
// could keep all others from their first attempt.
func (p *planner) chooseNodes(nodes []nodeProgress, freeSlots int) []int {
	if freeSlots <= 0 {
		return nil
	}
	requestsTo := func(i int) int { return p.requestCounts[nodes[i].target.name] }
	var starting, joined, alone, repeated []int
	for i := range nodes {
		if !nodes[i].wantsSlot {
			continue
		}
		switch {
		case nodes[i].finished():
			repeated = append(repeated, i)
		case pulltask.IsStarting(nodes[i].target.node):
			starting = append(starting, i)
		case requestsTo(i) > 0:
			joined = append(joined, i)
		case len(alone) < freeSlots:
			alone = append(alone, i)
		}
	}
	slices.SortStableFunc(joined, func(a, b int) int { return cmp.Compare(requestsTo(b), requestsTo(a)) })
	// With a short interval, the first nodes would otherwise be due again before the last had their turn.
	slices.SortStableFunc(repeated, func(a, b int) int { return cmp.Compare(nodes[a].renewals, nodes[b].renewals) })
	candidates := slices.Concat(starting, joined, alone, repeated)
	return candidates[:min(len(candidates), freeSlots)]
}

// withActive returns the nodes as they stand once the chosen ones have been asked.
func withActive(nodes []nodeProgress, chosen []int) []nodeProgress {
	if len(chosen) == 0 {
		return nodes
	}
	next := slices.Clone(nodes)
	for _, i := range chosen {
		next[i] = nodeProgress{target: nodes[i].target, state: active}
	}
	return next
}

// nextRequests returns the requests that no NodeImage shows yet, and a new one for each chosen node.
func (p *planner) nextRequests(chosen []int, selected, deselected []nodeProgress) map[string]pulltask.Request {
	requests := map[string]pulltask.Request{}
	for _, nodes := range [][]nodeProgress{selected, deselected} {
		for i := range nodes {
			if nodes[i].keepsRequest {
				name := nodes[i].target.name
				requests[name] = p.requests[name]
			}
		}
	}
	for _, i := range chosen {
		name := selected[i].target.name
		requests[name] = p.newRequest(name, selected[i].renewals)
	}
	return requests
}

func silentNodeImages(groups ...[]nodeProgress) []*v1alpha1.NodeImage {
	var silent []*v1alpha1.NodeImage
	for _, nodes := range groups {
		for i := range nodes {
			if nodes[i].silent {
				silent = append(silent, nodes[i].target.nodeImage)
			}
		}
	}
	return silent
}
