package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

var (
	keepsWarm    = annotation(berthv1alpha1.KeepWarmAnnotation, "true")
	startupTaint = corev1.Taint{Key: v1alpha1.StartupTaint, Effect: corev1.TaintEffectNoSchedule}
)

// newWarm creates a workload of any of the four kinds that has not opted in, and returns a way to edit it.
func (s *scene) newWarm(kind workloadKind, edits ...edit) func(...edit) {
	s.Helper()
	edits = append([]edit{keepsWarm}, edits...)
	if kind == cloneSetKind {
		return s.newSet(0, edits...).edit
	}
	return s.newWorkload(kind, 0, append(edits, optOut)...).edit
}

// awaitWarm waits until the namespace's jobs are for just these images, and each has them on so many nodes.
func (s *scene) awaitWarm(nodes int32, images ...string) {
	s.Helper()
	s.eventually(func() error {
		var warm []string
		jobs := get(s.jobs().List(s.ctx, metav1.ListOptions{}))(s).Items
		for _, job := range jobs {
			if job.Status.Desired == nodes && job.Status.Succeeded == nodes {
				warm = append(warm, job.Spec.Image)
			}
		}
		slices.Sort(warm)
		return expect(len(jobs) == len(images) && slices.Equal(warm, images), "%v of %d are warm", warm, len(jobs))
	})
}

// awaitListed waits until the list's status has so many images as pulled. Only those are kept for a rollback.
func (s *scene) awaitListed(kind workloadKind, images int) {
	s.Helper()
	s.eventually(func() error {
		list := get(s.listJobs().Get(s.ctx, strings.ToLower(string(kind))+"-web", metav1.GetOptions{}))(s)
		return expect(len(list.Status.PulledImages) == images, "the list has %+v", list.Status)
	})
}

func TestKeepWarmFollowsTheTemplateAndItsPlacement(t *testing.T) {
	onEveryKind(t, func(s *scene, kind workloadKind) {
		f := s.newFleet(1)
		tolerated := f.addNode(corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule})
		ruledOut := f.addNode(corev1.Taint{Key: "other", Effect: corev1.TaintEffectNoExecute})
		f.startDaemon(tolerated)
		f.startDaemon(ruledOut)
		tolerates := func(c *v1alpha1.CloneSet) {
			spec := &c.Spec.Template.Spec
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: "gpu", Operator: "Exists"})
		}
		edit := s.newWarm(kind, f.hosts, tolerates)
		s.awaitWarm(2, "web:v1")
		s.must(expect(!f.runtimes[ruledOut].Has("web:v1"), "a taint that is not tolerated was passed over"))
		s.awaitListed(kind, 1)

		// A revision that no node could pull is not the one to keep for a rollback.
		edit(image("web:typo"))
		s.eventually(func() error {
			output, _ := s.tool("kubectl-berth", "", "images", "--missing", "--namespace", s.namespace)
			return containsAll(output, "web:typo", "NotFound: ", "not asked, since ", "2 of 4 present")
		})
		edit(image("web:v2"))
		s.awaitWarm(2, "web:v1", "web:v2")
		s.awaitListed(kind, 2)
		edit(image("web:v3"))
		s.awaitWarm(2, "web:v2", "web:v3")

		edit(annotation(berthv1alpha1.KeepWarmAnnotation, "yes"))
		s.awaitWarm(0)
		s.eventually(func() error {
			const message = `jsonpath={.items[0].status.conditions[?(@.type=="InvalidAnnotation")].message}`
			return containsAll(get(s.kubectl("", "get", "imagelistpulljobs", "-o", message))(s), `keep-warm is "yes"`)
		})
		edit(withoutAnnotation(berthv1alpha1.KeepWarmAnnotation))
		s.eventually(func() error {
			return expect(len(get(s.listJobs().List(s.ctx, metav1.ListOptions{}))(s).Items) == 0, "the list remains")
		})
		for _, write := range s.writes() {
			if strings.HasPrefix(write.Resource, strings.ToLower(string(kind))) && kind != cloneSetKind {
				s.Errorf("Berth wrote to the workload: %+v", write)
			}
		}
	})
}

func TestKeepWarmPullsWithThePodsSecretsForItsRuntime(t *testing.T) {
	f := simulated(t).newFleet(1)
	class := "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: kata, metadata: {name: " + f.namespace +
		"}, scheduling: {nodeSelector: {test: " + f.namespace + "}}}"
	get(f.kubectl("---\n"+class, "apply", "-f", "-"))(f.scene)
	f.login("of-pod", "a")
	f.login("of-account", "b")
	f.mergePatch("serviceaccount/default", `{"imagePullSecrets": [{"name": "of-account"}]}`)
	f.newWarm(deploymentKind,
		func(c *v1alpha1.CloneSet) { c.Spec.Template.Spec.NodeSelector = nil },
		inPod(`{runtimeClassName: `+f.namespace+`, imagePullSecrets: [{name: of-pod}],
  initContainers: [{name: setup, image: "web:v2"}, {name: local, image: "web:local", imagePullPolicy: Never}]}`))
	f.awaitWarm(1, "web:v1", "web:v2")

	secrets := f.awaitJobs(2)[0].Spec.PullSecrets
	f.must(expect(slices.Equal(secrets, []string{"of-pod", "of-account"}), "the secrets are %v", secrets))
	f.mu.Lock()
	defer f.mu.Unlock()
	request := f.requests[0]
	passed := request.Image.RuntimeHandler == "kata" && request.SandboxConfig.Metadata.Namespace == f.namespace
	f.must(expect(passed, "the request is %v", request))
}

func (s *scene) isStarting(node string) bool {
	s.Helper()
	taints := get(s.Kube.CoreV1().Nodes().Get(s.ctx, node, metav1.GetOptions{}))(s).Spec.Taints
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&startupTaint) })
}

func (s *scene) awaitNodeEvent(node, reason string, parts ...string) {
	s.Helper()
	selector := "--field-selector=involvedObject.name=" + node + ",reason=" + reason
	s.eventually(func() error { return containsAll(s.kubectlOK("get", "events", "-A", selector), parts...) })
}

func TestNewNodeWaitsForItsImagesOrItsDeadline(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	s.kubectlOK("apply", "-k", "manifests/parts/images")
	controller := get(s.StartController(s.ctx, append(s.asControllerAccount(), "--leader-elect=false")...))(s)
	verify := s.holdPromises()
	f := s.newFleet(1)
	s.newWarm(deploymentKind, f.hosts, inPod(`initContainers: [{name: setup, image: "web:v2"}]`))
	s.newJob("standing", "web:v3", forever)
	s.awaitWarm(1, "web:v1", "web:v2", "web:v3")
	s.newJob("typo", "web:typo", forever).awaitCounts([4]int32{1, 0, 0, 1})

	release := f.hold("web:v2")
	node := f.addNode(startupTaint)
	f.startDaemon(node)
	s.must(s.AwaitDaemon(s.ctx, node))
	s.eventually(func() error { return expect(s.nodeImage(node).Status.Succeeded == 2, "two images are not there") })
	s.must(expect(s.isStarting(node), "the node was let go too soon"))
	release()
	s.awaitNodeEvent(node, "ImagesReady", "Removed the startup taint")
	s.must(expect(!s.isStarting(node), "the taint remains"))
	generation := s.nodeImage(node).Generation
	s.must(expect(generation == 2, "its NodeImage was written %d times after its creation", generation-1))
	verify()

	// The right to patch nodes serves nothing else.
	const account = "--as=system:serviceaccount:berth-system:berth-controller"
	for _, change := range []string{"label node NODE a=b", "taint node NODE a:NoSchedule", "cordon NODE"} {
		output, _ := s.Kubectl(s.ctx, "", append(strings.Fields(strings.Replace(change, "NODE", node, 1)), account)...)
		s.must(containsAll(output, "Berth may only remove its startup taint"))
	}

	controller.Kill()
	get(s.StartController(s.ctx, "--leader-elect=false", "--startup-taint-timeout=3s"))(s)
	withoutDaemon := f.addNode(startupTaint)
	s.awaitNodeEvent(withoutDaemon, "StartupTimedOut", "after 3s, without web:v1, web:v2, web:v3")
	s.must(expect(!s.isStarting(withoutDaemon), "the taint remains"))
}
