package daemon

import (
	"context"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestPullsWhatTheNodeImageAsksFor(t *testing.T) {
	n := newNode(t)
	n.ask(tag("v1"))
	n.start()

	n.wantSuccess(tag("v1"))
	answer := n.answer(tag("v1"))
	if answer.ImageID != appName+"@"+pulledID || answer.Progress != 100 || answer.StartTime == nil {
		t.Errorf("the answer is %+v", answer)
	}
	n.wantPulls(1)
	if request := n.runtime.pullRequests()[0]; request.GetImage().GetImage() != appName+":v1" || request.Auth != nil {
		t.Errorf("want an anonymous pull of v1, got %v", request)
	}
	n.waitForEvent("PullImageSucceed")
}

func TestImageOnTheNodeIsPulledAgainOnlyIfThePolicySaysAlways(t *testing.T) {
	for name, c := range map[string]struct {
		entry     entry
		wantPulls int
	}{
		"Always":       {entry: tag("v1"), wantPulls: 1},
		"IfNotPresent": {entry: tag("v1").ifNotPresent(), wantPulls: 0},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.runtime.images[appName+":v1"] = "sha256:earlier"
			n.ask(c.entry)
			n.start()

			n.wantSuccess(c.entry)
			n.wantPulls(c.wantPulls)
		})
	}
}

func TestStoredResultStandsUntilTheEntryGetsANewVersion(t *testing.T) {
	n := newNode(t)
	n.ask(tag("v1"), tag("v2"))
	failed := v1alpha1.ImageTagStatus{Tag: "v1", PullResult: v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseFailed}}
	stored := map[string]v1alpha1.ImageStatus{appName: {Tags: []v1alpha1.ImageTagStatus{failed}}}
	n.set("/status", v1alpha1.NodeImageStatus{ImageStatuses: stored})
	n.start()

	n.wantSuccess(tag("v2"))
	if phase := n.answer(tag("v1")).Phase; phase != v1alpha1.ImagePhaseFailed {
		t.Errorf("the stored failure became %s", phase)
	}
	n.wantPulls(1)

	n.ask(tag("v1").version(1), tag("v2"))
	n.wantSuccess(tag("v1").version(1))
	n.wantPulls(2)
}

func TestFailedAttemptIsRetried(t *testing.T) {
	n := newNode(t)
	n.runtime.registry = inTurn(failsWith(codes.Unknown, "connection reset"), servesAll)
	n.ask(tag("v1").retries(1))
	n.start()

	n.wantSuccess(tag("v1"))
	n.wantPulls(2)
}

func TestPullFailsWithTheLastErrorOnceItsRetriesAreSpent(t *testing.T) {
	n := newNode(t)
	n.runtime.registry = inTurn(failsWith(codes.Unknown, "first"), failsWith(codes.Unknown, "second"), servesAll)
	n.ask(tag("v1").retries(1))
	n.start()

	n.wantFailure(tag("v1"), v1alpha1.PullError, "second")
	n.wantPulls(2)
	n.waitForEvent("PullImageFailed")
}

func TestRestartOfTheRuntimeCostsNoAttempt(t *testing.T) {
	n := newNode(t)
	crashes := func(context.Context, *runtimeapi.PullImageRequest) error {
		n.runtime.locked(func() { n.runtime.failedProbes = 2 })
		return status.Error(codes.Unavailable, "shutting down")
	}
	n.runtime.registry = inTurn(crashes, servesAll)
	n.ask(tag("v1").retries(0))
	n.start()

	n.wantSuccess(tag("v1"))
	n.wantPulls(2)
}

func TestAttemptEndsAtItsTimeout(t *testing.T) {
	n := newNode(t)
	n.runtime.registry = neverAnswers
	n.ask(tag("v1").timeoutSeconds(1))
	n.start()

	n.wantFailure(tag("v1"), v1alpha1.PullTimedOut, "pulling image "+appName+":v1 is canceled: it took more than 1s")
}

func TestActiveDeadlineEndsTheRetries(t *testing.T) {
	n := newNode(t)
	n.runtime.registry = failsWith(codes.Unknown, "connection reset")
	n.ask(tag("v1").retries(100).activeDeadlineSeconds(1))
	n.start()

	n.wantFailure(tag("v1"), v1alpha1.PullTimedOut, pulltask.DeadlineMessage)
}

func TestDroppedEntryGivesItsWorkerToTheNext(t *testing.T) {
	n := newNode(t)
	n.config.ConcurrentPulls = 1
	n.runtime.registry = inTurn(neverAnswers, servesAll)
	n.ask(tag("slow"))
	n.start()
	n.waitForPulls(1)

	n.ask(tag("slow"), tag("next"))
	n.eventually("one pulls and the other waits", func() bool {
		status := n.status()
		return status.Pulling == 1 && status.Waiting == 1
	})
	n.wantPulls(1)

	n.ask(tag("next"))
	n.wantSuccess(tag("next"))
}

func TestMalformedNameFailsWithoutAPull(t *testing.T) {
	n := newNode(t)
	n.ask(tag("not a tag").retries(100))
	n.start()

	if result := n.result(tag("not a tag")); result.Reason != v1alpha1.PullError {
		t.Errorf("the result is %+v", result)
	}
	n.wantPulls(0)
}

func TestPanicFailsOnlyItsOwnPull(t *testing.T) {
	n := newNode(t)
	n.config.ConcurrentPulls = 1
	n.kube.PrependReactor("get", "secrets", func(clienttesting.Action) (bool, runtime.Object, error) { panic("boom") })
	panics := tag("v1").retries(100).with(loginOf("ann"))
	n.ask(panics)
	n.start()
	n.wantFailure(panics, v1alpha1.PullError, "the daemon failed; see its log")

	n.ask(panics, tag("v2"))
	n.wantSuccess(tag("v2"))
}

func TestLoginsAreTriedInOrderUntilOneWorks(t *testing.T) {
	n := newNode(t, loginOf("ann"), loginOf("bob"), loginOf("cy"))
	n.runtime.registry = inTurn(failsWith(codes.NotFound, "not found"), servesAll)
	n.ask(tag("v1").with(loginOf("ann"), loginOf("bob"), loginOf("cy")))
	n.start()

	n.wantSuccess(tag("v1"))
	var users []string
	for _, request := range n.runtime.pullRequests() {
		users = append(users, request.GetAuth().GetUsername())
	}
	if want := []string{"ann", "bob"}; !slices.Equal(users, want) {
		t.Errorf("pulled as %v, want %v", users, want)
	}
}

func TestStatusNeverQuotesAPassword(t *testing.T) {
	n := newNode(t, loginOf("ann"))
	n.runtime.registry = failsWith(codes.Unauthenticated, "ann-password is wrong")
	n.ask(tag("v1").with(loginOf("ann")))
	n.start()

	n.wantFailure(tag("v1"), v1alpha1.PullDenied, "*** is wrong")
}

func TestSecretOutsideTheDaemonsNamespaceIsNotUsed(t *testing.T) {
	foreign := loginOf("ann")
	foreign.Namespace = "team"
	n := newNode(t, foreign)
	n.runtime.registry = failsWith(codes.Unauthenticated, "log in")
	n.ask(tag("v1").with(foreign))
	n.start()

	n.wantFailure(tag("v1"), v1alpha1.PullDenied,
		"log in; secret team/ann is outside the daemon's namespace "+v1alpha1.DefaultDaemonNamespace)
	if auth := n.runtime.pullRequests()[0].GetAuth(); auth != nil {
		t.Errorf("pulled as %s", auth.GetUsername())
	}
}

func TestNotFoundIsCheckedAgainstAnImageThatTheNodeHas(t *testing.T) {
	knownImage := appName + "@sha256:" + strings.Repeat("0", 64)
	notFound := failsWith(codes.NotFound, "not found")
	for name, c := range map[string]struct {
		entry     entry
		onNode    []string
		registry  registry
		want      v1alpha1.PullResult
		wantPulls int
	}{
		"the registry shows that image, so the answer is final": {
			entry:     tag("v1").retries(1),
			onNode:    []string{knownImage},
			registry:  inTurn(notFound, servesAll),
			want:      v1alpha1.PullResult{Reason: v1alpha1.PullNotFound, Message: "not found"},
			wantPulls: 2,
		},
		"the registry hides that image too, so access is denied": {
			entry:    tag("v1"),
			onNode:   []string{knownImage},
			registry: notFound,
			want: v1alpha1.PullResult{
				Reason:  v1alpha1.PullDenied,
				Message: "not found; these credentials cannot resolve " + knownImage + " either, which the node has",
			},
			wantPulls: 2,
		},
		"the node has none, so the answer is final and unconfirmed": {
			entry:    tag("v1").retries(1),
			registry: notFound,
			want: v1alpha1.PullResult{
				Reason:      v1alpha1.PullNotFound,
				Unconfirmed: true,
				Message:     "not found; or it is private, and hidden from these credentials",
			},
			wantPulls: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.runtime.digests = c.onNode
			n.runtime.registry = c.registry
			n.ask(c.entry)
			n.start()

			n.wantFailure(c.entry, c.want.Reason, c.want.Message)
			n.wantPulls(c.wantPulls)
			if got := n.answer(c.entry).Unconfirmed; got != c.want.Unconfirmed {
				t.Errorf("unconfirmed is %v", got)
			}
		})
	}
}
