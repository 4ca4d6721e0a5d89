package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

// countRequests counts the controller's requests in this namespace, by verb and resource.
func (s *scene) countRequests() map[string]int {
	s.Helper()
	counts := map[string]int{}
	for _, r := range get(s.Requests(s.namespace))(s) {
		if r.User != cluster.Controller {
			continue
		}
		if r.DryRun {
			r.Verb = "dry-run"
		}
		counts[r.Verb+" "+r.Resource]++
	}
	return counts
}

// expectCost checks the requests since an earlier count. Refused ones count too.
func (s *scene) expectCost(since map[string]int, podWrites, others int) map[string]int {
	s.Helper()
	now := s.countRequests()
	spent := map[string]int{}
	for request, count := range now {
		count -= since[request]
		if count == 0 {
			continue
		}
		spent[request] = count
		switch verb, resource, _ := strings.Cut(request, " "); {
		case verb == "get" || verb == "list":
			s.Errorf("%d × %s", count, request)
		case strings.HasPrefix(resource, "pods") && verb != "dry-run":
			podWrites -= count
		default:
			others -= count
		}
	}
	s.Logf("requests: %v", spent)
	if podWrites < 0 || others < 0 {
		s.Errorf("%d pod writes and %d others too many", max(-podWrites, 0), max(-others, 0))
	}
	return now
}

// Not parallel: on a busy machine the rollout takes longer, and status writes go by time.
func TestWritesPerPod(t *testing.T) {
	for name, c := range map[string]struct {
		real  bool
		pods  int32
		grace int32
		// Where a daemon runs, one more write opens the gate early, and may have to be repeated beside the kubelet's.
		writesToUpdate int
	}{
		"simulated":            {pods: 100, writesToUpdate: 3},
		"simulated with grace": {pods: 20, grace: 1, writesToUpdate: 3},
		"real":                 {real: true, pods: 8, writesToUpdate: 5},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, shared, c.real)
			web := s.runningSet(c.pods, budgets("25%", "0"), grace(c.grace))
			writesToCreate := 1
			if s.PolicyVersion == "" {
				writesToCreate = 3 // the gates are opened beside the kubelet's writes, and so at times twice
			}
			created := s.expectCost(nil, writesToCreate*int(c.pods), 20)
			web.edit(image("web:v2"))
			web.awaitDone()
			s.expectCost(created, c.writesToUpdate*int(c.pods), 25)
		})
	}
}

func TestWritesPerNode(t *testing.T) {
	const nodes = 6
	f := simulated(t).newFleet(nodes)
	specWrites := func() (count int) {
		for _, r := range get(f.Requests(""))(f.scene) {
			writesSpec := r.User == cluster.Controller && r.Verb == "patch" && r.Resource == "nodeimages"
			if writesSpec && slices.Contains(f.nodes, r.Name) {
				count++
			}
		}
		return count
	}
	f.newJob("job", "web:v1", parallelism("3")).awaitEnd(v1alpha1.JobComplete)
	f.eventually(func() error { return expect(specWrites() == nodes, "%d writes to %d nodes", specWrites(), nodes) })
}

func TestNoWritesAtRest(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(3)
	s.awaitEvent("SuccessfulCreate")
	before := s.countRequests()
	// Each of these makes the controller plan again. The last one's status write proves that it has.
	for _, pod := range s.pods() {
		s.markPod(pod.Name, "annotations", map[string]*string{"touched": new("yes")})
	}
	web.resync()
	before["patch clonesets/status"]++
	s.eventually(func() error {
		after := s.countRequests()
		return expect(maps.Equal(before, after), "the requests are %v, want %v", after, before)
	})
}
