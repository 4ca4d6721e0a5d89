package cli

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestPullSelectsWhatKubectlSelects(t *testing.T) {
	candidates := []labels.Set{{}, {"a": "b"}, {"a": "c"}, {"a": "b", "x": "y"}}
	for _, text := range []string{"a=b", "a==b", "a!=b", "a=b,a=c", "a!=b,a!=c", "a in (b,c),!x", "a notin (b),a"} {
		t.Run(text, func(t *testing.T) {
			template, err := pullOptions{nodeSelector: text}.template()
			if err != nil {
				t.Fatal(err)
			}
			got, err := metav1.LabelSelectorAsSelector(&template.Selector.LabelSelector)
			if err != nil {
				t.Fatal(err)
			}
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

func TestPullSaysWhyItFails(t *testing.T) {
	ended := func(reason, message string) v1alpha1.JobProgress {
		failed := metav1.Condition{Type: v1alpha1.JobFailed, Status: "True", Reason: reason, Message: message}
		return v1alpha1.JobProgress{CompletionTime: new(metav1.Now()), Conditions: []metav1.Condition{failed}}
	}
	tests := map[string]struct {
		flag   string
		status v1alpha1.ImagePullJobStatus
		want   string
	}{
		"a selector that a job cannot hold": {flag: "--selector=a>1", want: "cannot compare numbers"},
		"a job that the controller refuses": {
			flag:   "--always",
			status: v1alpha1.ImagePullJobStatus{JobProgress: ended(v1alpha1.ReasonInvalidSpec, "too large")},
			want:   "InvalidSpec: too large",
		},
		"a job that failed with no failed node": {
			flag:   "--always",
			status: v1alpha1.ImagePullJobStatus{JobProgress: ended(v1alpha1.ReasonDeadlineExceeded, "x"), Desired: 2},
			want:   "DeadlineExceeded: x",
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
