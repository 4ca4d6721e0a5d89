package e2e

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

// No Berth runs in this cluster, so all that happens is the doing of the policies and of Kubernetes.
func TestAdmissionPolicies(t *testing.T) {
	t.Parallel()
	c := ownCluster(t, cluster.Options{SimulatedNodes: 1}).Cluster
	if c.PolicyVersion == "" {
		t.Skip("this Kubernetes has no MutatingAdmissionPolicy")
	}
	for name, check := range map[string]func(*scene){
		"the readiness gate":                checkGatePolicy,
		"the gate's condition":              checkConditionPolicy,
		"pods become Ready":                 checkPodsBecomeReadyAlone,
		"the hold":                          checkHoldPolicy,
		"the end of a user's pause":         checkResumeOfUsersPause,
		"Helm's hold":                       checkPendingHold,
		"the end of a pending hold":         checkEndOfPendingHold,
		"client-side apply":                 func(s *scene) { checkApplyKeepsHold(s, "--server-side=false") },
		"server-side apply":                 func(s *scene) { checkApplyKeepsHold(s, "--server-side=true") },
		"kubectl replace, resume and undo":  checkKubectlAndHold,
		"a namespace that the tests exempt": checkExemptNamespace,
	} {
		t.Run(name, func(t *testing.T) { check(newScene(t, c, false)) })
	}
	t.Run("without the role", func(t *testing.T) { checkPoliciesNeedTheRole(newScene(t, c, false)) })
}

// run runs a subtest in the scene's namespace.
func (s *scene) run(name string, test func(*scene)) {
	s.Run(name, func(t *testing.T) {
		inner := *s
		inner.T = t
		test(&inner)
	})
}

const (
	berthsGate = v1alpha1.InPlaceUpdateReady
	othersGate = corev1.PodConditionType("example.com/other")
)

// policyPod describes a pod by what the policies look at.
type policyPod struct {
	label string
	// owner is an API version and a kind, as in "apps/v1 ReplicaSet".
	owner         string
	notController bool
	gates         []corev1.PodConditionType
}

const replicaSetOwner = "apps/v1 ReplicaSet"

func (p policyPod) build() *corev1.Pod {
	pod := &corev1.Pod{
		// The owner does not exist, so the finalizer keeps the pod from the garbage collector.
		ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-", Finalizers: []string{"example.com/keep"}},
		Spec: corev1.PodSpec{
			SchedulerName: "none",
			Containers:    []corev1.Container{{Name: "web", Image: "web:v1"}},
		},
	}
	if p.label != "" {
		pod.Labels = map[string]string{berthv1alpha1.InPlaceLabel: p.label}
	}
	if apiVersion, kind, found := strings.Cut(p.owner, " "); found {
		owner := metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: "owner", UID: "owner"}
		if !p.notController {
			owner.Controller = new(true)
		}
		pod.OwnerReferences = []metav1.OwnerReference{owner}
	}
	for _, gate := range p.gates {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
	}
	return pod
}

func checkGatePolicy(s *scene) {
	type gates = []corev1.PodConditionType
	for name, c := range map[string]struct {
		pod  policyPod
		want gates
	}{
		"a ReplicaSet's pod":  {policyPod{label: "true", owner: replicaSetOwner}, gates{berthsGate}},
		"a StatefulSet's pod": {policyPod{label: "true", owner: "apps/v1 StatefulSet"}, gates{berthsGate}},
		"a DaemonSet's pod":   {policyPod{label: "true", owner: "apps/v1 DaemonSet"}, gates{berthsGate}},
		"another gate stays": {
			policyPod{label: "true", owner: replicaSetOwner, gates: gates{othersGate}},
			gates{othersGate, berthsGate},
		},
		"the template has the gate": {
			policyPod{label: "true", owner: replicaSetOwner, gates: gates{berthsGate}},
			gates{berthsGate},
		},
		"no label":                 {pod: policyPod{owner: replicaSetOwner}},
		"another value":            {pod: policyPod{label: "false", owner: replicaSetOwner}},
		"no owner":                 {pod: policyPod{label: "true"}},
		"not the controller":       {pod: policyPod{label: "true", owner: replicaSetOwner, notController: true}},
		"a Job's pod":              {pod: policyPod{label: "true", owner: "batch/v1 Job"}},
		"OpenKruise's StatefulSet": {pod: policyPod{label: "true", owner: "apps.kruise.io/v1beta1 StatefulSet"}},
	} {
		s.run(name, func(s *scene) {
			dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
			var got gates
			for _, gate := range get(s.podClient().Create(s.ctx, c.pod.build(), dryRun))(s).Spec.ReadinessGates {
				got = append(got, gate.ConditionType)
			}
			if !slices.Equal(got, c.want) {
				s.Errorf("the pod has the gates %v, want %v", got, c.want)
			}
		})
	}
}

func checkConditionPolicy(s *scene) {
	type conditions = []corev1.PodCondition
	gated := []corev1.PodConditionType{berthsGate}
	open := corev1.PodCondition{Type: berthsGate, Status: corev1.ConditionTrue}
	closed := corev1.PodCondition{Type: berthsGate, Status: corev1.ConditionFalse}
	other := corev1.PodCondition{Type: othersGate, Status: corev1.ConditionFalse}
	optedIn := policyPod{label: "true", owner: replicaSetOwner}
	for name, c := range map[string]struct {
		pod           policyPod
		written, want conditions
	}{
		"no conditions":        {pod: optedIn, want: conditions{open}},
		"other conditions":     {pod: optedIn, written: conditions{other}, want: conditions{other, open}},
		"a closed gate":        {pod: optedIn, written: conditions{closed}, want: conditions{closed}},
		"an open gate":         {pod: optedIn, written: conditions{open}, want: conditions{open}},
		"a StatefulSet's pod":  {pod: policyPod{label: "true", owner: "apps/v1 StatefulSet"}, want: conditions{open}},
		"a DaemonSet's pod":    {pod: policyPod{label: "true", owner: "apps/v1 DaemonSet"}, want: conditions{open}},
		"an orphan":            {pod: policyPod{label: "true", gates: gated}, want: conditions{open}},
		"no gate":              {pod: policyPod{label: "true"}},
		"only another gate":    {pod: policyPod{label: "true", gates: []corev1.PodConditionType{othersGate}}},
		"a gate, but no label": {pod: policyPod{owner: replicaSetOwner, gates: gated}},
		"a CloneSet's pod": {
			pod: policyPod{label: "true", owner: "apps.kruise.io/v1alpha1 CloneSet", gates: gated},
		},
	} {
		s.run(name, func(s *scene) {
			pod := get(s.podClient().Create(s.ctx, c.pod.build(), metav1.CreateOptions{}))(s)
			pod.ResourceVersion = ""
			pod.Status.Conditions = c.written
			pod = get(s.podClient().UpdateStatus(s.ctx, pod, metav1.UpdateOptions{}))(s)
			if diff := cmp.Diff(c.want, pod.Status.Conditions); diff != "" {
				s.Errorf("the conditions differ (-want +got):\n%s", diff)
			}
		})
	}
}

type deploymentEdit func(*appsv1.Deployment)

func withPause(d *appsv1.Deployment)    { d.Spec.Paused = true }
func withoutPause(d *appsv1.Deployment) { d.Spec.Paused = false }
func withoutMark(d *appsv1.Deployment)  { delete(d.Annotations, berthv1alpha1.HeldAnnotation) }
func withOnePod(d *appsv1.Deployment)   { d.Spec.Replicas = new(int32(1)) }
func withNewImage(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "web:v2" }
func withoutLabel(d *appsv1.Deployment) { delete(d.Spec.Template.Labels, berthv1alpha1.InPlaceLabel) }
func withLabel(d *appsv1.Deployment)    { d.Spec.Template.Labels[berthv1alpha1.InPlaceLabel] = "true" }

func withMark(d *appsv1.Deployment) {
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, berthv1alpha1.HeldAnnotation, "true")
}

func withTwoPods(d *appsv1.Deployment)    { d.Spec.Replicas = new(int32(2)) }
func withFirstImage(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "web:v1" }

func withoutAnnotations(d *appsv1.Deployment) { d.Annotations = nil }

// policyDeployment returns a Deployment of no pods that has opted in.
func policyDeployment(name string, edits ...deploymentEdit) *appsv1.Deployment {
	d := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(0)),
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:v1"}}},
			},
		},
	}
	simnode.Place(&d.Spec.Template.Spec)
	withLabel(d)
	for _, edit := range edits {
		edit(d)
	}
	return d
}

func (s *scene) createDeployment(name string, edits ...deploymentEdit) {
	s.Helper()
	deployments := s.Kube.AppsV1().Deployments(s.namespace)
	get(deployments.Create(s.ctx, policyDeployment(name, edits...), metav1.CreateOptions{}))(s)
}

func (s *scene) getDeployment(name string) *appsv1.Deployment {
	s.Helper()
	return get(s.Kube.AppsV1().Deployments(s.namespace).Get(s.ctx, name, metav1.GetOptions{}))(s)
}

func (s *scene) updateDeployment(name string, edits ...deploymentEdit) {
	s.Helper()
	s.updateDeploymentAs("test", name, edits...)
}

func (s *scene) updateDeploymentAs(manager, name string, edits ...deploymentEdit) {
	s.Helper()
	options := metav1.UpdateOptions{FieldManager: manager}
	s.must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		d := s.getDeployment(name)
		for _, edit := range edits {
			edit(d)
		}
		return errorOf(s.Kube.AppsV1().Deployments(s.namespace).Update(s.ctx, d, options))
	}))
}

// awaitUpdatedPods waits until a Deployment's own controller has seen it, and counts so many pods as updated.
func (s *scene) awaitUpdatedPods(name string, updated int32) {
	s.Helper()
	s.eventually(func() error {
		d := s.getDeployment(name)
		settled := d.Status.ObservedGeneration == d.Generation && d.Status.Replicas == *d.Spec.Replicas
		return expect(settled && d.Status.UpdatedReplicas == updated, "the status is %+v", d.Status)
	})
}

type pauseState struct{ paused, marked, pending bool }

var (
	notPaused     = pauseState{}
	pausedByUser  = pauseState{paused: true}
	pausedByBerth = pauseState{paused: true, marked: true}
	pendingHold   = pauseState{pending: true}
)

func (s *scene) expectPause(name string, want pauseState) {
	s.Helper()
	d := s.getDeployment(name)
	mark := d.Annotations[berthv1alpha1.HeldAnnotation]
	got := pauseState{paused: d.Spec.Paused, marked: mark == "true", pending: strings.HasPrefix(mark, "pending-")}
	if got != want {
		s.Fatalf("the Deployment is %+v, want %+v", got, want)
	}
}

func checkHoldPolicy(s *scene) {
	type edits = []deploymentEdit
	held := edits{withPause, withMark}
	for name, c := range map[string]struct {
		before, write edits
		want          pauseState
	}{
		"a new template":                    {write: edits{withNewImage}, want: pausedByBerth},
		"a new template and no annotations": {write: edits{withNewImage, withoutAnnotations}, want: pausedByBerth},
		"scaling":                           {write: edits{withOnePod}, want: notPaused},
		"not opted in":                      {before: edits{withoutLabel}, write: edits{withNewImage}},
		"opting in":                         {before: edits{withoutLabel}, write: edits{withLabel}},
		"opting out":                        {write: edits{withoutLabel}, want: notPaused},
		"a stray mark":                      {write: edits{withMark}, want: notPaused},
		"a stray mark with a new template":  {write: edits{withMark, withNewImage}, want: pausedByBerth},
		"a stray mark while opting out":     {write: edits{withMark, withoutLabel}, want: notPaused},
		"a pause":                           {write: edits{withPause}, want: pausedByUser},
		"a pause with a new template":       {write: edits{withPause, withNewImage}, want: pausedByUser},
		"a pause over a stray mark":         {before: edits{withMark}, write: edits{withPause}, want: pausedByUser},
		"a new template during a pause":     {edits{withPause}, edits{withNewImage}, pausedByUser},
		"a resume with a new template":      {edits{withPause}, edits{withoutPause, withNewImage}, pausedByBerth},
		"a pause that is handed to Berth":   {edits{withPause}, edits{withMark}, pausedByBerth},
		"held: another template":            {held, edits{withNewImage}, pausedByBerth},
		"held: scaling":                     {held, edits{withOnePod}, pausedByBerth},
		"held: a resume":                    {held, edits{withoutPause}, notPaused},
		"held: the release by Berth":        {held, edits{withoutPause, withoutMark}, notPaused},
		"held: a user takes over the pause": {held, edits{withoutMark}, pausedByUser},
		"held: opting out is left to Berth": {held, edits{withoutLabel}, pausedByBerth},
		"held: a resume after it opted out": {
			edits{withPause, withMark, withoutLabel}, edits{withoutPause}, notPaused,
		},
		"held: a new template with a resume": {held, edits{withoutPause, withoutMark, withNewImage}, pausedByBerth},
	} {
		s.run(name, func(s *scene) {
			deployment := strings.NewReplacer(" ", "-", ":", "").Replace(strings.ToLower(name))
			s.createDeployment(deployment, c.before...)
			s.updateDeployment(deployment, c.write...)
			s.expectPause(deployment, c.want)
		})
	}
}

func checkPendingHold(s *scene) {
	s.createDeployment("web", withOnePod)
	s.awaitUpdatedPods("web", 1)
	before := s.pods()
	s.updateDeploymentAs("helm", "web", withOnePod)
	s.expectPause("web", notPaused)

	s.updateDeploymentAs("helm", "web", withNewImage)
	s.expectPause("web", pendingHold)
	s.awaitEvent("ReplicaSetCreateError", "Berth is about to update this Deployment in place")
	s.updateDeployment("web", withTwoPods)
	s.awaitReadyWithGate(2)
	s.must(expect(len(s.keptPods(before)) == 1 && len(s.replicaSets()) == 1, "the Deployment has rolled"))

	// This is the way out that the refusal names.
	s.updateDeployment("web", withoutMark)
	s.awaitUpdatedPods("web", 2)
	s.expectRunning("web:v2", "v2")

	// To go back, its controller would give the mark to the ReplicaSet that it has emptied.
	s.updateDeploymentAs("helm", "web", withFirstImage)
	mark := s.getDeployment("web").Annotations[berthv1alpha1.HeldAnnotation]
	dryRun := metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
	for _, set := range s.replicaSets() {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, berthv1alpha1.HeldAnnotation, mark)
		set.ResourceVersion = ""
		_, err := s.Kube.AppsV1().ReplicaSets(s.namespace).Update(s.ctx, &set, dryRun)
		if isEmpty := *set.Spec.Replicas == 0; isEmpty != (err != nil) {
			s.Errorf("marking a ReplicaSet of %d pods: %v", *set.Spec.Replicas, err)
		}
	}
}

func checkEndOfPendingHold(s *scene) {
	type edits = []deploymentEdit
	for name, c := range map[string]struct {
		write edits
		want  pauseState
	}{
		"berth-pauses":  {edits{withPause, withMark}, pausedByBerth},
		"user-pauses":   {edits{withPause}, pausedByUser},
		"scaling":       {edits{withOnePod}, pendingHold},
		"kubectl-edits": {edits{withFirstImage}, pausedByBerth},
		"opting-out":    {edits{withoutLabel}, notPaused},
	} {
		s.run(name, func(s *scene) {
			s.createDeployment(name)
			s.updateDeploymentAs("helm-controller", name, withNewImage)
			s.updateDeployment(name, c.write...)
			s.expectPause(name, c.want)
		})
	}

	// Helm must also wait for a Deployment that is held already, but not take over a user's pause.
	s.updateDeploymentAs("helm", "berth-pauses")
	s.expectPause("berth-pauses", pendingHold)
	s.updateDeploymentAs("helm", "user-pauses", withFirstImage)
	s.expectPause("user-pauses", pausedByUser)
}

// checkPoliciesNeedTheRole leaves the cluster as an uninstall does that forgets the policies.
func checkPoliciesNeedTheRole(s *scene) {
	s.createDeployment("pending", withOnePod)
	s.awaitUpdatedPods("pending", 1)
	s.updateDeploymentAs("helm", "pending", withNewImage)
	s.createDeployment("web")
	s.kubectlOK("delete", "clusterrole", "berth-workloads")
	s.eventually(func() error {
		d := s.getDeployment("web")
		withNewImage(d)
		dryRun := metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
		d, err := s.Kube.AppsV1().Deployments(s.namespace).Update(s.ctx, d, dryRun)
		return errors.Join(err, expect(!d.Spec.Paused, "a new template is still held"))
	})
	s.awaitUpdatedPods("pending", 1)
}

func checkResumeOfUsersPause(s *scene) {
	s.createDeployment("web", withOnePod)
	s.awaitUpdatedPods("web", 1)
	s.updateDeployment("web", withPause)
	s.awaitUpdatedPods("web", 1)
	s.updateDeployment("web", withoutPause)
	s.expectPause("web", notPaused)

	s.updateDeployment("web", withPause, withNewImage)
	s.awaitUpdatedPods("web", 0)
	s.updateDeployment("web", withoutPause)
	s.expectPause("web", pausedByBerth)

	s.createDeployment("not-opted-in", withOnePod, withoutLabel)
	s.awaitUpdatedPods("not-opted-in", 1)
	s.updateDeployment("not-opted-in", withPause, withNewImage)
	s.awaitUpdatedPods("not-opted-in", 0)
	s.updateDeployment("not-opted-in", withoutPause)
	s.expectPause("not-opted-in", notPaused)

	// The resume comes before the Deployment's controller has seen the change. Nothing else runs in this cluster.
	s.createDeployment("hasty", withOnePod)
	s.awaitUpdatedPods("hasty", 1)
	manager := s.Process("kube-controller-manager")
	manager.Signal(syscall.SIGSTOP)
	defer manager.Signal(syscall.SIGCONT)
	s.updateDeployment("hasty", withPause, withNewImage)
	s.updateDeployment("hasty", withoutPause)
	s.expectPause("hasty", pausedByBerth)
}

// withManifest runs kubectl on the manifest of the Deployment "web", with one pod.
func (s *scene) withManifest(command string, edits ...deploymentEdit) {
	s.Helper()
	manifest := get(json.Marshal(policyDeployment("web", append(edits, withOnePod)...)))(s)
	// The server rewrites this quantity as 500m, which must not count as a change of the template.
	text := strings.Replace(string(manifest), `"resources":{}`, `"resources":{"limits":{"cpu":0.5}}`, 1)
	get(s.kubectl(text, append(strings.Fields(command), "-f", "-")...))(s)
}

func checkApplyKeepsHold(s *scene, side string) {
	s.withManifest("apply " + side)
	s.awaitUpdatedPods("web", 1)
	before := s.pods()
	s.withManifest("apply " + side)
	s.expectPause("web", notPaused)

	for range 2 {
		s.withManifest("apply "+side, withNewImage)
		s.expectPause("web", pausedByBerth)
		s.awaitUpdatedPods("web", 0)
		// kubectl diff fails if it finds a difference.
		s.withManifest("diff "+side, withNewImage)
	}
	s.expectSamePods(before)

	s.updateDeployment("web", withoutPause, withoutMark)
	get(s.kubectl("", "rollout", "status", "deployment/web"))(s)
	s.withManifest("diff "+side, withNewImage)
}

func checkKubectlAndHold(s *scene) {
	rollout := func(verb string) {
		s.Helper()
		get(s.kubectl("", "rollout", verb, "deployment/web"))(s)
	}
	s.withManifest("create")
	rollout("status")
	rollout("restart")
	s.expectPause("web", pausedByBerth)

	// This is a revert, during which the ReplicaSet gets a copy of the mark.
	s.withManifest("replace")
	s.expectPause("web", pausedByBerth)
	s.awaitUpdatedPods("web", 1)

	s.withManifest("replace", withNewImage)
	s.expectPause("web", pausedByBerth)
	rollout("resume")
	s.expectPause("web", notPaused)
	rollout("status")
	s.expectRunning("web:v2", "v2")

	rollout("undo")
	s.expectPause("web", pausedByBerth)
}

func checkPodsBecomeReadyAlone(s *scene) {
	deployment := policyDeployment("deployment", withOnePod)
	stateful := policyDeployment("stateful")
	daemon := policyDeployment("daemon")
	apps := s.Kube.AppsV1()
	get(apps.Deployments(s.namespace).Create(s.ctx, deployment, metav1.CreateOptions{}))(s)
	get(apps.StatefulSets(s.namespace).Create(s.ctx, &appsv1.StatefulSet{
		ObjectMeta: stateful.ObjectMeta,
		Spec:       appsv1.StatefulSetSpec{Selector: stateful.Spec.Selector, Template: stateful.Spec.Template},
	}, metav1.CreateOptions{}))(s)
	get(apps.DaemonSets(s.namespace).Create(s.ctx, &appsv1.DaemonSet{
		ObjectMeta: daemon.ObjectMeta,
		Spec:       appsv1.DaemonSetSpec{Selector: daemon.Spec.Selector, Template: daemon.Spec.Template},
	}, metav1.CreateOptions{}))(s)
	s.awaitReadyWithGate(3)
}

func (s *scene) awaitReadyWithGate(count int) {
	s.Helper()
	isReadyWithGate := func(pod *corev1.Pod) bool {
		return podstate.HasGate(pod, berthsGate) && podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
	}
	s.eventually(func() error {
		return expect(len(s.pods()) == count && s.everyPod(isReadyWithGate), "no %d Ready pods with the gate", count)
	})
}

func checkExemptNamespace(s *scene) {
	s.createDeployment("exempt")
	s.createDeployment("covered-again")
	s.must(s.SetPolicies(s.ctx, s.namespace, false))
	s.updateDeployment("exempt", withNewImage)
	s.expectPause("exempt", notPaused)
	s.must(s.AwaitPolicies(s.ctx, "default", true))

	s.must(s.SetPolicies(s.ctx, s.namespace, true))
	s.updateDeployment("covered-again", withNewImage)
	s.expectPause("covered-again", pausedByBerth)
}
