package e2e

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

func (s *scene) awaitJobs(count int) (jobs []v1alpha1.ImagePullJob) {
	s.Helper()
	s.eventually(func() error {
		jobs = get(s.jobs().List(s.ctx, metav1.ListOptions{}))(s).Items
		return expect(len(jobs) == count, "there are %d jobs, want %d", len(jobs), count)
	})
	return jobs
}

func TestMistypedTagLosesNoPodAndResumesWhenPushed(t *testing.T) {
	s := onRealNode(t)
	first := s.unique("first")
	second := s.Registry.Image(s.namespace + ":second")
	web := s.runningSet(2, pullFirst, image(first), budgets("1", "1"))
	before := s.pods()
	verify := s.holdBudgets(2, 2)
	web.edit(image(second))
	web.awaitProgress(v1alpha1.ReasonImageNotFound, second, cluster.RealNodeName, "not found")
	s.awaitPulls("second", 2)
	web.awaitProgress(v1alpha1.ReasonImageNotFound)
	web.edit(image("Not Valid"))
	web.awaitProgress(v1alpha1.ReasonImageNotFound, "Not Valid", "invalid image reference")
	web.edit(image(second))
	web.awaitProgress(v1alpha1.ReasonImageNotFound, second)
	verify()

	s.unique("second")
	web.awaitDone()
	s.expectSamePods(before)
	s.expectRunning(second, s.namespace+"second")
	s.awaitJobs(0)

	// The way back is pulled again.
	release := s.repository().Hold()
	verify = s.holdBudgets(2, 2)
	web.edit(image(first))
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "waiting for node node-1 to pull "+first)
	verify()
	release()
	web.awaitDone()
}

func TestPullFirstUsesThePodsAndTheAccountsSecrets(t *testing.T) {
	s := onRealNode(t)
	s.repository().Protect("right")
	s.login("of-pod", "wrong")
	s.login("of-account", "right")
	get(s.kubectl("", "patch", "serviceaccount", "default", "-p", `{"imagePullSecrets":[{"name":"of-account"}]}`))(s)
	web := s.runningSet(1, pullFirst, paused(true), func(c *v1alpha1.CloneSet) {
		c.Spec.Template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "of-pod"}}
		c.Spec.Template.Spec.Containers[0].ImagePullPolicy = corev1.PullIfNotPresent
	})
	private := s.unique("private")
	web.edit(image(private))
	pull := s.awaitJobs(1)[0]
	job{s, pull.Name}.awaitCounts([4]int32{1, 0, 1, 0})
	if !slices.Equal(pull.Spec.PullSecrets, []string{"of-pod", "of-account"}) {
		s.Errorf("the job has the secrets %v", pull.Spec.PullSecrets)
	}
	web.edit(paused(false))
	web.awaitDone()
	s.awaitJobs(0)
	s.awaitCopy("")
}

func TestRewrittenImageNameIsWhatIsPulled(t *testing.T) {
	s := onRealNode(t)
	s.admitPods(func(pod *corev1.Pod, _ bool) error {
		c := &pod.Spec.Containers[0]
		c.Image = strings.Replace(c.Image, "alias:", s.Registry.Image(s.namespace)+":", 1)
		return nil
	})
	s.unique("a")
	web := s.runningSet(3, pullFirst, image("alias:a"), budgets("2", "0"))

	// The daemon's failure proves nothing here, so one pod tries, though two could.
	verify := s.holdBudgets(2, 3)
	web.edit(image("alias:b"))
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "ImagePull")
	web.resync()
	verify()
	if pulled := s.awaitJobs(1)[0].Spec.Image; pulled != s.Registry.Image(s.namespace+":b") {
		s.Errorf("the job pulls %s", pulled)
	}
	s.unique("c")
	web.edit(image("alias:c"))
	web.awaitDone()
}

func TestDeniedDaemonLetsTheKubeletTry(t *testing.T) {
	f := simulated(t).newFleet(0)
	node := f.addNode()
	deny := func(context.Context, *runtimeapi.PullImageRequest) error { return errors.New("pull access denied") }
	f.Cleanup(get(f.SimulateDaemon(node, &simnode.Runtime{Pulling: deny}))(f.scene))
	f.must(f.AwaitDaemon(f.ctx, node))
	web := f.runningSet(4, pullFirst, f.hosts, budgets("3", "0"))
	f.behave(simnode.Behaviour{Unready: hasImage("web:v2")})
	web.edit(image("web:v2"))
	web.awaitCounts(4, 3, 1)
	web.resync()
	web.awaitCounts(4, 3, 1)
	f.behave(simnode.Behaviour{})
	web.awaitDone()
}

func TestPullsRunAheadOfTheRollout(t *testing.T) {
	f := simulated(t).newFleet(4)
	web := f.runningSet(8, pullFirst, f.hosts, grace(3600),
		annotation(v1alpha1.ImagePreDownloadParallelismAnnotation, "1"),
		annotation(v1alpha1.ImagePreDownloadTimeoutAnnotation, "77"))
	web.edit(image("web:v2"))
	if draining := f.awaitPod("in its grace period", inGracePeriod); !f.runtimes[draining.Spec.NodeName].Has("web:v2") {
		f.Error("a pod was drained before its node had the image")
	}
	for _, pod := range f.pods() {
		f.eventually(func() error {
			return expect(f.runtimes[pod.Spec.NodeName].Has("web:v2"), "%s lacks the image", pod.Spec.NodeName)
		})
	}
	if _, most, _ := f.counts(); most != 1 || *f.awaitJobs(1)[0].Spec.PullPolicy.TimeoutSeconds != 77 {
		f.Errorf("%d pulls ran at once, for %+v", most, f.awaitJobs(1)[0].Spec)
	}

	web.edit(annotation(v1alpha1.PullFirstAnnotation, "no"))
	web.awaitCondition(v1alpha1.CloneSetConditionInvalidAnnotation, "InvalidAnnotation",
		v1alpha1.PullFirstAnnotation, `"no"`)
	web.edit(annotation(v1alpha1.PullFirstAnnotation, "false"))
	f.awaitJobs(0)
}

func TestRolloutGoesOnWhereNoDaemonCanHelp(t *testing.T) {
	t.Parallel()
	t.Run("no daemon", func(t *testing.T) {
		s := simulated(t)
		web := s.runningSet(2, pullFirst)
		web.edit(image("web:v2"))
		web.awaitDone()
		if creations := s.countRequests()["create imagepulljobs"]; creations > 0 {
			s.Errorf("%d jobs were created", creations)
		}
	})
	t.Run("silent daemon", func(t *testing.T) {
		f := simulated(t).newFleet(1)
		web := f.runningSet(2, pullFirst, f.hosts)
		f.stops[f.nodes[0]]()
		web.edit(image("web:v2"))
		web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "to pull web:v2")
		web.awaitDone()
	})
	t.Run("policy Never", func(t *testing.T) {
		f := simulated(t).newFleet(1)
		f.Cleanup(f.hold("web:v2"))
		neverPull := container(func(c *corev1.Container) { c.ImagePullPolicy = corev1.PullNever })
		web := f.runningSet(2, pullFirst, f.hosts, neverPull)
		web.edit(image("web:v2"))
		web.awaitDone()
	})
}

// brokenJobWebhook names a Service that does not exist, so each write of a namespace's jobs gets a 500.
const brokenJobWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: jobs-of-NAMESPACE}
webhooks:
- name: jobs.berth.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: NAMESPACE, name: absent}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
  rules: [{apiGroups: [apps.kruise.io], apiVersions: ["*"], resources: [imagepulljobs], operations: [CREATE]}]
`

func TestRolloutGoesOnWhileItsJobCannotBeWritten(t *testing.T) {
	f := simulated(t).newFleet(1)
	web := f.runningSet(2, pullFirst, f.hosts)
	get(f.kubectl(strings.ReplaceAll(brokenJobWebhook, "NAMESPACE", f.namespace), "apply", "-f", "-"))(f.scene)
	f.eventually(func() error {
		output, _ := f.applyImageObject("ImagePullJob", "probe", "image: a", "--dry-run=server")
		return containsAll(output, "failed calling webhook")
	})
	web.edit(image("web:v2"))
	f.awaitEvent("FailedCreateImagePullJob", "without pulling first", "failed calling webhook")
	web.awaitDone()
}
