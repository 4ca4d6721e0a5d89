package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

// traffic is what a client of a Service got.
type traffic struct {
	answers  map[string]int
	failures []error
}

// ask sends one request to each address.
func (t *traffic) ask(ctx context.Context, addresses []string) {
	if len(addresses) == 0 {
		t.failures = append(t.failures, errors.New("no endpoint is ready"))
	}
	for _, address := range addresses {
		answer, err := cluster.Get(ctx, "http://"+address+":8080/")
		if err != nil {
			t.failures = append(t.failures, err)
			continue
		}
		t.answers[answer]++
	}
}

// expose creates a Service for the pods, and returns a function that lists its ready endpoints.
func (s *scene) expose() (ready func() []string) {
	s.Helper()
	get(s.Kube.CoreV1().Services(s.namespace).Create(s.ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": "web"},
			Ports:    []corev1.ServicePort{{Port: 8080}},
		},
	}, metav1.CreateOptions{}))(s)
	factory := informers.NewSharedInformerFactoryWithOptions(s.Kube, 0, informers.WithNamespace(s.namespace))
	lister := factory.Discovery().V1().EndpointSlices().Lister()
	factory.StartWithContext(s.ctx)
	return func() (addresses []string) {
		endpointSlices, _ := lister.List(labels.Everything())
		for _, slice := range endpointSlices {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, true) {
					addresses = append(addresses, endpoint.Addresses[0])
				}
			}
		}
		return addresses
	}
}

// sendTraffic asks every ready endpoint of a new Service, over and over, as a load balancer's clients would.
func (s *scene) sendTraffic(endpoints int) (stop func() traffic) {
	s.Helper()
	ready := s.expose()
	s.eventually(func() error { return expect(len(ready()) == endpoints, "the endpoints are %v", ready()) })

	ctx, cancel := context.WithCancel(s.ctx)
	result := make(chan traffic, 1)
	go func() {
		t := traffic{answers: map[string]int{}}
		// The requests outlast ctx, so that stopping fails none of them.
		wait.UntilWithContext(ctx, func(context.Context) { t.ask(s.ctx, ready()) }, 10*time.Millisecond)
		result <- t
	}()
	return func() traffic {
		cancel()
		return <-result
	}
}

// expectOnlyAnswers fails the test unless every request got one of the versions, and each version answered.
func (s *scene) expectOnlyAnswers(got traffic, versions ...string) {
	s.Helper()
	s.Logf("answers: %v", got.answers)
	if len(got.failures) > 0 || !sets.KeySet(got.answers).Equal(sets.New(versions...)) {
		firstFailures := errors.Join(got.failures[:min(len(got.failures), 5)]...)
		s.Errorf("%d requests failed, and the others got %v: %v", len(got.failures), got.answers, firstFailures)
	}
}

// Not parallel, because it kills the shared controller. The pods' server exits at once on SIGTERM.
func TestNoRequestIsLost(t *testing.T) {
	s := newScene(t, shared, true)
	verify := s.holdPromises()
	web := s.runningSet(2, pullFirst, image(s.push("1", "one")), grace(2))
	stop := s.sendTraffic(2)

	typo := s.Registry.Image(s.namespace + ":typo")
	web.edit(image(typo))
	web.awaitProgress(v1alpha1.ReasonImageNotFound)

	two := s.push("2", "two")
	web.edit(image(two))
	for _, moment := range []func(*corev1.Pod) bool{inGracePeriod, hasImage(two)} {
		s.awaitPod("at the next step of its update", moment)
		sharedController.Kill()
		s.must(startSharedController(s.ctx, "--leader-elect=false"))
	}
	web.awaitDone()

	// Without pulling first, the mistyped tag does reach a pod.
	web.edit(image(typo), annotation(v1alpha1.PullFirstAnnotation, "false"))
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "ImagePull")

	s.expectOnlyAnswers(stop(), "one", "two")
	verify()
}
