package e2e

import (
	"testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

// releaseWeb installs or upgrades a chart with one CloneSet, "web", and waits for it as Helm does.
func (s *scene) releaseWeb(flags ...string) (string, error) {
	s.Helper()
	args := []string{"upgrade", "--install", "web", "test/e2e/testdata/webchart", "--namespace", s.namespace, "--wait"}
	args = append(args, "--timeout="+patience.String())
	if !s.real {
		args = append(args, "--set=nodeName="+simnode.Name(0))
	}
	return s.tool("helm", "", append(args, flags...)...)
}

func (s *scene) expectReleaseToFail(cause string, flags ...string) {
	s.Helper()
	output, err := s.releaseWeb(flags...)
	if err == nil {
		s.Fatalf("Helm reports success:\n%s", output)
	}
	s.must(containsAll(output, cause))
}

// expectDeployed does not wait: Helm must have done that.
func (s *scene) expectDeployed(image, version string) {
	s.Helper()
	web := set{s, "web"}.object()
	done := web.Status.ObservedGeneration == web.Generation && web.Status.UpdatedAvailableReplicas == 2
	if !done || web.Spec.Template.Spec.Containers[0].Image != image {
		s.Fatalf("Helm has returned, and the set is %+v", web)
	}
	s.expectRunning(image, version)
}

func TestHelmWaitsForThePodsAndRollsBackAMissingTag(t *testing.T) {
	s := onRealNode(t)
	// The daemon believes "not found" only of a repository in which it knows another image.
	first := s.push("first", "v1")
	second := s.push("second", "v2")
	missing := "--set=image=" + s.Registry.Image(s.namespace+":missing")
	const rollBack, impatient = "--rollback-on-failure", "--set=progressDeadlineSeconds=3"

	s.expectReleaseToFail("uninstalled", rollBack, missing, impatient)
	s.eventually(func() error { return expect(len(s.pods()) == 0, "the failed release has left pods") })

	get(s.releaseWeb(rollBack, "--set=image="+first))(s)
	s.expectDeployed(first, "v1")
	get(s.releaseWeb(rollBack, "--set=image="+second))(s)
	s.expectDeployed(second, "v2")

	// The daemon finds out before any pod is touched.
	verify := s.holdBudgets(2, 2)
	s.expectReleaseToFail("rolled back", rollBack, missing)
	s.awaitEvent(v1alpha1.ReasonImageNotFound)
	s.expectDeployed(second, "v2")
	verify()

	// Here only the kubelet does, and the rollback has a broken pod to replace.
	s.expectReleaseToFail("rolled back", rollBack, missing, impatient, "--set=type=ReCreate")
	s.expectDeployed(second, "v2")
}

func TestHelmWaitsForAControllerThatIsStopped(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	const timedOut = "deadline exceeded"
	s.expectReleaseToFail(timedOut, "--timeout=3s")
	web := set{s, "web"}
	if status := web.object().Status; status.Condition(v1alpha1.CloneSetConditionReconciling) == nil {
		s.Fatalf("a new set has the status %+v", status)
	}

	controller := get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	get(s.releaseWeb())(s)
	s.expectDeployed("web:v1", "v1")

	controller.Kill()
	s.expectReleaseToFail(timedOut, "--timeout=3s", "--set=image=web:v2")
}
