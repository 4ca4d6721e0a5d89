package rollout_test

import (
	"testing"

	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

func TestFailureDoesNotHideAnObstructedPod(t *testing.T) {
	w := newWorld(1, available, down)
	pods := w.workload.Classify(w.objects)
	pods[1].Progress.Obstacle = "the resize is refused"
	stall := rollout.FindStall(w.goal, pods, now)
	addition := "; also waiting for " + stall.Message

	for name, c := range map[string]struct{ failure, added string }{
		"about no pod":                      {failure: "creating a pod: exceeded quota", added: addition},
		"about a pod whose name ends later": {failure: "updating pod db-10: denied", added: addition},
		"about a pod with a longer prefix":  {failure: "updating pod old-db-1: denied", added: addition},
		"about the pod":                     {failure: "updating pod db-1: denied"},
		"that quotes the pod":               {failure: `pods "db-1" is forbidden`},
	} {
		t.Run(name, func(t *testing.T) { expectEqual(t, stall.AddTo(c.failure), c.failure+c.added) })
	}
}
