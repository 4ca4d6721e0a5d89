// Package events records Kubernetes events at a rate that does not grow with the work done.
package events

import (
	"context"
	"errors"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const generationAnnotation = "berth.dev/generation"

// Object is what an event can be about.
type Object = apiobject.Object

// Recorder sends events in the background. For one generation of an object, each reason
// gets three events at once and then one in five minutes, so that no reason crowds out another.
type Recorder struct {
	recorder record.EventRecorder
}

// Source is who records events, and how.
type Source struct {
	Component string
	Client    corev1client.EventsGetter
	Executor  executor.Executor
}

// During records events for as long as run takes.
func (r *Recorder) During(ctx context.Context, source Source, run func(context.Context) error) error {
	scheme := runtime.NewScheme()
	err := errors.Join(v1alpha1.AddToScheme(scheme), corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme))
	if err != nil {
		return err
	}
	recorder, stop := source.Executor.StartRecorder(ctx, executor.Events{
		Sink:       &corev1client.EventSinkImpl{Interface: source.Client.Events("")},
		Scheme:     scheme,
		Source:     corev1.EventSource{Component: source.Component},
		Correlator: record.CorrelatorOptions{BurstSize: 3, QPS: 1.0 / 300, SpamKeyFunc: spamKey},
	})
	defer stop()
	r.recorder = recorder
	return run(ctx)
}

// spamKey names the events that share one rate limit.
func spamKey(event *corev1.Event) string {
	return string(event.InvolvedObject.UID) + "/" + event.Annotations[generationAnnotation] + "/" + event.Reason
}

// Normal records progress.
func (r Recorder) Normal(object Object, reason, message string) {
	r.record(object, corev1.EventTypeNormal, reason, message)
}

// Warning records a failure.
func (r Recorder) Warning(object Object, reason, message string) {
	r.record(object, corev1.EventTypeWarning, reason, message)
}

func (r Recorder) record(object Object, eventType, reason, message string) {
	if r.recorder == nil {
		return
	}
	annotations := map[string]string{generationAnnotation: strconv.FormatInt(object.GetGeneration(), 10)}
	r.recorder.AnnotatedEventf(object, annotations, eventType, reason, "%s", apiobject.ClipMessage(message))
}
