package e2e

import (
	"fmt"
	"strings"
	"testing"
	"text/template"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

// legacy is a set that OpenKruise was updating from web:v1 to web:v2.
type legacy struct {
	set
	UID       types.UID
	Partition int
	Versions  map[int]string
	// Pods maps instance IDs to versions.
	Pods map[string]string
}

func (l legacy) render(name string) string {
	l.Helper()
	var text strings.Builder
	l.must(get(template.ParseFiles("testdata/openkruise.yaml.tmpl"))(l.scene).ExecuteTemplate(&text, name, l))
	return string(get(yaml.YAMLToJSON([]byte(text.String())))(l.scene))
}

func (s *scene) newLegacy(partition int, current string, pods map[string]string) legacy {
	s.Helper()
	l := legacy{set: set{s, "web"}, Partition: partition, Versions: map[int]string{1: "v1", 2: "v2"}, Pods: pods}
	get(s.kubectl(l.render("set"), "create", "-f", "-"))(s)
	l.UID = l.object().UID
	get(s.kubectl(l.render("owned"), "create", "-f", "-"))(s)
	s.mergePatch("clone/web", `{"status": {
		"collisionCount": 2, "currentRevision": "web-hash`+current+`", "updateRevision": "web-hashv2",
		"replicas": 0, "readyReplicas": 0, "availableReplicas": 0, "updatedReplicas": 0, "updatedReadyReplicas": 0,
		"conditions": [{"type": "FailedUpdate", "status": "True", "message": "an old conflict"}]
	}}`, "--subresource=status")
	const openGates = `{"type": "InPlaceUpdateReady", "status": "True"}, {"type": "KruisePodReady", "status": "True"}`
	for id := range pods {
		l.setConditions(id, openGates, "{}")
	}
	return l
}

func (l legacy) setConditions(id, conditions, metadata string) {
	l.Helper()
	patch := []byte(`{"metadata": ` + metadata + `, "status": {"conditions": [` + conditions + `]}}`)
	pods := l.podClient()
	get(pods.Patch(l.ctx, "web-"+id, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"))(l.scene)
}

// beginUpdate makes OpenKruise's first writes of an in-place update.
func (l legacy) beginUpdate(id string, annotations map[string]*string) {
	l.Helper()
	closedGate := fmt.Sprintf(`{"type": "InPlaceUpdateReady", "status": "False", "reason": "StartInPlaceUpdate",
		"lastTransitionTime": %q}`, time.Now().Format(time.RFC3339))
	l.setConditions(id, closedGate, `{"labels": {"controller-revision-hash": "web-hashv2",
		"pod-template-hash": "hashv2", "lifecycle.apps.kruise.io/state": "Updating"}}`)
	l.markPod("web-"+id, "annotations", annotations)
}

// Not parallel, because it stops the shared controller.
func TestTakeoverRestartsNothing(t *testing.T) {
	s := newScene(t, shared, true)
	sharedController.Kill()
	atRest := newScene(t, shared, true).newLegacy(0, "v2", map[string]string{"a": "v2"})
	midway := s.newLegacy(1, "v1", map[string]string{"old": "v1", "done": "v2", "grace": "v1", "applied": "v1"})
	for _, l := range []legacy{atRest, midway} {
		l.eventually(func() error { return expect(l.everyPod(inService), "the pods do not serve") })
	}
	state := `{"revision":"web-hashv2","updateTimestamp":"` + time.Now().Format(time.RFC3339) +
		`","updateImages":true,"lastContainerStatuses":`
	const parked = `{"revision":"web-hashv2","containerImages":{"web":"web:v2"},"graceSeconds":1}`
	midway.beginUpdate("grace", map[string]*string{
		v1alpha1.InPlaceUpdateStateAnnotation: new(state + `null}`),
		v1alpha1.InPlaceUpdateGraceAnnotation: new(parked),
	})
	oldImageID := s.pod("web-applied").Status.ContainerStatuses[0].ImageID
	midway.beginUpdate("applied", map[string]*string{
		v1alpha1.InPlaceUpdateStateAnnotation: new(state + `{"web":{"imageID":"` + oldImageID + `"}}}`),
	})
	get(s.kubectl("", "set", "image", "pod/web-applied", "web=web:v2"))(s)
	s.eventually(func() error {
		drained := !observe.Serving(s.pod("web-grace")) && !observe.Serving(s.pod("web-applied"))
		return expect(drained, "the pods have not left service")
	})
	pull := s.legacyPullJob()
	before := s.pods()
	verify := s.holdBudgets(2, 4)
	verifyAtRest := atRest.holdBudgets(1, 1)

	lease := s.holdOpenKruiseLease()
	s.must(startSharedController(s.ctx, "--leader-elect=false"))
	s.eventually(func() error {
		return containsAll(sharedController.Log(), "Not acting", "kruise-system/kruise-manager")
	})
	if requests := s.countRequests(); len(requests) > 0 {
		s.Errorf("Berth acted beside OpenKruise: %v", requests)
	}
	lease.Spec.LeaseDurationSeconds = new(int32(1))
	get(s.Kube.CoordinationV1().Leases(lease.Namespace).Update(s.ctx, lease, metav1.UpdateOptions{}))(s)

	for _, reapplied := range []bool{false, true} {
		if reapplied {
			get(atRest.kubectl(atRest.render("as written"), "replace", "-f", "-"))(s)
			get(midway.kubectl(midway.render("as written"), "replace", "-f", "-"))(s)
		}
		midway.awaitCounts(4, 4, 3)
		status := midway.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
		keptRevisions := status.UpdateRevision == "web-hashv2" && status.CurrentRevision == "web-hashv1"
		if !keptRevisions || *status.CollisionCount != 2 || atRest.awaitDone().UpdateRevision != "web-hashv2" {
			s.Errorf("the status is %+v", status)
		}
	}
	verify()
	verifyAtRest()
	s.expectSamePods(before)
	atRest.expectRestarts(0)
	for id, want := range map[string]int32{"old": 0, "done": 0, "grace": 1, "applied": 1} {
		if got := s.pod("web-" + id).Status.ContainerStatuses[0].RestartCount; got != want {
			s.Errorf("pod %s restarted %d times, want %d", id, got, want)
		}
	}

	pull.awaitEnd(v1alpha1.JobComplete)
	s.awaitCopy("")
	s.eventually(func() error { return expect(len(pull.object().Finalizers) == 0, "the finalizer stays") })
	if pulls := s.repository().Pulls("legacy"); pulls != 1 {
		s.Errorf("the image was pulled %d times", pulls)
	}
}

// holdOpenKruiseLease makes it look as if OpenKruise's manager were running.
func (s *scene) holdOpenKruiseLease() *coordinationv1.Lease {
	s.Helper()
	s.must(s.CreateNamespace(s.ctx, "kruise-system"))
	return get(s.Kube.CoordinationV1().Leases("kruise-system").Create(s.ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "kruise-manager"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       new("manager"),
			LeaseDurationSeconds: new(int32(3600)),
			RenewTime:            new(metav1.NowMicro()),
		},
	}, metav1.CreateOptions{}))(s)
}

func testTakeoverOfSurgeAndClaims(s *scene) {
	web := s.newLegacy(0, "v1", map[string]string{"a": "v1", "b": "v1", "surge": "v2"})
	claimTemplate := func(size string) edit {
		return func(c *v1alpha1.CloneSet) {
			donor := c.DeepCopy()
			s.claimTemplate("data", size)(donor)
			c.Spec.VolumeClaimTemplates = donor.Spec.VolumeClaimTemplates
		}
	}
	web.edit(replicas(2), budgets("0", "1"), claimTemplate("1Gi"))
	s.storage("false")
	get(s.claimClient().Create(s.ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:            "data-web-a",
			Labels:          map[string]string{"app": "web", v1alpha1.InstanceIDLabel: "a"},
			OwnerReferences: s.pod("web-a").OwnerReferences,
		},
		Spec: web.object().Spec.VolumeClaimTemplates[0].Spec,
	}, metav1.CreateOptions{}))(s)
	web.edit(claimTemplate("2Gi"))
	for _, pod := range s.pods() {
		s.awaitServing(pod.Name)
	}
	s.eventually(func() error {
		return expect(s.claims()[0].Status.Phase == corev1.ClaimBound, "the claim is not bound")
	})
	originals := s.pods()[:2]
	verify := s.holdBudgets(2, 3)

	s.startSoleController()
	s.eventually(func() error { return expect(len(s.pods()) == 2, "the surge is not over") })
	s.expectSamePods(originals)
	web.awaitDone()
	verify()

	// An edit after the takeover is carried out.
	web.edit(claimTemplate("3Gi"))
	web.awaitCondition(v1alpha1.CloneSetConditionFailedUpdate, v1alpha1.ReasonFailedUpdate, "growing claim data-web-a")
}

// legacyPullJob is a job that OpenKruise has dispatched, with a secret copy in the form of its release 1.8.
func (s *scene) legacyPullJob() job {
	s.Helper()
	s.repository().Protect("legacy-password")
	s.login("login", "legacy-password")
	secretCopy := get(s.Kube.CoreV1().Secrets(s.namespace).Get(s.ctx, "login", metav1.GetOptions{}))(s)
	secretCopy.ObjectMeta = metav1.ObjectMeta{
		GenerateName: "login-",
		Annotations: map[string]string{
			"imagepulljobs.kruise.io/source-key": s.namespace + "/login",
			"imagepulljobs.kruise.io/references": s.namespace + "/warm,gone/job",
		},
	}
	copies := s.Kube.CoreV1().Secrets(v1alpha1.DefaultDaemonNamespace)
	secretCopy = get(copies.Create(s.ctx, secretCopy, metav1.CreateOptions{}))(s)

	pull := s.newJob("warm", s.unique("legacy"), secrets("login"), always)
	s.mergePatch("imagepulljob/warm", `{"metadata":{"finalizers":["apps.kruise.io/deletion-protection"]}}`)
	owner := fmt.Sprintf(`{"apiVersion": "apps.kruise.io/v1beta1", "kind": "ImagePullJob",
		"namespace": %q, "name": "warm", "uid": %q}`, s.namespace, pull.object().UID)
	tag := fmt.Sprintf(`{"tag": "legacy", "createdAt": %q, "imagePullPolicy": "Always",
		"pullPolicy": {"ttlSecondsAfterFinished": 2100}, "ownerReferences": [%s]}`,
		time.Now().UTC().Format(time.RFC3339), owner)
	entry := fmt.Sprintf(`{"pullSecrets": [{"namespace": %q, "name": %q}], "tags": [%s]}`,
		secretCopy.Namespace, secretCopy.Name, tag)
	patch := fmt.Sprintf(`{"spec": {"images": {%q: %s}}}`, s.Registry.Image(s.namespace), entry)
	s.mergePatch("nodeimage/"+cluster.RealNodeName, patch)
	return pull
}

// OpenKruise's CRD has no schema for the template, so it may hold what Berth's would refuse.
func TestCRDsApplyOverOpenKruises(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true, SimulatedNodes: 1})
	get(s.kubectl(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clonesets.apps.kruise.io}
spec:
  group: apps.kruise.io
  scope: Namespaced
  names: {kind: CloneSet, plural: clonesets}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, "create", "-f", "-"))(s)
	get(s.kubectl("", "wait", "--for=condition=Established", "crd", "--all"))(s)
	manifests := manifest("good", "", "") + "---\n" + manifest("bad", "", "resources: {limits: {cpu: lots}}")
	get(s.kubectl(manifests, "create", "-f", "-"))(s)
	s.must(s.InstallBerth(s.ctx))
	controller := get(s.StartController(s.ctx, "--leader-elect=false", "--controllers=-workload"))(s)
	set{s, "good"}.awaitDone()
	set{s, "bad"}.awaitProgress(v1alpha1.ReasonInvalidSpec, "cannot be decoded")

	// If OpenKruise comes back, a process with nothing else to run stops.
	s.holdOpenKruiseLease()
	code := get(controller.Wait(s.ctx))(s)
	if code != 1 || !strings.Contains(controller.Tail(), "stopped, because OpenKruise") {
		s.Errorf("the controller exited with %d:\n%s", code, controller.Tail())
	}
}
