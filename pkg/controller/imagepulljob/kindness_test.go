package imagepulljob

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestWhichNodesAreAskedAndWhyNot(t *testing.T) {
	failedAs := func(reason v1alpha1.PullFailureReason) testNode {
		return testNode{asked: true, phase: v1alpha1.ImagePhaseFailed, reason: reason}
	}
	holding := func(digest, arch string) testNode {
		return testNode{asked: true, phase: v1alpha1.ImagePhaseSucceeded, digest: digest, arch: arch}
	}
	seeded := func(nodes ...testNode) jobBuilder {
		return jobOn(nodes...).Parallelism(9).With(v1alpha1.HeadStartAnnotation, "60")
	}
	refreshed := func(nodes ...testNode) jobBuilder {
		return jobOn(nodes...).NeverEnds().With(v1alpha1.RefreshAnnotation, "60")
	}
	typo, throttled := failedAs(v1alpha1.PullNotFound), failedAs(v1alpha1.PullThrottled)
	noRoom := testNode{asked: true, phase: v1alpha1.ImagePhaseSucceeded, missing: true, diskFull: true}
	cases := map[string]struct {
		job   jobBuilder
		after time.Duration
		// asks names the nodes, and says is part of the message.
		asks, says string
	}{
		"one node goes first": {job: seeded(notAsked, notAsked), asks: "0", says: "waiting for 1: 0 pulls first"},
		"one of each platform goes first": {
			job: seeded(notAsked, notAsked, testNode{arch: "arm64"}), asks: "0 2",
		},
		"the others wait during its head start": {job: seeded(pulling, notAsked), after: 59 * time.Second},
		"the others go after its head start":    {job: seeded(pulling, notAsked), after: time.Minute, asks: "1"},
		"a silent daemon gets only a short head start": {
			job: seeded(unacknowledged, notAsked), after: 3 * time.Second, asks: "1",
		},
		"the others go once it has the image": {job: seeded(pulled, notAsked, notAsked), asks: "1 2"},
		"the others go if it is refused": {
			job: seeded(failedAs(v1alpha1.PullDenied), notAsked, notAsked), asks: "1 2",
		},
		"a typo fails the others unasked":     {job: seeded(typo, notAsked, notAsked), says: "3 of 3 nodes failed"},
		"another platform may have the image": {job: seeded(typo, testNode{arch: "arm64"}), asks: "1"},
		"only the first node retries a typo": {
			job: seeded(typo, typo, notAsked).NeverEnds().RetriesFailed(), after: time.Minute, asks: "0",
		},
		"a node under its startup taint comes first": {
			job: jobOn(notAsked, testNode{starting: true}).Parallelism(1), asks: "1",
		},
		"the registry's limit counts the pulls under way": {
			job: jobOn(pulling, notAsked, notAsked).Parallelism(9).RegistryLimit(2), asks: "1", says: "limit is 2",
		},
		"a silent daemon gives its slot at the registry up": {
			job: jobOn(unacknowledged, notAsked).RegistryLimit(1), after: 31 * time.Second, asks: "1",
		},
		"a 429 holds the others back":      {job: jobOn(throttled, notAsked), says: "docker.io has answered 429"},
		"a 429 does so only for a minute":  {job: jobOn(throttled, notAsked), after: time.Minute, asks: "1"},
		"a refresh waits for its interval": {job: refreshed(pulled), after: 59 * time.Second},
		"a refresh includes failed nodes":  {job: refreshed(pulled, pullFailed), after: time.Minute, asks: "0 1"},
		"a full disk gets no image back":   {job: refreshed(noRoom), after: time.Hour, says: "disk is too full"},
		"a bad value pulls nothing": {
			job: jobOn(notAsked).With(v1alpha1.RefreshAnnotation, "1h"), says: `refresh-seconds is "1h"`,
		},
		"different digests are named": {
			job:  jobOn(holding("a", "amd64"), holding("b", "arm64"), holding("b", "amd64")),
			says: "0 and 2 hold different",
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			p := c.job.planAfter(c.after)
			if asks := strings.Join(askedNodes(p), " "); asks != c.asks || !strings.Contains(p.status.Message, c.says) {
				t.Errorf("it asks %q and says %q", asks, p.status.Message)
			}
		})
	}
}

func TestARefreshAsksTheRegistry(t *testing.T) {
	job := jobOn(pulled, notAsked).NeverEnds().With(v1alpha1.RefreshAnnotation, "60")
	requests := job.planAfter(time.Minute).requests
	if requests["0"].ImagePullPolicy != corev1.PullAlways || requests["1"].ImagePullPolicy != corev1.PullIfNotPresent {
		t.Errorf("the requests are %+v", requests)
	}
}

func TestShareSlots(t *testing.T) {
	job := func(namespace, name string) waiter {
		return waiter{job: cache.NewObjectName(namespace, name), wants: 10, since: epoch.Time}
	}
	justServed := map[string]time.Time{"a": epoch.Time}
	rollout := job("a", "rollout")
	rollout.rollout, rollout.wants = true, 2
	cases := map[string]struct {
		line    registryLine
		pullsOf map[string]int
		want    map[string]int
	}{
		"the namespace with fewer pulls catches up": {
			line:    registryLine{limit: 6, others: []waiter{job("b", "x")}},
			pullsOf: map[string]int{"a": 3},
			want:    map[string]int{"b/x": 3},
		},
		"many jobs give a namespace no more": {
			line: registryLine{limit: 4, others: []waiter{job("a", "x"), job("a", "y"), job("b", "x")}},
			want: map[string]int{"a/own": 1, "a/x": 1, "b/x": 2},
		},
		"a rollout comes first, whatever its namespace has": {
			line:    registryLine{limit: 6, others: []waiter{job("b", "x"), rollout}},
			pullsOf: map[string]int{"a": 3},
			want:    map[string]int{"a/rollout": 2, "b/x": 1},
		},
		"a single slot goes round": {
			line: registryLine{limit: 1, others: []waiter{job("b", "x")}, servedAt: justServed},
			want: map[string]int{"b/x": 1},
		},
		"a limit that is exceeded gives nothing": {line: registryLine{limit: 1}, pullsOf: map[string]int{"c": 2}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			underWay := traffic{pulls: map[string]int{}}
			for namespace, count := range c.pullsOf {
				for range count {
					underWay.add(namespace)
				}
			}
			got := map[string]int{}
			for job, slots := range shareSlots(c.line, underWay, job("a", "own")) {
				got[job.String()] = slots
			}
			if !maps.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestValidateRegistryLimits(t *testing.T) {
	valid := []string{"*", "docker.io", "localhost:5000", "example.com"}
	invalid := []string{"", "nginx", "index.docker.io", "https://example.com", "a.io/b"}
	for _, registry := range append(invalid, valid...) {
		if err := (RegistryLimits{registry: 1}).Validate(); (err == nil) != slices.Contains(valid, registry) {
			t.Errorf("%q gives %v", registry, err)
		}
	}
	if (RegistryLimits{"*": 0}).Validate() == nil {
		t.Error("a limit of 0 is accepted")
	}
}
