package e2e

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/programs"
)

func (s *scene) released() programs.Tree {
	s.Helper()
	if s.Sandbox.NoReleased != "" {
		s.Fatal(s.Sandbox.NoReleased)
	}
	return s.Sandbox.Released
}

// An upgradeCase brings a workload into some state under the released Berth. It returns the rest of the story, which
// runs after the upgrade.
type upgradeCase func(*scene) (finish func())

// Not parallel: the released Berth runs meanwhile, in place of the shared processes.
func TestUpgradeFromTheRelease(t *testing.T) {
	s := newScene(t, shared, true)
	s.switchToReleased()

	cases := map[string]upgradeCase{
		"at rest":                    upgradeAtRest,
		"at a partition":             upgradeAtPartition,
		"in the grace period":        upgradeInGracePeriod,
		"in a hook":                  upgradeInHook,
		"while the kubelet pulls":    upgradeWhileKubeletPulls,
		"while a rollout pulls":      upgradeWhileRolloutPulls,
		"while a job pulls":          upgradeWhileJobPulls,
		"with a restart yet to come": upgradeBeforeRestart,
	}
	finishes := map[string]func(){}
	for name, begin := range cases {
		scene := newScene(t, shared, true)
		t.Logf("%s: beginning in %s", name, scene.namespace)
		finishes[name] = begin(scene)
	}
	skewed := newScene(t, shared, true)
	web := skewed.runningSet(1)

	// The roles stay as released, because new binaries must not need more.
	s.kubectlOK("apply", "-f", "manifests/crds/")
	sharedController.Kill()
	s.must(startSharedController(s.ctx, "--leader-elect=false"))

	// A DaemonSet rolls more slowly than a Deployment, so the new controller must work with the old daemon.
	before := skewed.pods()
	web.edit(pullFirst, image("web:v2"))
	web.awaitDone()
	skewed.expectSamePods(before)
	skewed.expectRestarts(1)

	sharedDaemon.Kill()
	s.must(startSharedDaemon(s.ctx))
	for name, finish := range finishes {
		t.Logf("%s: finishing", name)
		finish()
	}
}

// switchToReleased puts the released CRDs, roles and servers in place of the checkout's until the test ends.
func (s *scene) switchToReleased() {
	s.Helper()
	manifests := filepath.Join(s.released().Source, "manifests")
	sharedController.Kill()
	sharedDaemon.Kill()
	s.Cleanup(func() {
		ctx := context.WithoutCancel(s.ctx)
		if s.Failed() {
			s.Logf("the controller's log ends:\n%s", sharedController.Tail())
		}
		sharedController.Kill()
		sharedDaemon.Kill()
		s.must(s.ApplyCRDsAndRoles(ctx, "manifests"))
		s.must(startSharedController(ctx, "--leader-elect=false"))
		s.must(startSharedDaemon(ctx))
	})
	s.must(s.ApplyCRDsAndRoles(s.ctx, manifests))
	sharedController = get(s.StartReleasedController(s.ctx, "--leader-elect=false"))(s)
	sharedDaemon = get(s.StartReleasedDaemon(s.ctx, "--max-concurrent-pulls=16"))(s)
	s.must(s.AwaitDaemon(s.ctx, cluster.RealNodeName))
}

// podRun tells one run of a pod's containers from the next, and shows whether the pod was drained in between.
type podRun struct {
	Revision     string
	ContainerIDs []string
	GateOpened   string
}

func (s *scene) podRuns() map[types.UID]podRun {
	s.Helper()
	runs := map[types.UID]podRun{}
	for _, pod := range s.pods() {
		run := podRun{Revision: pod.Labels["controller-revision-hash"]}
		for _, status := range pod.Status.ContainerStatuses {
			run.ContainerIDs = append(run.ContainerIDs, status.ContainerID)
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == v1alpha1.InPlaceUpdateReady {
				run.GateOpened = condition.LastTransitionTime.String()
			}
		}
		runs[pod.UID] = run
	}
	return runs
}

// expectUntouched returns a check that the set has, after a new sync, the revision and containers that it has now.
func (w set) expectUntouched() func() {
	w.Helper()
	// A sync writes its pods before its status, so the status may not name the latest revision yet.
	observed := w.await(func(*v1alpha1.CloneSetStatus) error { return nil })
	revision := observed.UpdateRevision
	runs := w.podRuns()
	return func() {
		w.Helper()
		// The second sync sees whatever the first has started.
		w.resync()
		w.resync()
		if now := w.object().Status.UpdateRevision; now != revision {
			w.Errorf("the update revision changed from %s to %s", revision, now)
		}
		if diff := cmp.Diff(runs, w.podRuns()); diff != "" {
			w.Errorf("the pods changed (-before +after):\n%s", diff)
		}
	}
}

// expectOneRestartEach returns a check that the rollout ends with the pods of now, each restarted once.
func (w set) expectOneRestartEach(image, version string) func() {
	w.Helper()
	pods := w.pods()
	// One pod may be out of service.
	verifyBudgets := w.holdBudgets(len(pods)-1, len(pods))
	return func() {
		w.Helper()
		w.awaitDone()
		verifyBudgets()
		w.expectSamePods(pods)
		w.expectRestarts(1)
		w.expectRunning(image, version)
	}
}

// The released Berth took a changed checksum for mere metadata. That change is past, and must not restart anything now.
func upgradeAtRest(s *scene) func() {
	fractionalMemory := container(func(c *corev1.Container) {
		c.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("0.1Gi")}
	})
	web := s.runningSet(1, pullFirst, fractionalMemory, podAnnotation("checksum/config", "1"))
	web.edit(image("web:v2"))
	web.awaitDone()
	web.edit(podAnnotation("checksum/config", "2"), podAnnotation("kubectl.kubernetes.io/restartedAt", "yesterday"))
	web.awaitDone()
	untouched := web.expectUntouched()
	return func() {
		untouched()
		web.awaitDone()
	}
}

func upgradeAtPartition(s *scene) func() {
	web := s.runningSet(2, partition("1"))
	restartedOnce := web.expectOneRestartEach("web:v2", "v2")
	web.edit(image("web:v2"))
	web.await(func(status *v1alpha1.CloneSetStatus) error {
		return expect(status.UpdatedAvailableReplicas == 1, "the canary is not available")
	})
	untouched := web.expectUntouched()
	return func() {
		untouched()
		web.edit(partition("0"))
		restartedOnce()
	}
}

// endGracePeriod stands in for an hour's wait. A pod keeps the grace period with which its update began.
func (w set) endGracePeriod(name string) {
	w.Helper()
	const key, hour = v1alpha1.InPlaceUpdateGraceAnnotation, `"graceSeconds":3600`
	record := w.pod(name).Annotations[key]
	w.must(containsAll(record, hour))
	w.edit(grace(0))
	w.markPod(name, "annotations", map[string]*string{key: new(strings.Replace(record, hour, `"graceSeconds":1`, 1))})
}

func upgradeInGracePeriod(s *scene) func() {
	web := s.runningSet(2, grace(3600))
	restartedOnce := web.expectOneRestartEach("web:v2", "v2")
	web.edit(image("web:v2"))
	pod := s.awaitPod("in its grace period", inGracePeriod)
	untouched := web.expectUntouched()
	return func() {
		untouched()
		web.endGracePeriod(pod.Name)
		restartedOnce()
	}
}

func upgradeInHook(s *scene) func() {
	web := s.runningSet(1, podLabel("hook", "true"), func(c *v1alpha1.CloneSet) {
		hook := &v1alpha1.LifecycleHook{LabelsHandler: map[string]string{"hook": "true"}, MarkPodNotReady: true}
		c.Spec.Lifecycle = &v1alpha1.Lifecycle{InPlaceUpdate: hook}
	})
	restartedOnce := web.expectOneRestartEach("web:v2", "v2")
	web.edit(image("web:v2"))
	pod := s.awaitState("PreparingUpdate", false)
	untouched := web.expectUntouched()
	return func() {
		untouched()
		s.markPod(pod.Name, "labels", map[string]*string{"hook": new("false")})
		s.awaitState("Updated", true)
		s.markPod(pod.Name, "labels", map[string]*string{"hook": new("true")})
		restartedOnce()
	}
}

// The pod is drained, its spec has the new image, and its old container is gone.
func upgradeWhileKubeletPulls(s *scene) func() {
	web := s.runningSet(2)
	next := s.unique("next")
	restartedOnce := web.expectOneRestartEach(next, s.namespace+"next")
	release := s.repository().Hold()
	web.edit(image(next))
	s.awaitPulls("next", 1)
	return func() {
		web.resync()
		release()
		restartedOnce()
	}
}

// The daemon is pulling, and no pod may be drained until it has finished.
func upgradeWhileRolloutPulls(s *scene) func() {
	web := s.runningSet(2, pullFirst)
	next := s.unique("next")
	restartedOnce := web.expectOneRestartEach(next, s.namespace+"next")
	release := s.repository().Hold()
	web.edit(image(next))
	s.awaitPulls("next", 1)
	untouched := web.expectUntouched()
	return func() {
		s.awaitPulls("next", 2)
		untouched()
		release()
		restartedOnce()
		s.awaitJobs(0)
	}
}

// The released controller has copied the job's pull secret, and the new one must use that copy and remove it.
func upgradeWhileJobPulls(s *scene) func() {
	private := s.unique("private")
	s.repository().Protect("right")
	s.login("login", "right")
	release := s.repository().Hold()
	job := s.newJob("job", private, secrets("login"))
	s.awaitPulls("private", 1)
	return func() {
		release()
		job.awaitEnd(v1alpha1.JobComplete)
		if s.idOnNode(private) == "" {
			s.Errorf("the node lacks %s", private)
		}
		s.awaitCopy("")
	}
}

// The released controller has parked a restart that changes no image, which the new daemon must carry out.
func upgradeBeforeRestart(s *scene) func() {
	web := s.runningSet(1, grace(3600))
	restartedOnce := web.expectOneRestartEach("web:v1", "v1")
	web.edit(podAnnotation(v1alpha1.RestartedAtAnnotation, "now"))
	pod := s.awaitPod("in its grace period", inGracePeriod)
	return func() {
		web.endGracePeriod(pod.Name)
		restartedOnce()
	}
}
