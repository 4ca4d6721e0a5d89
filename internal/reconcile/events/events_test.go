package events

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-project/berth/internal/reconcile/executor"
)

// eventLog is an API server that notes the messages of new events.
type eventLog struct {
	corev1client.EventInterface
	messages []string
}

func (l *eventLog) Events(string) corev1client.EventInterface { return l }

func (l *eventLog) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) {
	l.messages = append(l.messages, event.Message)
	return event, nil
}

func pod(uid types.UID, generation int64) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: uid, Generation: generation}}
}

func TestEachReasonGetsThreeEventsForAGeneration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &eventLog{}
		source := Source{Component: "test", Client: log, Executor: executor.Goroutines{}}
		var recorder Recorder
		err := recorder.During(t.Context(), source, func(context.Context) error {
			for _, message := range []string{"first", "second", "third", "fourth"} {
				recorder.Warning(pod("a", 1), "Failed", message)
			}
			recorder.Normal(pod("a", 1), "Created", "another reason")
			recorder.Warning(pod("a", 2), "Failed", "another generation")
			recorder.Warning(pod("b", 1), "Failed", "another object")
			synctest.Wait()
			return nil
		})

		want := []string{"first", "second", "third", "another reason", "another generation", "another object"}
		if err != nil || !slices.Equal(log.messages, want) {
			t.Errorf("got %q and %v, want %q", log.messages, err, want)
		}
	})
}
