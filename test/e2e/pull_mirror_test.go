package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

// behindEmptyMirror returns another name for this test's repository, for which the real node's containerd first asks
// a mirror that answers 404 to everything. Both the mirror and the origin are the test registry.
func (s *scene) behindEmptyMirror() (host, repository string) {
	s.Helper()
	host = s.namespace + ".invalid"
	dir := filepath.Join(s.Dir, "hosts", host)
	hosts := fmt.Sprintf("server = %q\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n",
		"http://"+s.Registry.Host, "http://"+s.Registry.Host+"/v2/empty-mirror")
	s.must(os.MkdirAll(dir, 0o700))
	s.must(os.WriteFile(filepath.Join(dir, "hosts.toml"), []byte(hosts), 0o600))
	return host, host + "/" + s.namespace
}

func (s *scene) awaitPodWithImage(image string) {
	s.Helper()
	s.awaitPod("with "+image, func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image })
}

func TestPrivateImageBehindAMirrorIsNotTakenForMissing(t *testing.T) {
	s := onRealNode(t)
	_, repository := s.behindEmptyMirror()
	s.unique("first")
	s.unique("second")
	web := s.runningSet(3, pullFirst, image(repository+":first"), budgets("2", "0"))
	s.repository().Protect("password")

	// The kubelet may have a login that the daemon lacks, so one pod tries.
	verify := s.holdBudgets(2, 3)
	web.edit(image(repository + ":second"))
	s.awaitPodWithImage(repository + ":second")
	job{s, s.awaitJobs(1)[0].Name}.await(func(status *v1alpha1.ImagePullJobStatus) error {
		return expect(len(status.Errors) == 1 && status.Errors[0].Reason == v1alpha1.PullDenied, "not denied")
	})
	verify()
	s.repository().Protect("")
	web.awaitDone()
}

func TestMistypedPrivateTagBehindAMirrorLosesNoPod(t *testing.T) {
	s := onRealNode(t)
	host, repository := s.behindEmptyMirror()
	s.unique("first")
	s.repository().Protect("password")
	get(s.kubectl("", "create", "secret", "docker-registry", "login",
		"--docker-server="+host, "--docker-username=user", "--docker-password=password"))(s)
	web := s.runningSet(2, pullFirst, image(repository+":first"), func(c *v1alpha1.CloneSet) {
		c.Spec.Template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "login"}}
	})

	// Checking the login must not fetch what the running tag has since been moved to.
	before := s.idOnNode(repository + ":first")
	s.push("first", s.namespace+" moved")
	verify := s.holdBudgets(2, 2)
	web.edit(image(repository + ":typo"))
	web.awaitProgress(v1alpha1.ReasonImageNotFound, ":typo")
	verify()
	if s.idOnNode(repository+":first") != before {
		s.Error("the running tag was pulled again")
	}
}

func TestNotFoundInAnUnknownRepositoryLetsOnePodTry(t *testing.T) {
	s := onRealNode(t)
	_, repository := s.behindEmptyMirror()
	s.unique("private")
	s.repository().Protect("password")
	web := s.runningSet(3, pullFirst, budgets("2", "0"))
	verify := s.holdBudgets(2, 3)
	web.edit(image(repository + ":private"))
	s.awaitPodWithImage(repository + ":private")
	web.resync()
	verify()
}

// CRI-O refuses a short name if more than one of its search registries could serve it.
func TestRuntimeIsGivenFullImageNames(t *testing.T) {
	f := simulated(t).newFleet(0)
	node := f.addNode()
	strict := &simnode.Runtime{Resolve: f.Registry.Digest}
	strict.Pulling = func(_ context.Context, request *runtimeapi.PullImageRequest) error {
		name := request.GetImage().GetImage()
		return expect(name == "docker.io/library/web:v1", "short name %s is ambiguous", name)
	}
	f.Cleanup(get(f.SimulateDaemon(node, strict))(f.scene))
	f.must(f.AwaitDaemon(f.ctx, node))
	f.newJob("job", "docker.io/library/web:v1", attempts(60, 0)).awaitEnd(v1alpha1.JobComplete)
}
