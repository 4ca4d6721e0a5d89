package cli

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// jobSelector returns the node selector of the job that pull creates for --selector.
func jobSelector(t *testing.T, text string) labels.Selector {
	t.Helper()
	template, err := pullOptions{nodeSelector: text}.template()
	if err != nil {
		t.Fatal(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(&template.Selector.LabelSelector)
	if err != nil {
		t.Fatal(err)
	}
	return selector
}

func TestPullSelectsWhatKubectlSelects(t *testing.T) {
	candidates := []labels.Set{{}, {"a": "b"}, {"a": "c"}, {"a": "b", "x": "y"}}
	for _, text := range []string{"a=b", "a==b", "a!=b", "a=b,a=c", "a!=b,a!=c", "a in (b,c),!x", "a notin (b),a"} {
		t.Run(text, func(t *testing.T) {
			got := jobSelector(t, text)
			want, err := labels.Parse(text)
			if err != nil {
				t.Fatal(err)
			}
			for _, candidate := range candidates {
				if got.Matches(candidate) != want.Matches(candidate) {
					t.Errorf("the job's selector %s differs on %v", got, candidate)
				}
			}
		})
	}
}

// jobOnTwoNodes is a job for web:v1 that has pulled on so many of them.
func jobOnTwoNodes(succeeded int32, message string) *v1alpha1.ImagePullJob {
	job := &v1alpha1.ImagePullJob{
		TypeMeta: typeMeta(apiobject.ImagePullJob),
		Spec:     v1alpha1.ImagePullJobSpec{Image: "web:v1"},
		Status: v1alpha1.ImagePullJobStatus{
			Desired:   2,
			Succeeded: succeeded,
			Message:   message,
		},
	}
	if succeeded == job.Status.Desired {
		job.Status.CompletionTime = new(metav1.Now())
	}
	return job
}

func TestPullPrintsALineForEachNewMessage(t *testing.T) {
	c := newCannedServer(t)
	c.addEvent(watch.Modified, jobOnTwoNodes(0, "running"))
	c.addEvent(watch.Modified, jobOnTwoNodes(1, "running"))
	c.addEvent(watch.Modified, jobOnTwoNodes(2, "completed"))

	output, err := c.run("", "pull", "web:v1", "--timeout=1m")
	const want = "web:v1 [------------------------------] 0/2 nodes, 0 failed: running\n" +
		"web:v1 [##############################] 2/2 nodes, 0 failed: completed\n"
	if output != want || err != nil {
		t.Errorf("got %q and %v, want %q", output, err, want)
	}
}

func TestPullSaysWhyItFails(t *testing.T) {
	ended := func(reason, message string) v1alpha1.JobProgress {
		return v1alpha1.JobProgress{
			CompletionTime: new(metav1.Now()),
			Conditions: []metav1.Condition{{
				Type:    v1alpha1.JobFailed,
				Status:  metav1.ConditionTrue,
				Reason:  reason,
				Message: message,
			}},
		}
	}
	tests := map[string]struct {
		flag   string
		status v1alpha1.ImagePullJobStatus
		want   string
	}{
		"a selector that a job cannot hold": {
			flag: "--selector=a>1",
			want: "cannot compare numbers",
		},
		"a job that the controller refuses": {
			flag:   "--always",
			status: v1alpha1.ImagePullJobStatus{JobProgress: ended(v1alpha1.ReasonInvalidSpec, "too large")},
			want:   "InvalidSpec: too large",
		},
		"a job that failed with no failed node": {
			flag: "--always",
			status: v1alpha1.ImagePullJobStatus{
				JobProgress: ended(v1alpha1.ReasonDeadlineExceeded, "x"),
				Desired:     2,
			},
			want: "DeadlineExceeded: x",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := newCannedServer(t)
			c.jobStatus = test.status
			_, err := c.run("", "pull", "web:v1", test.flag)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("the error is %v, want %q", err, test.want)
			}
		})
	}
}
