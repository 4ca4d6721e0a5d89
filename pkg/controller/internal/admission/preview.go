package admission

import (
	"context"
	"regexp"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// lacksObject matches the refusals that may pass once the objects that come with the workload are applied too.
// Admission gives them the same status as a policy's refusal, so only the text tells them apart.
var lacksObject = regexp.MustCompile(`(?i)(serviceaccount|runtimeclass|namespaces) "[^"]*" not found|no PriorityClass`)

// Preview makes all the dry runs of a rollout that has yet to begin. If they settle nothing, it says why instead.
func Preview(
	ctx context.Context, client corev1client.CoreV1Interface,
	workload Workload, update *revision.Revision, makePlan func(rollout.Answerer) Plan,
) (answers rollout.Answerer, unchecked string) {
	var memory Memory
	memory.Follow(update, "")
	check := memory.NewCheck(client, clock.RealClock{}, workload, update)
	check.AskAll(ctx, func() Plan { return makePlan(check) })

	refusal := check.Refusal()
	if lacksObject.MatchString(refusal) {
		return nil, refusal
	}
	if refusal == "" && memory.Unanswered() != "" {
		return nil, memory.Unanswered()
	}
	return check, ""
}
