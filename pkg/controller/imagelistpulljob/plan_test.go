package imagelistpulljob

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// actions is a plan without its status: the images that get a job, and the names of the jobs that go.
type actions struct {
	Create    []string
	Delete    []string
	WakeAfter time.Duration
}

func actionsOf(p plan) actions {
	var a actions
	for _, job := range p.create {
		a.Create = append(a.Create, job.Spec.Image)
	}
	for _, job := range p.delete {
		a.Delete = append(a.Delete, job.Name)
	}
	if !p.wakeAt.IsZero() {
		a.WakeAfter = p.wakeAt.Sub(now)
	}
	return a
}

// firstJob returns the job that a list creates for its first image.
func firstJob(list listBuilder) *v1alpha1.ImagePullJob {
	return makePlan(list.ImageListPullJob, nil, now).create[0]
}

func TestPlan(t *testing.T) {
	cases := map[string]struct {
		list listBuilder
		jobs []jobBuilder
		want actions
	}{
		"each image without a job gets one": {
			list: listOf("a", "b", "c"),
			jobs: []jobBuilder{jobFor("b").Pulling()},
			want: actions{Create: []string{"a", "c"}},
		},
		"the job of an image that has left the list is deleted": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").Pulling(), jobFor("b").Pulling()},
			want: actions{Delete: []string{"job-b"}},
		},
		"a job from an older template is replaced": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").FromOlderTemplate().Pulling()},
			want: actions{Create: []string{"a"}, Delete: []string{"job-a"}},
		},
		"of two jobs for one image, the first by name stays": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").Named("2nd"), jobFor("a").Named("1st")},
			want: actions{Delete: []string{"2nd"}},
		},
		"a terminating job is replaced, and not deleted again": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").Terminating(), jobFor("b").Terminating()},
			want: actions{Create: []string{"a"}},
		},
		"a new job waits while a terminating one has its name": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").Named(firstJob(listOf("a")).Name).Terminating()},
			want: actions{},
		},
		"an image whose result is recorded needs no job": {
			list: listOf("a", "b").Recorded("a"),
			want: actions{Create: []string{"b"}},
		},
		"an edit of the template pulls a recorded image again": {
			list: listOf("a").Recorded("a").EditedTemplate(),
			want: actions{Create: []string{"a"}},
		},
		"a finished job stays until its TTL ends": {
			list: listOf("a").TTL(time.Minute).Recorded("a"),
			jobs: []jobBuilder{jobFor("a").Succeeded().Ended(20 * time.Second)},
			want: actions{WakeAfter: 40 * time.Second},
		},
		"a finished job is deleted when its TTL ends": {
			list: listOf("a").TTL(time.Minute).Recorded("a"),
			jobs: []jobBuilder{jobFor("a").Succeeded().Ended(time.Minute)},
			want: actions{Delete: []string{"job-a"}},
		},
		"a finished job outlives its TTL until its result is recorded": {
			list: listOf("a").TTL(time.Minute),
			jobs: []jobBuilder{jobFor("a").Succeeded().Ended(time.Hour)},
			want: actions{},
		},
		"a finished job without a TTL stays": {
			list: listOf("a").Recorded("a"),
			jobs: []jobBuilder{jobFor("a").Succeeded().Ended(time.Hour)},
			want: actions{},
		},
		"an invalid spec stops the running jobs and starts none": {
			list: listOf("a", "b", "c", "d").Undecodable(),
			jobs: []jobBuilder{jobFor("a").Pulling(), jobFor("b").Succeeded(), jobFor("c").Terminating()},
			want: actions{Delete: []string{"job-a"}},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			got := actionsOf(makePlan(c.list.ImageListPullJob, c.list.build(c.jobs), now))
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("the plan differs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestNewJobBelongsToTheListAndHasItsTemplate(t *testing.T) {
	list := listOf("a").NeverEnds()
	job := firstJob(list)

	if !metav1.IsControlledBy(job, list) {
		t.Errorf("the job's owners are %v", job.OwnerReferences)
	}
	if got := job.Labels[appsv1.ControllerRevisionHashLabelKey]; got != list.templateHash() {
		t.Errorf("the job's hash label is %q, want %q", got, list.templateHash())
	}
	if diff := cmp.Diff(list.Spec.ImagePullJobTemplate, job.Spec.ImagePullJobTemplate); diff != "" {
		t.Errorf("the templates differ (-list +job):\n%s", diff)
	}
}

func TestJobName(t *testing.T) {
	successor := listOf("a")
	successor.UID = "another-uid"
	cases := map[string]struct {
		list     listBuilder
		wantSame bool
	}{
		"it stays when other images join the list": {list: listOf("a", "b"), wantSame: true},
		"it changes with the image":                {list: listOf("b")},
		"it changes with the template":             {list: listOf("a").EditedTemplate()},
		"it changes when the list is made again":   {list: successor},
	}
	original := firstJob(listOf("a")).Name
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if got := firstJob(c.list).Name; (got == original) != c.wantSame {
				t.Errorf("the name is %s, and was %s", got, original)
			}
		})
	}
}

func TestJobNameFitsALabel(t *testing.T) {
	list := listOf("a")
	list.Name = strings.Repeat("n", validation.DNS1123SubdomainMaxLength)
	if name := firstJob(list).Name; len(name) > validation.LabelValueMaxLength {
		t.Errorf("%s has %d characters", name, len(name))
	}
}
