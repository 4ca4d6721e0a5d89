package e2e

import (
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

func (s *scene) applyPolicies() {
	s.Helper()
	s.script("apply-policies.sh")
	s.must(s.AwaitPolicies(s.ctx, s.namespace, true))
}

func (s *scene) startInstalledController(flags ...string) *cluster.Server {
	s.Helper()
	flags = append(append(s.asControllerAccount(), "--leader-elect=false"), flags...)
	return get(s.StartController(s.ctx, flags...))(s)
}

func (s *scene) awaitLog(server *cluster.Server, parts ...string) {
	s.Helper()
	s.eventually(func() error { return containsAll(server.Log(), parts...) })
}

// expectUpdateInPlace gives the workload a new image.
func (w workload) expectUpdateInPlace(name string) {
	w.Helper()
	before := w.ownPods()
	w.edit(image(name))
	w.awaitDone()
	if kept := w.keptPods(before); len(kept) != len(before) {
		w.Errorf("of %d pods, only %v were kept", len(before), kept)
	}
}

func TestWorkloadControllerInstallsAloneAndLeavesNothingHeld(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true, SimulatedNodes: 1})
	if crds := s.install("manifests/workloads-only"); crds != "rolloutpolicies rolloutstates" {
		s.Errorf("it installs %s", crds)
	}
	s.applyPolicies()
	controller := s.startInstalledController("--controllers=workload")
	s.awaitLog(controller, "without pulling first")
	web := s.runningWorkload(deploymentKind, 2, pullFirst)
	web.expectUpdateInPlace("web:v2")
	controller.Kill()

	// Another process serves ImagePullJobs, as OpenKruise would.
	s.kubectlOK("apply", "-f", "manifests/crds/", "-f", "manifests/parts/images/namespace.yaml",
		"-f", "manifests/parts/images/rbac.yaml")
	s.kubectlOK("wait", "--for=condition=Established", "crd", "--all")
	s.kubectlOK("create", "clusterrolebinding", "daemon",
		"--clusterrole=cluster-admin", "--user="+string(cluster.Daemon))
	get(s.StartController(s.ctx, "--kubeconfig="+s.Kubeconfig(cluster.Admin), "--leader-elect=false",
		"--controllers=imagepulljob,nodeimage"))(s)
	nodes := s.newFleet(1).with("web:v1")
	controller = s.startInstalledController("--controllers=workload")
	db := s.runningWorkload(statefulSetKind, 1, named("db"), nodes.hosts, pullFirst, gracePeriod("5"))
	db.edit(image("web:typo"))
	db.awaitProgress(v1alpha1.ReasonImageNotFound)

	// The uninstall meets a drained pod and a held Deployment.
	db.edit(image("web:v2"))
	drained := s.awaitPod("in its grace period", inGracePeriod)
	controller.Kill()
	web.edit(image("web:v3"))
	web.expectHeld()
	s.undeploy("manifests/workloads-only")
	web.awaitRolledOut()
	s.awaitServing(drained.Name)
	s.must(expect(s.pod(drained.Name).UID == drained.UID, "the drained pod was replaced"))
	web.edit(image("web:v1"))
	web.awaitRolledOut()
}

func TestWorkloadControllerUnderOlderManifestsAndBesideOpenKruise(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true, SimulatedNodes: 1})
	s.install(filepath.Join(s.released().Source, "manifests"))
	controller := s.startInstalledController()
	s.awaitLog(controller, "Not running the workload controller")
	set := s.runningSet(1, named("set"))
	controller.Kill()

	s.install("manifests")
	s.applyPolicies()
	lease := s.holdOpenKruiseLease()
	controller = s.startInstalledController()
	s.awaitLog(controller, "kruise-system/kruise-manager")
	set.edit(replicas(2))
	web := s.runningWorkload(deploymentKind, 2)
	web.expectUpdateInPlace("web:v2")
	if object := set.object(); object.Status.ObservedGeneration == object.Generation {
		s.Errorf("Berth has synced a CloneSet beside OpenKruise: %+v", object.Status)
	}

	lease.Spec.LeaseDurationSeconds = new(int32(1))
	get(s.Kube.CoordinationV1().Leases(lease.Namespace).Update(s.ctx, lease, metav1.UpdateOptions{}))(s)
	set.awaitDone()
	web.expectUpdateInPlace("web:v3")
}

// checkHelmUninstallReleases needs Berth's image in the registry, and no controller.
func checkHelmUninstallReleases(s *scene) {
	s.helm("install berth charts/berth --create-namespace --take-ownership --force-conflicts " +
		"--set=cloneSet=false,images=false,workloads=true,controller.replicas=0")
	web := s.newWorkload(deploymentKind, 1)
	web.awaitRolledOut()
	web.edit(image("web:v2"))
	web.expectHeld()

	s.helm("uninstall berth")
	s.must(expect(!web.deployment().Spec.Paused, "Helm has returned, and the Deployment is still paused"))
	web.awaitRolledOut()
	s.awaitPod("that serves web:v2", serves("web:v2"))
}
