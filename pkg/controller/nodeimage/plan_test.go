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
	jobs      map[types.UID]jobState
}

func newBench(t *testing.T) *bench {
	return &bench{
		T:         t,
		nodeImage: &v1alpha1.NodeImage{},
		now:       time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		jobs:      map[types.UID]jobState{},
	}
}

// request starts a job, and returns its request for one attempt of so many seconds.
func (b *bench) request(job types.UID, image imageref.Key, timeout int32, secrets ...string) pulltask.Request {
	b.jobs[job] = jobNeedsResults
	r := pulltask.Request{
		Job:             corev1.ObjectReference{APIVersion: "apps.kruise.io/v1beta1", Kind: "ImagePullJob", UID: job},
		Image:           image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Policy: v1alpha1.ImageTagPullPolicy{
			PullPolicy:              v1alpha1.PullPolicy{TimeoutSeconds: &timeout, BackoffLimit: new(int32(0))},
			TTLSecondsAfterFinished: new(int32(60)),
		},
	}
	for _, name := range secrets {
		r.Secrets = append(r.Secrets, v1alpha1.ReferenceObject{Name: name})
	}
	return r
}

// plan makes a plan, and stores its spec.
func (b *bench) plan(requests ...pulltask.Request) plan {
	s := snapshot{
		nodeImage: b.nodeImage,
		requests:  requests,
		jobState:  func(job corev1.ObjectReference) jobState { return b.jobs[job.UID] },
	}
	p := makePlan(s, b.now)
	b.nodeImage = p.next
	return p
}

// answer has the daemon report one phase for every entry.
func (b *bench) answer(phase v1alpha1.ImagePullPhase) {
	now := metav1.NewTime(b.now)
	answerTo := func(_ imageref.Key, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		status := &v1alpha1.ImageTagStatus{
			Tag:        tag.Tag,
			Version:    tag.Version,
			StartTime:  &now,
			PullResult: v1alpha1.PullResult{Phase: phase},
		}
		if pulltask.Finished(status) {
			status.CompletionTime = &now
		}
		return status
	}
	b.nodeImage.Status = pulltask.BuildStatus(b.nodeImage, answerTo)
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
	first.ImagePullPolicy = corev1.PullAlways
	second.ImagePullPolicy = corev1.PullAlways
	b.plan(first)
	b.plan(second)
	b.answer(v1alpha1.ImagePhaseSucceeded)
	b.plan(second)
	b.expect(1, 5, pulltask.Succeeded, pulltask.Unacknowledged)
}

func TestSecretsServeOnlyTheirOwnTag(t *testing.T) {
	b := newBench(t)
	usersOwn := v1alpha1.ImageSpec{
		PullSecrets: []v1alpha1.ReferenceObject{{Name: "users"}},
		Tags:        []v1alpha1.ImageTagSpec{{Tag: "0"}},
	}
	b.nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{"app": usersOwn}
	b.plan(b.request("a", app, 5, "a's"), b.request("b", imageref.Key{Name: "app", Tag: "2"}, 5))
	// describe lists each tag's Secrets, and then the name's.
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
	b.jobs["a"] = jobGone
	b.plan()
	if got := describe(); got != "0[{ users }] 2[] [{ users }]" {
		t.Error(got)
	}
}

func TestEntryExpiresOnlyOnceItsJobHasEnded(t *testing.T) {
	b := newBench(t)
	b.plan(b.request("a", app, 5))
	b.answer(v1alpha1.ImagePhaseSucceeded)
	b.now = b.now.Add(time.Hour)
	b.plan()
	b.expect(0, 5, pulltask.Succeeded, pulltask.Absent)
	b.jobs["a"] = jobAllowsExpiry
	b.plan()
	if len(b.nodeImage.Spec.Images) > 0 {
		t.Fatal("the entry stays")
	}
	// Its answer is still in the status, and must not pass for the next one's.
	b.plan(b.request("b", app, 5))
	b.expect(1, 5, pulltask.Absent, pulltask.Unacknowledged)
}

func TestSilentPullsFail(t *testing.T) {
	cases := map[string]struct {
		started         bool
		deadlineSeconds *int64
		wantAfter       time.Duration
		wantMessage     string
	}{
		"a pull that no daemon takes gets ten minutes": {
			wantAfter:   10 * time.Minute,
			wantMessage: silenceMessage,
		},
		"a started pull gets its timeout as well": {
			started:     true,
			wantAfter:   11 * time.Minute,
			wantMessage: silenceMessage,
		},
		"a deadline takes the place of the timeout": {
			started:         true,
			deadlineSeconds: new(int64(120)),
			wantAfter:       12 * time.Minute,
			wantMessage:     pulltask.DeadlineMessage,
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			request := b.request("a", app, 60)
			request.Policy.ActiveDeadlineSeconds = c.deadlineSeconds
			b.plan(request)
			if c.started {
				b.answer(v1alpha1.ImagePhasePulling)
			}

			early := b.plan()
			if len(early.timedOut) > 0 || early.alarm.After(b.now) != c.wantAfter {
				t.Errorf("%d pulls time out; the wake-up is in %v", len(early.timedOut), early.alarm.After(b.now))
			}

			b.now = b.now.Add(c.wantAfter)
			status := b.plan().statusWithTimeouts()
			if status.Failed != 1 || status.ImageStatuses["app"].Tags[0].Message != c.wantMessage {
				t.Errorf("the status is %+v", status)
			}
		})
	}
}

func TestExpiryWakesOnlyTheEntrysOwnJob(t *testing.T) {
	b := newBench(t)
	b.plan(b.request("a", app, 5), b.request("b", imageref.Key{Name: "app", Tag: "2"}, 5))
	b.answer(v1alpha1.ImagePhaseSucceeded)
	before := b.nodeImage
	b.jobs["a"] = jobAllowsExpiry
	b.now = b.now.Add(time.Hour)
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
