package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// errWebhookDown makes the webhook answer with an HTTP error instead of a refusal.
var errWebhookDown = errors.New("the webhook is down")

// admitPods has a webhook change or refuse the namespace's pods, on creation and update.
func (s *scene) admitPods(admit func(pod *corev1.Pod, creating bool) error) {
	s.Helper()
	s.admitRequests(func(pod *corev1.Pod, request *admissionv1.AdmissionRequest) error {
		return admit(pod, request.Operation == admissionv1.Create)
	})
}

// podWebhook answers admission reviews. It marks each pod that admit lets through.
func podWebhook(admit func(*corev1.Pod, *admissionv1.AdmissionRequest) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pod corev1.Pod
		err := json.NewDecoder(r.Body).Decode(&review)
		if err == nil {
			err = json.Unmarshal(review.Request.Object.Raw, &pod)
		}
		if err != nil {
			http.Error(w, "bad review", http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID}
		err = admit(&pod, review.Request)
		switch {
		case errors.Is(err, errWebhookDown):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		case err != nil:
			review.Response.Result = &metav1.Status{Message: err.Error()}
		default:
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "admitted", "yes")
			patch := new(jsonpatch.Patch).Replace("/metadata", pod.ObjectMeta).Replace("/spec", pod.Spec)
			review.Response.Allowed = true
			review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
			review.Response.Patch, _ = patch.Marshal()
		}
		_ = json.NewEncoder(w).Encode(review)
	}
}

func (s *scene) admitRequests(admit func(*corev1.Pod, *admissionv1.AdmissionRequest) error) {
	s.Helper()
	server := httptest.NewTLSServer(podWebhook(admit))
	s.Cleanup(server.Close)

	configurations := s.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	get(configurations.Create(s.ctx, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "pods.test.berth.dev",
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			NamespaceSelector: &metav1.LabelSelector{
				MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace},
			},
			ClientConfig: registrationv1.WebhookClientConfig{
				URL:      &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule: registrationv1.Rule{
					APIGroups:   []string{""},
					APIVersions: []string{"v1"},
					Resources:   []string{"pods"},
				},
			}},
		}},
	}, metav1.CreateOptions{}))(s)
	s.Cleanup(func() {
		s.must(configurations.Delete(context.WithoutCancel(s.ctx), s.namespace, metav1.DeleteOptions{}))
	})

	s.eventually(func() error {
		probe, err := s.podClient().Create(s.ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "probe"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:v1"}}},
		}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return expect(err == nil && probe.Annotations["admitted"] != "", "the webhook is not called yet: %v", err)
	})
}

// injectAndMirror gives each new pod a container and a label, and at every write puts all images under the mirror.
func injectAndMirror(mirror string) func(*corev1.Pod, bool) error {
	return func(pod *corev1.Pod, creating bool) error {
		if creating {
			// In front, so that the template's index is not the pod's.
			injected := corev1.Container{Name: "injected", Image: "web:v3", Args: []string{"pause"}}
			pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, injected)
			metav1.SetMetaDataLabel(&pod.ObjectMeta, "foreign", "kept")
		}
		for i, c := range pod.Spec.Containers {
			if !strings.HasPrefix(c.Image, mirror) {
				pod.Spec.Containers[i].Image = mirror + c.Image
			}
		}
		return nil
	}
}

func TestUpdateSurvivesInjectionAndImageRewriting(t *testing.T) {
	onBoth(t, func(s *scene) {
		mirror := s.Registry.Image("library/")
		s.admitPods(injectAndMirror(mirror))
		web := s.runningSet(2)
		before := s.pods()
		verify := s.holdBudgets(1, 2)
		web.edit(image("web:v2"), podLabel("version", "v2"))
		web.awaitDone()
		// This one is rewritten to what the pods already have, so no restart will come.
		web.edit(image(mirror + "web:v2"))
		web.awaitDone()
		web.edit(image("web:v2"))
		web.awaitDone()
		verify()

		s.expectSamePods(before)
		for _, pod := range s.pods() {
			injected, app := pod.Status.ContainerStatuses[0], pod.Status.ContainerStatuses[1]
			keptMetadata := pod.Labels["foreign"] == "kept" && pod.Annotations["admitted"] == "yes"
			injectedUntouched := pod.Spec.Containers[0].Image == mirror+"web:v3" && injected.RestartCount == 0
			appUpdated := app.RestartCount == 1 && s.runs(app, "web:v2")
			if !keptMetadata || !injectedUntouched || !appUpdated {
				s.Errorf("pod %s ended as %v, %+v", pod.Name, pod.Labels, pod.Status.ContainerStatuses)
			}
		}
	})
}

func TestImageThatAdmissionRefusesTouchesNoPod(t *testing.T) {
	s := simulated(t)
	s.admitPods(func(pod *corev1.Pod, _ bool) error { return expect(!hasImage("web:v2")(pod), "web:v2 is not signed") })
	web := s.runningSet(2)
	verify := s.holdBudgets(2, 2)
	web.edit(image("web:v2"))
	web.awaitProgress(v1alpha1.ReasonInvalidSpec, "web:v2 is not signed")
	verify()
	web.edit(image("web:v3"))
	web.awaitDone()
}
