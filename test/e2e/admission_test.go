package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/observe"
)

// watchDrains returns a function that reports whether any pod's gate has closed since this call.
func (s *scene) watchDrains() (stop func() (drained bool, seen observe.Extremes)) {
	s.Helper()
	var closed atomic.Bool
	watch := get(observe.Pods(s.ctx, s.Kube, s.namespace, func(_, pod *corev1.Pod, _ int) {
		if podstate.Is(pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionFalse) {
			closed.Store(true)
		}
	}))(s)
	return func() (bool, observe.Extremes) {
		s.Helper()
		seen := get(watch.Stop())(s)
		return closed.Load(), seen
	}
}

// forbidDrains returns a function that fails the test if any pod's gate has closed since this call.
func (s *scene) forbidDrains() func() {
	s.Helper()
	stop := s.watchDrains()
	return func() {
		s.Helper()
		drained, _ := stop()
		if drained {
			s.Error("a pod was drained")
		}
	}
}

func (s *scene) expectNewPods(before []corev1.Pod) {
	s.Helper()
	for _, pod := range s.pods() {
		if slices.Contains(uids(before), pod.UID) {
			s.Errorf("pod %s was not replaced", pod.Name)
		}
	}
}

// setQuota waits until the API server enforces it.
func (s *scene) setQuota(name corev1.ResourceName, amount string) {
	s.Helper()
	quotas := s.Kube.CoreV1().ResourceQuotas(s.namespace)
	get(quotas.Create(s.ctx, &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "quota"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse(amount)}},
	}, metav1.CreateOptions{}))(s)
	s.eventually(func() error {
		quota := get(quotas.Get(s.ctx, "quota", metav1.GetOptions{}))(s)
		return expect(len(quota.Status.Used) > 0, "the quota is not counted yet")
	})
}

func TestUpdateThatValidationRefusesDrainsNoPod(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(2, strategy("InPlaceOnly"))
	before := s.pods()
	verify := s.forbidDrains()
	web.edit(image("web:v2"), podAnnotation("container.apparmor.security.beta.kubernetes.io/web", "unconfined"))
	web.awaitProgress(v1alpha1.ReasonInPlaceUpdateNotPossible, "spec.containers[0].securityContext")
	web.edit(strategy("InPlaceIfPossible"))
	web.awaitDone()
	verify()
	s.expectNewPods(before)
}

func TestUpdateThatAWebhookRefusesOrOverrulesDrainsNoPod(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		onUpdate func(*corev1.Pod) error
		cause    string
	}{
		"refuses": {
			onUpdate: func(*corev1.Pod) error { return errors.New("images are immutable") },
			cause:    "images are immutable",
		},
		"overrules": {
			onUpdate: func(pod *corev1.Pod) error {
				pod.Spec.Containers[0].Image = "web:v3"
				return nil
			},
			cause: "gives container web the image web:v3",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			s.admitPods(func(pod *corev1.Pod, creating bool) error {
				if creating || !hasImage("web:v2")(pod) {
					return nil
				}
				return c.onUpdate(pod)
			})
			web := s.runningSet(2)
			verify := s.forbidDrains()
			web.edit(image("web:v2"))
			web.awaitDone()
			verify()
			s.awaitEvent("SuccessfulUpdatePodReCreate", c.cause)
			s.expectRunning("web:v2", "v2")
		})
	}
}

func TestWriteRefusedDespiteItsDryRunStrandsNoPod(t *testing.T) {
	t.Parallel()
	for _, seconds := range []int32{0, 1} {
		t.Run(fmt.Sprint("grace period ", seconds), func(t *testing.T) {
			s := simulated(t)
			s.admitRequests(func(_ *corev1.Pod, request *admissionv1.AdmissionRequest) error {
				return expect(request.Operation == admissionv1.Create || *request.DryRun, "pods are frozen")
			})
			web := s.runningSet(1, strategy("InPlaceOnly"), grace(seconds))
			before := s.pods()
			web.edit(image("web:v2"))
			web.awaitProgress(v1alpha1.ReasonInPlaceUpdateNotPossible, "pods are frozen")
			web.awaitCounts(1, 1, 0)
			s.expectSamePods(before)
			s.expectRestarts(0)

			web.edit(strategy("InPlaceIfPossible"))
			web.awaitDone()
			s.expectRunning("web:v2", "v2")
		})
	}
}

// mirrorNewPods rewrites the images of new pods from "unmirrored", which has none, to a repository that has them.
func (s *scene) mirrorNewPods() (unmirrored func(tag string) string) {
	s.push("v1", "v1")
	s.push("v2", "v2")
	s.admitPods(func(pod *corev1.Pod, creating bool) error {
		if creating {
			pod.Spec.Containers[0].Image = strings.Replace(pod.Spec.Containers[0].Image, "/unmirrored/", "/", 1)
		}
		return nil
	})
	return func(tag string) string { return s.Registry.Image("unmirrored/" + s.namespace + ":" + tag) }
}

func TestUpdateWritesTheImageThatANewPodWouldGet(t *testing.T) {
	onBoth(t, func(s *scene) {
		unmirrored := s.mirrorNewPods()
		web := s.runningSet(2, image(unmirrored("v1")), pullFirst, grace(1))
		before := s.pods()
		web.edit(image(unmirrored("v2")))
		web.awaitDone()
		s.expectSamePods(before)
		s.expectRestarts(1)
		s.expectRunning(s.Registry.Image(s.namespace+":v2"), "v2")
	})
}

func TestFullQuotaThatHidesTheMirrorReplacesThePod(t *testing.T) {
	s := simulated(t)
	unmirrored := s.mirrorNewPods()
	web := s.runningSet(1, image(unmirrored("v1")))
	s.setQuota(corev1.ResourcePods, "1")
	verify := s.forbidDrains()
	web.edit(image(unmirrored("v2")))
	web.awaitDone()
	verify()
	s.expectRunning(s.Registry.Image(s.namespace+":v2"), "v2")
}

func TestMirrorThatSkipsDryRunsReplacesThePod(t *testing.T) {
	s := simulated(t)
	s.needsKubernetes("1.34") // before that, a pod does not show that nobody has edited it
	s.admitRequests(func(pod *corev1.Pod, request *admissionv1.AdmissionRequest) error {
		if request.Operation == admissionv1.Create && !*request.DryRun {
			pod.Spec.Containers[0].Image = s.Registry.Image("library/" + pod.Spec.Containers[0].Image)
		}
		return nil
	})
	web := s.runningSet(1)
	web.edit(image("web:v2"))
	web.awaitDone()
	if got := s.pods()[0].Spec.Containers[0].Image; got != s.Registry.Image("library/web:v2") {
		s.Errorf("the pod has the image %s", got)
	}
}

func TestResourcesThatAdmissionSetsAreKeptThroughAResize(t *testing.T) {
	s := simulated(t)
	s.needsResize()
	s.admitPods(func(pod *corev1.Pod, creating bool) error {
		if requested := pod.Spec.Containers[0].Resources.Requests; creating && requested != nil {
			requested["cpu"] = *resource.NewMilliQuantity(requested.Cpu().MilliValue()/2, resource.DecimalSI)
		}
		return nil
	})
	web := s.runningSet(1, requests("20m", "16Mi"))
	before := s.pods()
	web.edit(requests("60m", "16Mi"))
	web.awaitDone()
	s.expectSamePods(before)
	if got := s.pods()[0].Spec.Containers[0].Resources.Requests.Cpu().String(); got != "30m" {
		s.Errorf("the pod asks for %s, and a new one would for 30m", got)
	}
}

func TestResizeBeyondTheQuotaDrainsNoPod(t *testing.T) {
	s := simulated(t)
	s.needsResize()
	web := s.runningSet(2, requests("10m", "16Mi"))
	s.setQuota(corev1.ResourceRequestsMemory, "40Mi")
	verify := s.forbidDrains()
	web.edit(requests("10m", "32Mi"))
	web.awaitProgress(v1alpha1.ReasonFailedUpdatePodInPlace, "exceeded quota")
	verify()
	get(s.kubectl("", "delete", "resourcequota", "quota"))(s)
	web.awaitDone()
}

func inject(pod *corev1.Pod, image string) {
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
		Name:  "x-proxy",
		Image: image,
		Args:  []string{"pause"},
	})
}

func TestAnnotationThatSteersAnInjectorReplacesThePod(t *testing.T) {
	s := simulated(t)
	s.admitPods(func(pod *corev1.Pod, creating bool) error {
		if creating && pod.Annotations["mesh"] == "on" {
			inject(pod, "web:v3")
		}
		return nil
	})
	web := s.runningSet(1)
	web.edit(podAnnotation("mesh", "on"))
	web.awaitDone()
	s.awaitEvent("SuccessfulUpdatePodReCreate", "admission would build a different pod")
	before := s.pods()
	if containers := before[0].Spec.Containers; len(containers) != 2 {
		s.Errorf("the containers are %v", containers)
	}
	web.edit(podAnnotation("note", "mere metadata"))
	web.awaitDone()
	s.expectSamePods(before)
}

func TestUpdateAfterAnInjectorsUpgradeReplacesThePod(t *testing.T) {
	s := simulated(t)
	var proxy atomic.Value
	proxy.Store("web:v1")
	s.admitPods(func(pod *corev1.Pod, creating bool) error {
		if creating {
			inject(pod, proxy.Load().(string))
		}
		return nil
	})
	web := s.runningSet(1)
	proxy.Store("web:v3")
	web.edit(image("web:v2"))
	web.awaitDone()
	if got := s.pods()[0].Spec.Containers[1].Image; got != "web:v3" {
		s.Errorf("the proxy has the image %s", got)
	}
}

func TestInjectorThatNeverBuildsTheSamePodTwiceAllowsInPlace(t *testing.T) {
	s := simulated(t)
	var calls atomic.Int32
	s.admitPods(func(pod *corev1.Pod, creating bool) error {
		if creating {
			pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NONCE", Value: fmt.Sprint(calls.Add(1))}}
		}
		return nil
	})
	web := s.runningSet(1)
	before := s.pods()
	web.edit(image("web:v2"))
	web.awaitDone()
	s.expectSamePods(before)
}

func TestWebhookThatIsDownHoldsTheRolloutWithoutFailingIt(t *testing.T) {
	s := simulated(t)
	var down atomic.Bool
	s.admitPods(func(*corev1.Pod, bool) error {
		if down.Load() {
			return errWebhookDown
		}
		return nil
	})
	web := s.runningSet(2)
	down.Store(true)
	verify := s.holdBudgets(2, 2)
	web.edit(image("web:v2"))
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "waiting for", "failed calling webhook")
	verify()
	down.Store(false)
	web.awaitDone()
}

func TestWebhookThatGoesDownInTheGracePeriodStrandsNoPod(t *testing.T) {
	s := simulated(t)
	var down atomic.Bool
	s.admitRequests(func(_ *corev1.Pod, request *admissionv1.AdmissionRequest) error {
		if request.Operation == admissionv1.Update && !*request.DryRun {
			down.Store(true)
		}
		if down.Load() {
			return errWebhookDown
		}
		return nil
	})
	web := s.runningSet(1, grace(1))
	web.edit(image("web:v2"))
	s.eventually(func() error { return expect(down.Load(), "the update has not been written") })
	s.awaitPod("back in service", func(pod *corev1.Pod) bool {
		return podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
	})
	web.awaitCounts(1, 1, 0)
	s.expectRestarts(0)
}
