package nodeimage

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

var app = imageref.Key{Name: "app", Tag: "1"}

// bench is one NodeImage on which plans take effect at once.
type bench struct {
	*testing.T
	nodeImage *v1alpha1.NodeImage
	now       time.Time
	jobs      map[types.UID]standing
}

func newBench(t *testing.T) *bench {
	return &bench{t, &v1alpha1.NodeImage{}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), map[types.UID]standing{}}
}

func (b *bench) request(job types.UID, image imageref.Key, timeout int32, secrets ...string) pulltask.Request {
	b.jobs[job] = counting
	r := pulltask.Request{
		Job: corev1.ObjectReference{APIVersion: "apps.kruise.io/v1beta1", Kind: "ImagePullJob", UID: job}, Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
		Policy: v1alpha1.ImageTagPullPolicy{PullPolicy: v1alpha1.PullPolicy{TimeoutSeconds: &timeout, BackoffLimit: new(int32(0))}, TTLSecondsAfterFinished: new(int32(60))},
	}
	for _, name := range secrets {
		r.Secrets = append(r.Secrets, v1alpha1.ReferenceObject{Name: name})
	}
	return r
}

func (b *bench) plan(requests ...pulltask.Request) plan {
	p := makePlan(snapshot{nodeImage: b.nodeImage, requests: requests, standing: func(ref corev1.ObjectReference) standing { return b.jobs[ref.UID] }}, b.now)
	b.nodeImage = p.next
	return p
}

func (b *bench) answer(phase v1alpha1.ImagePullPhase) {
	now := metav1.NewTime(b.now)
	b.nodeImage.Status = pulltask.BuildStatus(b.nodeImage, func(_ imageref.Key, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		status := &v1alpha1.ImageTagStatus{Tag: tag.Tag, Version: tag.Version, StartTime: &now, PullResult: v1alpha1.PullResult{Phase: phase}}
		if pulltask.Finished(status) {
			status.CompletionTime = &now
		}
		return status
	})
}

// expect checks the entry's version and timeout, and the states of the jobs a and b.
func (b *bench) expect(version int64, timeout int32, states ...pulltask.State) {
	b.Helper()
	tag := pulltask.SpecOf(b.nodeImage, app)
	got := []pulltask.State{pulltask.Find(b.nodeImage, app, "a").State, pulltask.Find(b.nodeImage, app, "b").State}
	if tag.Version != version || *tag.PullPolicy.TimeoutSeconds != timeout || !slices.Equal(got, states) {
		b.Fatalf("want version %d, timeout %d and states %v; got %v in %+v", version, timeout, states, got, tag)
	}
}

func TestSecondJobWaitsAndThenPullsOnItsOwnTerms(t *testing.T) {
	b := newBench(t)
	first, second := b.request("a", app, 5), b.request("b", app, 50)
	b.plan(first)
	b.answer(v1alpha1.ImagePhasePulling)
	b.plan(first, second)
	b.expect(0, 5, pulltask.Running, pulltask.Running)
	b.answer(v1alpha1.ImagePhaseFailed)
	b.expect(0, 5, pulltask.Failed, pulltask.Absent)
	b.plan(second)
	b.answer(v1alpha1.ImagePhaseSucceeded)
	b.plan(first, second)
	b.expect(1, 50, pulltask.Failed, pulltask.Succeeded)
}

func TestJobsOnTheSameTermsShareOnePull(t *testing.T) {
	b := newBench(t)
	b.plan(b.request("a", app, 5), b.request("b", app, 5))
	b.answer(v1alpha1.ImagePhaseFailed)
	b.expect(0, 5, pulltask.Failed, pulltask.Failed)
}

func TestAlwaysDoesNotTrustAPullThatBeganEarlier(t *testing.T) {
	b := newBench(t)
	first, second := b.request("a", app, 5), b.request("b", app, 5)
	first.ImagePullPolicy, second.ImagePullPolicy = corev1.PullAlways, corev1.PullAlways
	b.plan(first)
	b.plan(second)
	b.answer(v1alpha1.ImagePhaseSucceeded)
	b.plan(second)
	b.expect(1, 5, pulltask.Succeeded, pulltask.Unacknowledged)
}

func TestSecretsServeOnlyTheirOwnTag(t *testing.T) {
	b := newBench(t)
	b.nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{"app": {PullSecrets: []v1alpha1.ReferenceObject{{Name: "users"}}, Tags: []v1alpha1.ImageTagSpec{{Tag: "0"}}}}
	b.plan(b.request("a", app, 5, "a's"), b.request("b", imageref.Key{Name: "app", Tag: "2"}, 5))
	describe := func() (text string) {
		image := b.nodeImage.Spec.Images["app"]
		for _, tag := range image.Tags {
			secrets, _ := pulltask.Credentials(image, &tag)
			text += fmt.Sprint(tag.Tag, secrets, " ")
		}
		return fmt.Sprint(text, image.PullSecrets)
	}
	if got := describe(); got != "0[{ users }] 1[{ a's }] 2[] [{ users } { a's }]" {
		t.Error(got)
	}
	b.jobs["a"] = gone
	if b.plan(); describe() != "0[{ users }] 2[] [{ users }]" {
		t.Error(describe())
	}
}

func TestEntryExpiresOnlyOnceItsJobHasEnded(t *testing.T) {
	b := newBench(t)
	b.plan(b.request("a", app, 5))
	b.answer(v1alpha1.ImagePhaseSucceeded)
	b.now = b.now.Add(time.Hour)
	b.plan()
	b.expect(0, 5, pulltask.Succeeded, pulltask.Absent)
	b.jobs["a"] = content
	if b.plan(); len(b.nodeImage.Spec.Images) > 0 {
		t.Fatal("the entry stays")
	}
	// Its answer is still in the status, and must not pass for the next one's.
	b.plan(b.request("b", app, 5))
	b.expect(1, 5, pulltask.Absent, pulltask.Unacknowledged)
}

func TestSilentPullsFail(t *testing.T) {
	for _, c := range []struct {
		phase    v1alpha1.ImagePullPhase
		deadline *int64
		after    time.Duration
		message  string
	}{
		{"", nil, 10 * time.Minute, silenceMessage},
		{v1alpha1.ImagePhasePulling, nil, 11 * time.Minute, silenceMessage},
		{v1alpha1.ImagePhasePulling, new(int64(120)), 12 * time.Minute, pulltask.DeadlineMessage},
	} {
		b := newBench(t)
		request := b.request("a", app, 60)
		request.Policy.ActiveDeadlineSeconds = c.deadline
		if b.plan(request); c.phase != "" {
			b.answer(c.phase)
		}
		if p := b.plan(); len(p.timedOut) > 0 || p.wake.After(b.now) != c.after {
			t.Errorf("%+v: wakes after %v", c, p.wake.After(b.now))
		}
		b.now = b.now.Add(c.after)
		p := b.plan()
		if status := p.statusWithTimeouts(); status.Failed != 1 || status.ImageStatuses["app"].Tags[0].Message != c.message {
			t.Errorf("%+v: the status is %+v", c, status)
		}
	}
}

func TestExpiryWakesOnlyTheEntrysOwnJob(t *testing.T) {
	b := newBench(t)
	b.plan(b.request("a", app, 5), b.request("b", imageref.Key{Name: "app", Tag: "2"}, 5))
	b.answer(v1alpha1.ImagePhaseSucceeded)
	before := b.nodeImage
	b.jobs["a"], b.now = content, b.now.Add(time.Hour)
	b.plan()
	if woken := pulltask.ChangedOwners(before, b.nodeImage); len(woken) != 1 || woken[0].UID != "a" {
		t.Errorf("woke %v", woken)
	}
}

func TestTimedOutPullNamesTheUnreachableRuntime(t *testing.T) {
	b := newBench(t)
	b.plan(b.request("a", app, 60))
	b.nodeImage.Status.Daemon = &v1alpha1.DaemonStatus{CanPull: false}
	b.now = b.now.Add(pulltask.GiveUpAfter)
	if got := b.plan().timedOut[app].Message; got != "the daemon cannot reach its container runtime" {
		t.Error(got)
	}
}
