package trim

import (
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

func TestOnlyACloneSetsRevisionKeepsItsContent(t *testing.T) {
	const ofCloneSet = `
metadata: {ownerReferences: [{apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, controller: true}]}
data: {spec: {}}
`
	wantTrimmed[appsv1.ControllerRevision](t, ofCloneSet, ofCloneSet)
	wantTrimmed[appsv1.ControllerRevision](t, `{metadata: {annotations: {a: b}}, data: {spec: {}}}`, `{}`)
}
