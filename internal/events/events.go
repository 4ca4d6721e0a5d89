// Package events records Kubernetes events at a rate that does not grow with the work done.
package events

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/lockstep"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const generationAnnotation = "berth.dev/generation"

// Object is what an event can be about.
type Object interface {
	runtime.Object
	metav1.Object
}

// Recorder sends events in the background. For one generation of an object, each reason
// gets three events at once and then one in five minutes, so that no reason crowds out another.
type Recorder struct {
	recorder record.EventRecorder
}

// During records events, as component, for as long as run takes.
func (r *Recorder) During(ctx context.Context, client corev1client.EventsGetter, component string, run func(context.Context) error) error {
	if lockstep.From(ctx) != nil {
		return run(ctx) // a broadcaster is a goroutine
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		BurstSize: 3,
		QPS:       1.0 / 300,
		SpamKeyFunc: func(event *corev1.Event) string {
			return string(event.InvolvedObject.UID) + "/" + event.Annotations[generationAnnotation] + "/" + event.Reason
		},
	}))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: client.Events("")})
	defer broadcaster.Shutdown()
	r.recorder = broadcaster.NewRecorder(scheme, corev1.EventSource{Component: component}).WithLogger(klog.FromContext(ctx))
	return run(ctx)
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
	if r.recorder != nil {
		annotations := map[string]string{generationAnnotation: strconv.FormatInt(object.GetGeneration(), 10)}
		r.recorder.AnnotatedEventf(object, annotations, eventType, reason, "%s", Clip(message))
	}
}

// Clip bounds a message for an event or a status.
func Clip(message string) string {
	const longest = 1024
	if len(message) <= longest {
		return message
	}
	return strings.ToValidUTF8(message[:longest-len("…")], "") + "…"
}

// Sample lists the first few names and counts the rest.
func Sample(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
