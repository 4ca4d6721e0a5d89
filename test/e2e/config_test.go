package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

const secretsGrant = "manifests/parts/follow-secrets"

// cloneSetKind is no built-in kind, and serves only runningFollower.
const cloneSetKind workloadKind = "CloneSet"

func followsConfig(c *v1alpha1.CloneSet) {
	annotation(berthv1alpha1.FollowConfigAnnotation, "true")(c)
	annotation(berthv1alpha1.ConfigSettleAnnotation, "1")(c)
}

// inContainer adds fields to the first container, and inPod to the pod's spec. Both take YAML.
func inContainer(fields string) edit {
	return container(func(c *corev1.Container) { mustUnmarshal(fields, c) })
}

func inPod(fields string) edit {
	return func(c *v1alpha1.CloneSet) { mustUnmarshal(fields, &c.Spec.Template.Spec) }
}

func mustUnmarshal(fields string, into any) {
	if err := yaml.UnmarshalStrict([]byte(fields), into); err != nil {
		panic(err)
	}
}

var (
	variablesFromConfig = inContainer("envFrom: [{configMapRef: {name: web}}]")
	configVolume        = inPod("volumes: [{name: config, configMap: {name: web}}]")
	readsConfigFile     = inContainer(`{env: [{name: FILE, value: /config/NOTE}],
  volumeMounts: [{name: config, mountPath: /config}]}`)
)

// configManifest takes pairs such as NOTE=one.
func configManifest(kind string, pairs ...string) string {
	var entries []string
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if kind == "Secret" {
			value = base64.StdEncoding.EncodeToString([]byte(value))
		}
		entries = append(entries, fmt.Sprintf("%s: %q", key, value))
	}
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: web}\ndata: {%s}", kind, strings.Join(entries, ", "))
}

func (s *scene) setConfig(kind string, pairs ...string) {
	s.Helper()
	get(s.kubectl(configManifest(kind, pairs...), "apply", "-f", "-"))(s)
}

// follower is a workload of any of the four kinds, named web.
type follower struct {
	*scene
	kind workloadKind
	edit func(...edit)
}

func (s *scene) runningFollower(kind workloadKind, count int32, edits ...edit) follower {
	s.Helper()
	f := follower{scene: s, kind: kind}
	edits = append([]edit{followsConfig}, edits...)
	if kind == cloneSetKind {
		f.edit = s.runningSet(count, edits...).edit
	} else {
		f.edit = s.runningWorkload(kind, count, edits...).edit
	}
	return f
}

func (f follower) String() string { return string(f.kind) + "/web" }

// watch does what a pipeline would do after an edit.
func (f follower) watch() {
	f.Helper()
	f.berth("", "status --watch --timeout=2m "+f.String(), true, "0/")
}

func (f follower) awaitStatus(parts ...string) {
	f.Helper()
	f.eventually(func() error {
		output, _ := f.tool("kubectl-berth", "", "status", f.String(), "--namespace", f.namespace)
		return containsAll(output, parts...)
	})
}

// awaitSources waits until Berth has recorded all that the workload uses.
func (f follower) awaitSources(count int) {
	f.Helper()
	object := "cloneset/web"
	if f.kind != cloneSetKind {
		object = f.stateName()
	}
	f.eventually(func() error {
		const digests = "jsonpath={.status.configuration.sources[*].versions[0].digest}"
		recorded := get(f.kubectl("", "get", object, "-o", digests))(f.scene)
		return expect(len(strings.Fields(recorded)) == count, "the digests are %q", recorded)
	})
}

// awaitStartsBeyondDoubt waits until Berth can tell that every container started before an edit that is made now.
// Kubernetes stores whole seconds, so a younger container may have read the edit, and its revert restarts that too.
func (s *scene) awaitStartsBeyondDoubt() {
	s.Helper()
	const doubt = 4 * time.Second
	s.eventually(func() error {
		for _, pod := range s.pods() {
			running := pod.Status.ContainerStatuses[0].State.Running
			if running == nil || time.Since(running.StartedAt.Time) < doubt {
				return fmt.Errorf("the container of %s has only just started", pod.Name)
			}
		}
		return nil
	})
}

func TestEveryUseOfConfigurationRestartsInPlace(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		kind   workloadKind
		object string
		edits  []edit
		path   string
	}{
		"envFrom": {deploymentKind, "ConfigMap", []edit{variablesFromConfig}, "/env/NOTE"},
		"a key of a Secret": {statefulSetKind, "Secret", []edit{
			inContainer("env: [{name: NOTE, valueFrom: {secretKeyRef: {name: web, key: NOTE}}}]"),
		}, "/env/NOTE"},
		"a volume": {daemonSetKind, "ConfigMap", []edit{configVolume, readsConfigFile}, "/file"},
		"a projected volume": {cloneSetKind, "Secret", []edit{
			inPod("volumes: [{name: config, projected: {sources: [{secret: {name: web}}]}}]"), readsConfigFile,
		}, "/file"},
		"a subPath": {deploymentKind, "ConfigMap", []edit{configVolume, inContainer(`{env: [{name: FILE, value: /note}],
  volumeMounts: [{name: config, mountPath: /note, subPath: NOTE}]}`)}, "/file"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := onRealNode(t)
			verify := s.holdPromises()
			s.setConfig(c.object, "NOTE=one")
			web := s.runningFollower(c.kind, 2, c.edits...)
			web.awaitSources(1)
			before := s.pods()
			verifyBudgets := s.holdBudgets(len(before)-1, len(before))

			s.setConfig(c.object, "NOTE=two")
			s.awaitEvent("SuccessfulUpdatePodInPlace", "Restarting", "for the change of "+c.object+" web")
			web.watch()
			s.expectAnswer(c.path, "two")
			s.expectSamePods(before)
			s.expectRestarts(1)
			verifyBudgets()
			verify()
		})
	}
}

func TestOptionalConfigurationAppearsAndVanishes(t *testing.T) {
	s := onRealNode(t)
	web := s.runningFollower(cloneSetKind, 1, inContainer("envFrom: [{configMapRef: {name: web, optional: true}}]"))
	web.awaitSources(1)
	s.setConfig("ConfigMap", "NOTE=one")
	web.watch()
	s.expectAnswer("/env/NOTE", "one")
	get(s.kubectl("", "delete", "configmap/web"))(s)
	web.watch()
	s.expectAnswer("/env/NOTE", "")
}

// The kubelet backs off from a container's second restart, so every other edit gets a new pod.
func TestFiftyEditsNeverLeaveAStaleFile(t *testing.T) {
	s := onRealNode(t)
	s.setConfig("ConfigMap", "NOTE=0")
	web := s.runningFollower(statefulSetKind, 1, configVolume, inContainer(`{
  envFrom: [{configMapRef: {name: web}}], env: [{name: FILE, value: /note}],
  volumeMounts: [{name: config, mountPath: /note, subPath: NOTE}]}`))
	web.awaitSources(2)
	inPlace := 0
	for i := 1; i <= 50; i++ {
		before := s.pods()
		s.setConfig("ConfigMap", "NOTE="+strconv.Itoa(i))
		web.watch()
		s.expectAnswer("/file", strconv.Itoa(i))
		s.expectAnswer("/env/NOTE", strconv.Itoa(i))
		inPlace += len(s.keptPods(before))
	}
	s.must(expect(inPlace == 25, "%d edits went in place", inPlace))
}

func TestOnlyTheContainerThatUsesTheKeyRestarts(t *testing.T) {
	s := onRealNode(t)
	s.setConfig("ConfigMap", "NOTE=one", "OTHER=one")
	s.setConfig("Secret", "NOTE=one")
	web := s.runningSet(1, inContainer(`env: [{name: NOTE, valueFrom: {configMapKeyRef: {name: web, key: NOTE}}}]`),
		withSecondContainer(`envFrom: [{secretRef: {name: web}}]`))
	f := follower{s, cloneSetKind, web.edit}
	// Turning it on restarts nothing, however recent the last edit.
	s.setConfig("ConfigMap", "NOTE=unseen", "OTHER=one")
	web.edit(followsConfig, annotation(berthv1alpha1.IgnoreConfigAnnotation, "secret/web"),
		annotation(berthv1alpha1.ConfigSettleAnnotation, "5"))
	f.awaitSources(1)

	get(s.kubectl("", "label", "configmap/web", "team=a"))(s)
	s.setConfig("ConfigMap", "NOTE=unseen", "OTHER=two")
	s.setConfig("Secret", "NOTE=two")
	get(s.kubectl("", "delete", "configmap/web"))(s)
	f.awaitStatus("ConfigMap web does not exist", "0/1 on stale configuration")
	s.setConfig("ConfigMap", "NOTE=unseen")
	f.watch()
	s.expectRestarts(0)

	s.berth(configManifest("ConfigMap", "NOTE=unseen", "OTHER=three"), "plan -f -", true, "no pod changes")
	s.berth(configManifest("ConfigMap", "NOTE=two"), "plan -f -", true,
		"1 pods: in-place: the change of ConfigMap web", "containers that restart: web\n", "wave 1: update web-")
	for _, value := range []string{"two", "three", "four"} {
		s.setConfig("ConfigMap", "NOTE="+value)
	}
	f.watch()
	s.expectAnswer("/env/NOTE", "four")
	s.expectRestartsOf(map[string]int32{"web": 1, "second": 0})
}

// withSecondContainer adds one that only waits, with more fields in YAML.
func withSecondContainer(fields string) edit {
	return func(c *v1alpha1.CloneSet) {
		second := corev1.Container{Name: "second", Image: "web:v1", Args: []string{"pause"}}
		mustUnmarshal(fields, &second)
		c.Spec.Template.Spec.Containers = append(c.Spec.Template.Spec.Containers, second)
	}
}

func (s *scene) expectRestartsOf(want map[string]int32, pods ...corev1.Pod) {
	s.Helper()
	if len(pods) == 0 {
		pods = s.pods()
	}
	for _, pod := range pods {
		for _, status := range s.pod(pod.Name).Status.ContainerStatuses {
			if status.RestartCount != want[status.Name] {
				s.Errorf("container %s of %s restarted %d times", status.Name, pod.Name, status.RestartCount)
			}
		}
	}
}

func TestBadValueStopsAtTheBudgetAndItsCorrectionRepairsThePod(t *testing.T) {
	t.Parallel()
	for _, kind := range []workloadKind{cloneSetKind, deploymentKind} {
		t.Run(string(kind), func(t *testing.T) {
			s := onRealNode(t)
			s.setConfig("ConfigMap", "PORT=8080")
			web := s.runningFollower(kind, 3, variablesFromConfig)
			web.awaitSources(1)
			s.awaitStartsBeyondDoubt()
			before := s.pods()
			verifyBudgets := s.holdBudgets(2, 3)

			s.setConfig("ConfigMap", "PORT=nonsense")
			web.awaitStatus("2/3 on stale configuration", "waiting for pod web-",
				"since ConfigMap web changed, container web has exited with code 1")
			s.setConfig("ConfigMap", "PORT=8080")
			web.watch()
			// The others have had this value all along.
			s.must(expect(len(s.keptPods(before)) >= 2, "only %v were kept", s.keptPods(before)))
			untouched := 0
			for _, name := range s.keptPods(before) {
				if s.pod(name).Status.ContainerStatuses[0].RestartCount == 0 {
					untouched++
				}
			}
			s.must(expect(untouched == 2, "%d pods never restarted", untouched))
			verifyBudgets()
		})
	}
}

func TestConfigurationOfAnInitContainerNeedsANewPod(t *testing.T) {
	s := onRealNode(t)
	s.setConfig("ConfigMap", "NOTE=one")
	web := s.runningFollower(deploymentKind, 1,
		inPod(`initContainers: [{name: setup, image: "web:v1", args: [sleep, "0"],
  envFrom: [configMapRef: {name: web}]}]`))
	web.awaitSources(1)
	before := s.pods()
	s.berth(configManifest("ConfigMap", "NOTE=two"), "plan -f -", true, "recreate: the init container setup reads")
	s.setConfig("ConfigMap", "NOTE=two")
	web.watch()
	s.expectNewPods(before)
}

func TestNewImageAndNewConfigurationCostOneRestart(t *testing.T) {
	s := onRealNode(t)
	s.setConfig("ConfigMap", "NOTE=one")
	web := s.runningFollower(deploymentKind, 2, configVolume, readsConfigFile)
	web.awaitSources(1)
	before := s.pods()
	s.setConfig("ConfigMap", "NOTE=two")
	web.awaitStatus("2/2 on stale configuration")
	web.edit(image("web:v2"))
	web.watch()
	s.expectRunning("web:v2", "v2")
	s.expectAnswer("/file", "two")
	s.expectSamePods(before)
	s.expectRestarts(1)
}

func TestNewImageSoonAfterARevertedEditCostsOneRestart(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		edits []edit
		path  string
	}{
		"a variable": {[]edit{variablesFromConfig}, "/env/NOTE"},
		"a file":     {[]edit{configVolume, readsConfigFile}, "/file"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := onRealNode(t)
			s.setConfig("ConfigMap", "NOTE=one")
			web := s.runningFollower(deploymentKind, 1, c.edits...)
			web.edit(annotation(berthv1alpha1.PausedAnnotation, "true"))
			web.awaitSources(1)
			s.awaitStartsBeyondDoubt()
			before := s.pods()
			s.setConfig("ConfigMap", "NOTE=two")
			web.awaitStatus("1/1 on stale configuration")
			s.setConfig("ConfigMap", "NOTE=one")
			web.awaitStatus("0/1 on stale configuration")

			web.edit(image("web:v2"), withoutAnnotation(berthv1alpha1.PausedAnnotation))
			web.watch()
			s.expectAnswer(c.path, "one")
			s.expectSamePods(before)
			s.expectRestarts(1)
		})
	}
}

// These nodes have no daemon, so each restart is a new pod.
func TestEditsWhileBerthIsDownAreNotMissed(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 2})
	s.kubectlOK("delete", "-k", secretsGrant)
	controller := get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	const password = "hunter2"
	s.setConfig("ConfigMap", "NOTE=one")
	s.setConfig("Secret", "PASSWORD="+password)
	web := s.runningFollower(deploymentKind, 2,
		inContainer("envFrom: [{configMapRef: {name: web}}, {secretRef: {name: web}}]"))
	web.awaitStatus("Secret web is not followed: following Secrets has not been granted")
	s.awaitEvent(berthv1alpha1.ConditionConfigurationUnavailable, "Secret web")
	before := s.pods()

	var logs string
	whileDown := func(change func()) {
		controller.Kill()
		logs += controller.Log()
		change()
		controller = get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	}
	whileDown(func() { s.kubectlOK("apply", "-k", secretsGrant) })
	web.awaitSources(2)
	whileDown(func() { get(s.kubectl("", "label", "secret/web", "configmap/web", "team=a"))(s) })
	web.watch()
	s.expectSamePods(before)

	whileDown(func() { s.setConfig("Secret", "PASSWORD=other") })
	s.awaitEvent("SuccessfulUpdatePodReCreate", "the change of Secret web", "no daemon")
	web.watch()
	s.expectNewPods(before)

	// A pod that Berth has never seen starts before the edit.
	whileDown(func() {
		get(s.kubectl("", "delete", "pods", "--all"))(s)
		s.awaitPods(2, serves("web:v1"))
		before = s.pods()
		s.setConfig("ConfigMap", "NOTE=two")
		s.berth("", "status --watch --timeout=1s deployment/web", false, "may not have seen the present configuration")
	})
	web.watch()
	s.expectNewPods(before)

	shown := get(s.kubectl("", "get", "pods,rolloutstates,events,controllerrevisions", "-o", "yaml"))(s) + logs
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(password)))
	for _, leak := range []string{password, base64.StdEncoding.EncodeToString([]byte(password)), sum[:12]} {
		s.must(expect(!strings.Contains(shown, leak), "%s is shown", leak))
	}
	key := get(s.Kube.CoreV1().Secrets("berth-system").Get(s.ctx, "berth-config-key", metav1.GetOptions{}))(s)
	s.must(expect(!strings.Contains(shown, string(key.Data["key"])), "the key is shown"))
}

func TestRestartOfOneContainerOnePodOrByNewPods(t *testing.T) {
	t.Parallel()
	for _, kind := range []workloadKind{cloneSetKind, deploymentKind} {
		t.Run(string(kind), func(t *testing.T) {
			s := onRealNode(t)
			verify := s.holdPromises()
			web := s.runningFollower(kind, 2, withSecondContainer("{}"),
				withoutAnnotation(berthv1alpha1.FollowConfigAnnotation))
			before := s.pods()
			restart := func(flags string) {
				s.berth("", "restart "+web.String()+" "+flags, true)
				s.berth("", "status --watch --timeout=2m "+web.String(), true)
			}
			s.berth("", "restart "+web.String()+" --container third", false, `no container "third"`)
			s.berth("", "restart "+web.String()+" --pod other", false, `no running pod "other"`)

			restart("--container second")
			s.expectRestartsOf(map[string]int32{"second": 1})
			restart("--container web --pod " + before[0].Name)
			s.expectRestartsOf(map[string]int32{"second": 1, "web": 1}, before[0])
			s.expectRestartsOf(map[string]int32{"second": 1}, before[1])
			restart("--recreate --pod " + before[0].Name)
			kept := s.keptPods(before)
			s.must(expect(len(kept) == 1 && kept[0] == before[1].Name, "%v were kept", kept))
			before = s.pods()
			restart("--recreate")
			s.expectNewPods(before)
			verify()
		})
	}
}
