package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// optedIn is a template as the API server stores it for a built-in kind.
func optedIn(version string) corev1.PodTemplateSpec {
	template := podtemplate.Defaulted(templateOf(version))
	template.Labels[berthv1alpha1.InPlaceLabel] = "true"
	return *template
}

func optedOut(version string) corev1.PodTemplateSpec {
	return *podtemplate.Defaulted(templateOf(version))
}

// newServerWith has none of OpenKruise's CRDs, and the workload "web" of 4 pods with that template.
func newServerWith(t *testing.T, k *kind, template corev1.PodTemplateSpec) *cannedServer {
	c := newCannedServer(t)
	c.revisions = nil
	c.mostReads = 100
	for _, resource := range []string{"clonesets", "imagepulljobs", "nodeimages"} {
		c.refusals[resource] = http.StatusNotFound
	}

	selector := c.set.Spec.Selector
	switch k {
	case deploymentKind:
		c.builtIn = &appsv1.Deployment{Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(4)),
			Selector: selector,
			Template: template,
		}}
	case statefulSetKind:
		c.builtIn = &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{
			Replicas:       new(int32(4)),
			Selector:       selector,
			Template:       template,
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		}}
	default:
		c.builtIn = &appsv1.DaemonSet{
			Spec: appsv1.DaemonSetSpec{
				Selector:       selector,
				Template:       template,
				UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
			},
			Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 4},
		}
	}
	c.builtIn.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	c.builtIn.SetNamespace("default")
	c.builtIn.SetName("web")
	c.builtIn.SetUID("built-in")
	c.builtIn.SetGeneration(1)
	return c
}

func (c *cannedServer) deployment() *appsv1.Deployment { return c.builtIn.(*appsv1.Deployment) }

func (c *cannedServer) annotate(key, value string) {
	annotations := c.builtIn.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	c.builtIn.SetAnnotations(annotations)
}

func (c *cannedServer) pauseDeployment() { c.deployment().Spec.Paused = true }

func (c *cannedServer) hold() {
	c.pauseDeployment()
	c.annotate(berthv1alpha1.HeldAnnotation, "true")
}

func (c *cannedServer) storedTemplate() corev1.PodTemplateSpec {
	template, _ := workloadOf(c.builtIn).template()
	return *template
}

func (c *cannedServer) metaOwnedByBuiltIn(name string) metav1.ObjectMeta {
	owner := metav1.NewControllerRef(c.builtIn, workloadOf(c.builtIn).kind().GroupVersionKind)
	return metav1.ObjectMeta{
		Namespace:         "default",
		Name:              name,
		OwnerReferences:   []metav1.OwnerReference{*owner},
		CreationTimestamp: metav1.NewTime(time.Now().Add(-30 * 24 * time.Hour)),
	}
}

// addReplicaSet adds the next revision. Its annotations are copies of those of a held Deployment.
func (c *cannedServer) addReplicaSet(template corev1.PodTemplateSpec, replicas int32) {
	number := fmt.Sprint(len(c.replicaSets) + 1)
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "r" + number
	replicaSet := appsv1.ReplicaSet{
		ObjectMeta: c.metaOwnedByBuiltIn("web-r" + number),
		Spec: appsv1.ReplicaSetSpec{
			Replicas: &replicas,
			Selector: metav1.SetAsLabelSelector(template.Labels),
			Template: template,
		},
	}
	replicaSet.UID = types.UID(replicaSet.Name)
	replicaSet.Labels = template.Labels
	replicaSet.Annotations = map[string]string{
		revisionAnnotation:           number,
		changeCauseAnnotation:        "change " + number,
		berthv1alpha1.HeldAnnotation: "true",
	}
	c.replicaSets = append(c.replicaSets, replicaSet)
}

// addRunningPods adds a ReplicaSet of the Deployment's template, and its 4 ready pods.
func (c *cannedServer) addRunningPods() {
	c.addReplicaSet(*c.deployment().Spec.Template.DeepCopy(), 4)
	c.deployment().Status.ObservedGeneration = c.builtIn.GetGeneration()
	replicaSet := &c.replicaSets[len(c.replicaSets)-1]
	for range 4 {
		pod := c.newPod("v1", ready)
		pod.Labels = replicaSet.Labels
		pod.OwnerReferences = []metav1.OwnerReference{apiobject.ReplicaSet.ControllerRef(replicaSet)}
		pod.Status.Phase = corev1.PodRunning
		c.pods = append(c.pods, pod)
	}
}

func admitPod(body []byte) []byte {
	pod := &corev1.Pod{}
	_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, pod)
	if pod.Labels[berthv1alpha1.InPlaceLabel] == "true" {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
	}
	admitted, _ := json.Marshal(pod)
	return admitted
}

// tryPatch answers the dry run of a strategic merge patch of the built-in workload. Like the API server, it refuses
// an unknown field.
func (c *cannedServer) tryPatch(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	stored, _ := json.Marshal(c.builtIn)
	patched, err := strategicpatch.StrategicMergePatch(stored, body, c.builtIn)
	if err == nil {
		err = yaml.UnmarshalStrict(patched, workloadOf(c.builtIn).kind().newObject())
	}
	if err != nil || r.Header.Get("Content-Type") != string(types.StrategicMergePatchType) {
		http.Error(w, fmt.Sprint(err), http.StatusBadRequest)
		return
	}
	_, _ = w.Write(patched)
}

// addControllerRevision adds the next revision of a StatefulSet or a DaemonSet.
func (c *cannedServer) addControllerRevision(template corev1.PodTemplateSpec) {
	encoded, err := json.Marshal(template)
	if err != nil {
		c.t.Fatal(err)
	}
	data := `{"spec":{"template":{"$patch":"replace",` + strings.TrimPrefix(string(encoded), "{") + `}}`
	number := len(c.revisions) + 1
	c.revisions = append(c.revisions, appsv1.ControllerRevision{
		ObjectMeta: c.metaOwnedByBuiltIn(fmt.Sprint("web-r", number)),
		Revision:   int64(number),
		Data:       runtime.RawExtension{Raw: []byte(data)},
	})
}

// addState adds the workload's RolloutState, for the generation that it has now.
func (c *cannedServer) addState(status metav1.ConditionStatus, reason string) *berthv1alpha1.RolloutState {
	reference := berthv1alpha1.WorkloadReference{
		Kind: workloadOf(c.builtIn).kind().Kind,
		Name: "web",
	}
	c.states = append(c.states, berthv1alpha1.RolloutState{
		ObjectMeta: c.metaOwnedByBuiltIn(reference.StateName()),
		Spec:       berthv1alpha1.RolloutStateSpec{Workload: reference},
		Status: berthv1alpha1.RolloutStateStatus{
			WorkloadGeneration:       c.builtIn.GetGeneration(),
			DesiredReplicas:          4,
			Replicas:                 4,
			ReadyReplicas:            3,
			UpdatedAvailableReplicas: 2,
			Conditions: []metav1.Condition{{
				Type:    berthv1alpha1.ConditionProgressing,
				Status:  status,
				Reason:  reason,
				Message: "the message",
			}},
		},
	})
	return &c.states[len(c.states)-1]
}

// expect runs a command, and checks whether it succeeds and what it prints.
func (c *cannedServer) expect(command string, succeeds bool, parts ...string) {
	c.t.Helper()
	c.expectWithInput("", command, succeeds, parts...)
}

func (c *cannedServer) expectWithInput(stdin, command string, succeeds bool, parts ...string) {
	c.t.Helper()
	output, err := c.run(stdin, strings.Fields(command)...)
	if (err == nil) != succeeds {
		c.t.Errorf("%s ended with %v:\n%s", command, err, output)
	}
	words := strings.Join(strings.Fields(output), " ")
	for _, part := range parts {
		if !strings.Contains(words, part) {
			c.t.Errorf("%s: want %q in:\n%s", command, part, output)
		}
	}
}
