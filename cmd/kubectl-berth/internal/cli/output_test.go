package cli

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	controlText = "é\x1b[2J\r\nforged\tline\u009b\u202e\x7f"
	escapedText = `é\x1b[2J\r\nforged\tline\u009b\u202e\x7f`
)

func serverWithControlText(t *testing.T) *cannedServer {
	c := newCannedServer(t)
	c.revisions[0].Annotations = map[string]string{"kubernetes.io/change-cause": controlText}
	setProgressing(c.set, corev1.ConditionFalse, v1alpha1.ReasonImageNotFound, controlText)
	c.jobStatus = v1alpha1.ImagePullJobStatus{
		JobProgress: v1alpha1.JobProgress{CompletionTime: new(metav1.Now())},
		Desired:     1,
		Failed:      1,
		Message:     controlText,
		Errors: []v1alpha1.NodeError{{
			Node:    "a",
			Reason:  controlText,
			Message: controlText,
		}},
	}
	return c
}

func TestTextOutputEscapesControlCharacters(t *testing.T) {
	tests := map[string]struct {
		command     string
		stdin       string
		wantEscaped int
	}{
		"a change-cause": {
			command:     "history web",
			wantEscaped: 1,
		},
		"a condition's message": {
			command:     "status web",
			wantEscaped: 1,
		},
		"a condition's message, and an error": {
			command:     "status web --watch",
			wantEscaped: 2,
		},
		"a registry's answer": {
			command:     "pull web:v1",
			wantEscaped: 3,
		},
		"an error about a file": {
			command:     "plan -f -",
			stdin:       `{kind: CloneSet, apiVersion: "` + escapedText + `"}`,
			wantEscaped: 1,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			output, _ := serverWithControlText(t).run(test.stdin, strings.Fields(test.command)...)
			if strings.Count(output, escapedText) != test.wantEscaped || strings.ContainsAny(output, "\x1b\r\u009b") {
				t.Errorf("want the escaped text %d times in %q", test.wantEscaped, output)
			}
		})
	}
}

func TestStructuredOutputKeepsControlCharactersAsEscapes(t *testing.T) {
	// YAML's encoder takes a mark of writing direction for printable.
	escapedIn := map[string]string{
		"json": "\x1b\r\u009b\x7f\u202e",
		"yaml": "\x1b\r\u009b\x7f",
	}
	for format, escaped := range escapedIn {
		t.Run(format, func(t *testing.T) {
			output, err := serverWithControlText(t).run("", "history", "web", "-o", format)
			if err != nil || strings.ContainsAny(output, escaped) {
				t.Fatalf("the output is %q: %v", output, err)
			}
			var entries []historyEntry
			err = yaml.Unmarshal([]byte(output), &entries)
			if err != nil || entries[0].ChangeCause != controlText {
				t.Errorf("the output reads as %+v: %v", entries, err)
			}
		})
	}
}
