package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// manifest is a CloneSet as a user writes it. The arguments are lines of its spec and of its container.
func manifest(name, spec, container string) string {
	return `apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata: {name: ` + name + `}
spec:
  ` + spec + `
  selector: {matchLabels: {app: ` + name + `}}
  template:
    metadata:
      creationTimestamp: null
      labels: {app: ` + name + `}
    spec:
      nodeName: sim-0
      containers:
      - name: web
        image: web:v1
        ` + container + "\n"
}

func TestBadSpecsAreRefusedByName(t *testing.T) {
	s := simulated(t)
	plain := manifest("web", "", "")
	get(s.kubectl(plain, "apply", "-f", "-"))(s)
	if output, _ := s.kubectl("", "scale", "clone/web", "--replicas=2147483647"); !strings.Contains(output, "150000") {
		t.Errorf("kubectl scale says %q", output)
	}
	spec := func(line string) string { return manifest("bad", line, "") }
	container := func(line string) string { return manifest("bad", "", line) }
	podSpec := func(line string) string { return strings.Replace(spec(""), "nodeName: sim-0", line, 1) }
	changedSelector := strings.Replace(plain, "{matchLabels: {app: web}}", "{matchLabels: {app: web, b: c}}", 1)

	for _, c := range []struct{ manifest, refusal string }{
		{spec("replicas: -1"), "spec.replicas"},
		{spec("replicas: 2147483647"), "150000"},
		{spec("replicas: 2147483648"), "spec.replicas"},
		{spec("minReadySeconds: -1"), "spec.minReadySeconds"},
		{spec("revisionHistoryLimit: -1"), "spec.revisionHistoryLimit"},
		{spec("progressDeadlineSeconds: 0"), "spec.progressDeadlineSeconds"},
		{spec("updateStrategy: {partition: -1}"), "spec.updateStrategy.partition"},
		{spec("updateStrategy: {partition: 2147483648}"), "spec.updateStrategy.partition"},
		{spec("updateStrategy: {maxUnavailable: 12.5%}"), "spec.updateStrategy.maxUnavailable"},
		{spec("updateStrategy: {maxSurge: '3'}"), "spec.updateStrategy.maxSurge"},
		{spec("updateStrategy: {maxUnavailable: 0}"), "maxUnavailable and maxSurge may not both be 0"},
		{spec("updateStrategy: {maxUnavailable: 0%, maxSurge: 0%}"), "maxUnavailable and maxSurge may not both be 0"},
		{spec("updateStrategy: {type: InPlaceOnly, maxSurge: 1}"), "spec.updateStrategy.maxSurge"},
		{spec("updateStrategy: {type: Recreate}"), "spec.updateStrategy.type"},
		{spec("updateStrategy: {inPlaceUpdateStrategy: {gracePeriodSeconds: -1}}"), "gracePeriodSeconds"},
		{spec("updateStrategy: {scatterStrategy: [{key: a, value: b}, {key: a, value: b}]}"), "scatterStrategy"},
		{
			spec("updateStrategy: {priorityStrategy: {weightPriority: [{weight: 1, matchSelector: {}}]}}"),
			"matchSelector",
		},
		{spec("scaleStrategy: {maxUnavailable: -5%}"), "spec.scaleStrategy.maxUnavailable"},
		{spec("scaleStrategy: {podsToDelete: [a, a]}"), "podsToDelete"},
		{strings.Replace(spec(""), "{matchLabels: {app: bad}}", "{}", 1), "selector must not be empty"},
		{changedSelector, "selector is immutable"},
		{podSpec("restartPolicy: Never"), "spec.template.spec.restartPolicy"},
		{podSpec("activeDeadlineSeconds: 5"), "spec.template.spec.activeDeadlineSeconds"},
		{container("volumes: []"), "spec.template.spec.containers[0].volumes"},
		{container("resources: {limits: {cpu: lots}}"), "resources.limits.cpu"},
		{container("resources: {limits: {cpu: true}}"), "resources.limits.cpu"},
		{container("resources: {limits: {cpu: {}}}"), "resources.limits.cpu"},
		{container("resources: {limits: {cpu: [1]}}"), "resources.limits.cpu"},
		{container("resources: {limits: {cpu: '1e-2000000000'}}"), "resources.limits.cpu"},
		{container("readinessProbe: {httpGet: {port: 99999999999}}"), "httpGet.port"},
	} {
		output, err := s.kubectl(c.manifest, "apply", "-f", "-")
		if err == nil || !strings.Contains(output, c.refusal) {
			s.Errorf("want a refusal that names %s, got %q for\n%s", c.refusal, output, c.manifest)
		}
	}
}

func TestTemplateTakesWhatADeploymentTakesAndIsStoredAsWritten(t *testing.T) {
	s := simulated(t)
	get(s.kubectl(manifest("web", "", `resources: {requests: {cpu: 0.5, memory: 1e6}, limits: {cpu: 1}}
        env: [{name: A, value: "1"}, {name: A, value: "2"}]
        ports: [{containerPort: 80}, {containerPort: 80, name: again}]
        livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: Empty}]}}`), "apply", "-f", "-"))(s)
	web := set{s, "web"}
	web.awaitDone()

	spec := web.object().Spec
	c := s.pods()[0].Spec.Containers[0]
	if stored := spec.Template.Spec.Containers[0]; stored.ImagePullPolicy != "" || stored.Ports[0].Protocol != "" {
		s.Errorf("the template gained defaults: %+v", stored)
	}
	if c.ImagePullPolicy != corev1.PullAlways || c.Resources.Requests.Cpu().MilliValue() != 500 || len(c.Env) != 2 {
		s.Errorf("the pod has %+v", c)
	}
	u := spec.UpdateStrategy
	defaultCounts := *spec.Replicas == 1 && *spec.RevisionHistoryLimit == 10
	defaultBudgets := u.MaxUnavailable.String() == "20%" && u.MaxSurge.String() == "0" && u.Partition.String() == "0"
	if !defaultCounts || !defaultBudgets || u.Type != "ReCreate" {
		s.Errorf("the defaults are %+v", spec)
	}
}

func TestKubectlKnowsCloneSets(t *testing.T) {
	s := simulated(t)
	get(s.kubectl(manifest("web", "replicas: 2", ""), "apply", "--server-side", "-f", "-"))(s)
	get(s.kubectl("", "wait", "--for=condition=Available", "--timeout=2m", "clone/web"))(s)
	table := get(s.kubectl("", "get", "all", "-o", "wide"))(s)
	s.must(containsAll(table, "cloneset.apps.kruise.io/web", "UPDATED_AVAILABLE", "web:v1", "app=web"))
	explanation := get(s.kubectl("", "explain", "cloneset.spec.template.spec.containers.image"))(s)
	s.must(containsAll(explanation, "Container image name"))
	scale := get(s.sets().GetScale(s.ctx, "web", metav1.GetOptions{}))(s)
	if scale.Status.Replicas != 2 || scale.Status.Selector != "app=web" {
		s.Errorf("the scale is %+v", scale)
	}

	// Server-side apply merges containers by name.
	get(s.kubectl(`{"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "metadata": {"name": "web"},
		"spec": {"template": {"spec": {"containers": [{"name": "second", "image": "web:v2"}]}}}}`,
		"apply", "--server-side", "--field-manager=other", "-f", "-"))(s)
	if containers := (set{s, "web"}).object().Spec.Template.Spec.Containers; len(containers) != 2 {
		s.Errorf("the containers are %+v", containers)
	}
}

func TestWhatTheSchemaCannotJudgeHarmsNoPod(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]edit{
		"does not match": podLabel("app", "other"),
		"volumeMounts[0].name": container(func(c *corev1.Container) {
			c.VolumeMounts = []corev1.VolumeMount{{
				Name:      "none",
				MountPath: "/x",
			}}
		}),
		"spec.containers[0].image":    image(""),
		"not a label!":                podLabel("bad", "not a label!"),
		v1alpha1.SpecifiedDeleteLabel: podLabel(v1alpha1.SpecifiedDeleteLabel, "true"),
	} {
		t.Run(cause, func(t *testing.T) {
			s := simulated(t)
			web := s.runningSet(2)
			good := web.object().Spec.Template
			before := s.pods()
			verify := s.holdBudgets(2, 3)
			web.edit(spoil)
			web.awaitProgress(v1alpha1.ReasonInvalidSpec, cause)
			s.awaitEvent(v1alpha1.ReasonInvalidSpec, cause)
			s.expectSamePods(before)

			// Meanwhile the set grows with pods that work.
			web.edit(replicas(3))
			web.awaitCounts(3, 3, 0)
			web.edit(func(c *v1alpha1.CloneSet) { c.Spec.Template = good })
			web.awaitDone()
			verify()
			s.expectRestarts(0)
		})
	}
}

func TestNewSetWithARefusedTemplateSaysWhy(t *testing.T) {
	s := simulated(t)
	web := s.newSet(100, container(func(c *corev1.Container) { c.Name = "Not_Valid" }))
	web.awaitCondition(v1alpha1.CloneSetConditionFailedScale, v1alpha1.ReasonInvalidSpec, "spec.containers[0].name")
	web.resync()
	if creates := s.countRequests()["create pods"]; creates != 1 {
		s.Errorf("%d creations were tried, want 1", creates)
	}
}

func TestUndecodableSetStopsNoOther(t *testing.T) {
	s := simulated(t)
	bad := s.runningSet(1, named("bad"))
	verify := s.holdBudgets(1, 3)
	// The schema's date-time is looser than Go's.
	const time = `"2024-01-01t00:00:00z"`
	badStatus := []byte(`{"status":{"conditions":[{"type":"X","status":"True","lastUpdateTime":` + time + `}]}}`)
	get(s.sets().Patch(s.ctx, "bad", types.MergePatchType, badStatus, metav1.PatchOptions{}, "status"))(s)
	badSpec := []byte(`{"spec":{"template":{"metadata":{"creationTimestamp":` + time + `}}}}`)
	get(s.sets().Patch(s.ctx, "bad", types.MergePatchType, badSpec, metav1.PatchOptions{}))(s)
	bad.awaitProgress(v1alpha1.ReasonInvalidSpec, "cannot be decoded", "2024-01-01t")
	s.runningSet(2)
	verify()

	if _, err := s.sets().Update(s.ctx, bad.object(), metav1.UpdateOptions{}); err == nil {
		s.Error("a client could overwrite the template that it had failed to read")
	}
}

func TestExamplesRun(t *testing.T) {
	s := onRealNode(t)
	get(s.kubectl("", "apply",
		"-f", "examples/cloneset.yaml",
		"-f", "examples/cloneset-canary.yaml",
		"-f", "examples/imagelistpulljob.yaml"))(s)
	set{s, "web"}.awaitDone()
	canary := set{s, "canary"}
	canary.awaitDone()
	canary.edit(image("web:v2"))
	canary.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
	canary.awaitCounts(4, 4, 1)
	s.awaitList("next-releases", [3]int32{2, 2, 2}, "web:v2", "web:v3")
}
