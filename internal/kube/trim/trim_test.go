package trim

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, manifest string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(manifest), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func wantTrimmed[T any](t *testing.T, given, want string) {
	t.Helper()
	got, err := Object(parse[T](t, given))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(parse[T](t, want), got); diff != "" {
		t.Error(diff)
	}
}

func TestPodKeepsWhatDecisionsRead(t *testing.T) {
	const given = `
metadata: {annotations: {a: b}, managedFields: [{manager: kubelet}]}
spec:
  nodeName: node
  affinity: {}
  tolerations: [{}]
  nodeSelector: {zone: a}
  topologySpreadConstraints: [{}]
  securityContext: {}
  volumes: [{secret: {}}, {persistentVolumeClaim: {claimName: data}}]
  initContainers: [{image: init, command: [run]}]
  containers:
  - image: app
    env: [{name: A}]
    resources: {limits: {cpu: 1}}
    args: [fast]
    envFrom: [{}]
    ports: [{}]
    volumeMounts: [{}]
    securityContext: {}
    livenessProbe: {}
    readinessProbe: {}
    startupProbe: {}
    lifecycle: {}
status:
  initContainerStatuses: [{containerID: first, user: {}}]
  containerStatuses: [{containerID: second, volumeMounts: [{}]}]
`
	const want = `
metadata: {annotations: {a: b}}
spec:
  nodeName: node
  volumes: [{persistentVolumeClaim: {claimName: data}}]
  initContainers: [{image: init}]
  containers: [{image: app, env: [{name: A}], resources: {limits: {cpu: 1}}}]
status:
  initContainerStatuses: [{containerID: first}]
  containerStatuses: [{containerID: second}]
`
	wantTrimmed[corev1.Pod](t, given, want)
}

func TestNodeKeepsWhatDecidesWhetherItPulls(t *testing.T) {
	const given = `
metadata: {labels: {zone: a}, annotations: {a: b}}
status:
  images: [{names: [app]}]
  conditions:
  - {type: Ready, status: "True", lastTransitionTime: "2030-01-01T00:00:00Z", message: all is well}
  - {type: MemoryPressure, status: "False"}
  - {type: DiskPressure, status: "False"}
`
	const want = `
metadata: {labels: {zone: a}}
status:
  conditions:
  - {type: Ready, status: "True", lastTransitionTime: "2030-01-01T00:00:00Z"}
  - {type: DiskPressure, status: "False"}
`
	wantTrimmed[corev1.Node](t, given, want)
}

func TestACloneSetsRevisionKeepsItsContent(t *testing.T) {
	const ofCloneSet = `
metadata: {ownerReferences: [{apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, controller: true}]}
data: {spec: {}}
`
	wantTrimmed[appsv1.ControllerRevision](t, ofCloneSet, ofCloneSet)
	wantTrimmed[appsv1.ControllerRevision](t, `{metadata: {annotations: {a: b}}, data: {spec: {}}}`, `{}`)
}

func TestAWorkloadsRevisionKeepsItsContentOnlyWithTheLabel(t *testing.T) {
	const optedIn = `{berth.dev/in-place: "true"}`
	cases := map[string]struct {
		apiVersion, kind, labels string
		kept                     bool
	}{
		"a Deployment's":              {"apps/v1", "Deployment", optedIn, true},
		"a StatefulSet's":             {"apps/v1", "StatefulSet", optedIn, true},
		"a DaemonSet's":               {"apps/v1", "DaemonSet", optedIn, true},
		"from before the opt-in":      {"apps/v1", "StatefulSet", "{app: web}", false},
		"of another group's namesake": {"apps.kruise.io/v1beta1", "StatefulSet", optedIn, false},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			meta := fmt.Sprintf("labels: %s, ownerReferences: [{apiVersion: %s, kind: %s, controller: true}]",
				c.labels, c.apiVersion, c.kind)
			whole := "{metadata: {" + meta + ", annotations: {a: b}}, data: {spec: {}}}"
			want := whole
			if !c.kept {
				want = "{metadata: {" + meta + "}}"
			}
			wantTrimmed[appsv1.ControllerRevision](t, whole, want)
		})
	}
}

func TestWorkloadsKeepTheirContentOnlyIfTheyConcernBerth(t *testing.T) {
	const identity = `name: web, namespace: shop, uid: "1", resourceVersion: "2", generation: 3`
	manifest := func(moreMetadata, podLabels string) string {
		return fmt.Sprintf(`
metadata: {%s, labels: {a: b}, %s}
spec: {template: {metadata: {labels: {%s}}, spec: {containers: [{image: web, args: [fast]}]}}}
status: {observedGeneration: 3}`, identity, moreMetadata, podLabels)
	}
	const managed = "managedFields: [{manager: kubectl}]"
	const held = `annotations: {berth.dev/held: "true"}`
	const stub = "metadata: {" + identity + "}"
	cases := map[string]struct{ given, want string }{
		"not opted in": {given: manifest(managed+", annotations: {a: b}", "app: web"), want: stub},
		"opted out":    {given: manifest(managed, `berth.dev/in-place: "false"`), want: stub},
		"trimmed":      {given: stub, want: stub},
		"opted in": {
			given: manifest(managed, `berth.dev/in-place: "true"`),
			want:  manifest("", `berth.dev/in-place: "true"`),
		},
		"held without the label": {given: manifest(managed+", "+held, "app: web"), want: manifest(held, "app: web")},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			wantTrimmed[appsv1.Deployment](t, c.given, c.want)
			wantTrimmed[appsv1.StatefulSet](t, c.given, c.want)
			wantTrimmed[appsv1.DaemonSet](t, c.given, c.want)
		})
	}
}

func TestReplicaSetLosesOnlyItsManagedFields(t *testing.T) {
	const spec = "\nspec: {template: {spec: {containers: [{image: web, args: [fast]}]}}}"
	wantTrimmed[appsv1.ReplicaSet](t,
		"metadata: {annotations: {a: b}, managedFields: [{manager: kubectl}]}"+spec,
		"metadata: {annotations: {a: b}}"+spec)
}
