package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

const (
	ready   = corev1.ConditionTrue
	unready = corev1.ConditionFalse
)

// cannedServer answers the plugin with fixed objects, such as another release of the controller would leave.
type cannedServer struct {
	t         *testing.T
	set       *v1alpha1.CloneSet
	revisions []appsv1.ControllerRevision
	pods      []corev1.Pod
	// builtIn, if not nil, is a Deployment, StatefulSet or DaemonSet of the set's name. Patches change it.
	builtIn     apiobject.Object
	replicaSets []appsv1.ReplicaSet
	states      []berthv1alpha1.RolloutState
	// refusals are the HTTP codes with which every request for a resource is answered.
	refusals map[string]int
	// jobStatus is that of every job.
	jobStatus v1alpha1.ImagePullJobStatus
	// events are what a watch of the set or of a job delivers. Without any, such a watch is forbidden.
	events []metav1.WatchEvent
	// mostReads is how often the set can be read before it is gone. That ends a watch which would go on.
	mostReads int

	mu sync.Mutex
	// reads counts the gets and lists by the last part of their path.
	reads map[string]int
	// job is the one that was created last. Its name is "pull".
	job v1alpha1.ImagePullJob
}

// newCannedServer has the set "web" of 8 replicas, with the revisions web-v1 and web-v2, and the template of the last.
func newCannedServer(t *testing.T) *cannedServer {
	c := &cannedServer{
		t:         t,
		mostReads: 3,
		reads:     map[string]int{},
		refusals:  map[string]int{},
	}
	c.set = &v1alpha1.CloneSet{
		TypeMeta: typeMeta(apiobject.CloneSet),
		ObjectMeta: metav1.ObjectMeta{
			Namespace:  "default",
			Name:       "web",
			UID:        "web",
			Generation: 1,
		},
		Spec: v1alpha1.CloneSetSpec{
			Replicas:       new(int32(8)),
			Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
			Template:       *templateOf("v2"),
			UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{Type: "InPlaceIfPossible"},
		},
		Status: v1alpha1.CloneSetStatus{
			ObservedGeneration: 1,
			CurrentRevision:    "web-v1",
			UpdateRevision:     "web-v2",
		},
	}
	c.addRevision("v1")
	c.addRevision("v2")
	return c
}

func typeMeta(kind apiobject.Kind) metav1.TypeMeta {
	return metav1.TypeMeta{
		APIVersion: v1alpha1.SchemeGroupVersion.String(),
		Kind:       string(kind),
	}
}

func templateOf(version string) *corev1.PodTemplateSpec {
	container := corev1.Container{
		Name:  "web",
		Image: "web:" + version,
	}
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}},
	}
}

func (c *cannedServer) ownedMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       "default",
		Name:            name,
		OwnerReferences: []metav1.OwnerReference{apiobject.CloneSet.ControllerRef(c.set)},
	}
}

func (c *cannedServer) addRevision(version string) {
	data, err := revision.Encode(templateOf(version))
	if err != nil {
		c.t.Fatal(err)
	}
	c.revisions = append(c.revisions, appsv1.ControllerRevision{
		ObjectMeta: c.ownedMeta("web-" + version),
		Revision:   int64(len(c.revisions) + 1),
		Data:       runtime.RawExtension{Raw: data},
	})
}

// addPods counts the pods in the status too.
func (c *cannedServer) addPods(count int32, version string, readiness corev1.ConditionStatus) {
	for range count {
		c.pods = append(c.pods, c.newPod(version, readiness))
	}
	status := &c.set.Status
	available := int32(0)
	if readiness == ready {
		available = count
	}
	status.Replicas += count
	status.ReadyReplicas += available
	status.AvailableReplicas += available
	if status.UpdateRevision == "web-"+version {
		status.UpdatedReplicas += count
		status.UpdatedAvailableReplicas += available
	}
}

func (c *cannedServer) newPod(version string, readiness corev1.ConditionStatus) corev1.Pod {
	id := fmt.Sprint(len(c.pods))
	pod := corev1.Pod{
		ObjectMeta: c.ownedMeta("web-" + id),
		Spec:       templateOf(version).Spec,
	}
	pod.Labels = map[string]string{
		"app":                                 "web",
		appsv1.ControllerRevisionHashLabelKey: "web-" + version,
		v1alpha1.InstanceIDLabel:              id,
	}
	pod.Spec.NodeName = "a"
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
	pod.Status.Conditions = []corev1.PodCondition{{
		Type:   corev1.PodReady,
		Status: readiness,
	}}
	return pod
}

func setProgressing(set *v1alpha1.CloneSet, status corev1.ConditionStatus, reason, message string) {
	set.Status.Conditions = []v1alpha1.CloneSetCondition{{
		Type:    v1alpha1.CloneSetConditionProgressing,
		Status:  status,
		Reason:  reason,
		Message: message,
	}}
}

func (c *cannedServer) addEvent(eventType watch.EventType, object runtime.Object) {
	c.events = append(c.events, metav1.WatchEvent{
		Type:   string(eventType),
		Object: runtime.RawExtension{Object: object},
	})
}

func (c *cannedServer) readsOf(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reads[name]
}

func (c *cannedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	for resource, code := range c.refusals {
		if strings.Contains(r.URL.Path, "/"+resource) {
			w.WriteHeader(code)
			return
		}
	}
	query := r.URL.Query()
	isOfBerthsOwn := strings.Contains(r.URL.Path, berthv1alpha1.GroupName)
	switch {
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusUnprocessableEntity)
	case query.Has("watch") && query.Has("fieldSelector") && !isOfBerthsOwn:
		c.sendEvents(w, r)
	case query.Has("watch"):
		<-r.Context().Done()
	case r.Method == http.MethodPost:
		c.create(w, r)
	case r.Method == http.MethodPatch && query.Has("dryRun"):
		c.tryPatch(w, r)
	case r.Method == http.MethodPatch:
		c.patch(w, r)
	default:
		c.read(w, r)
	}
}

func (c *cannedServer) sendEvents(w http.ResponseWriter, r *http.Request) {
	if len(c.events) == 0 {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	for _, event := range c.events {
		_ = json.NewEncoder(w).Encode(event)
	}
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

// create admits any object as it is, but for the readiness gate of a pod that has opted in.
func (c *cannedServer) create(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
	body, _ := io.ReadAll(r.Body)
	if path.Base(r.URL.Path) == "imagepulljobs" {
		_ = json.Unmarshal(body, &c.job)
		c.job.Name = "pull"
		body, _ = json.Marshal(c.job)
	}
	if path.Base(r.URL.Path) == "pods" {
		w.Header().Set("Content-Type", "application/json")
		body = admitPod(body)
	}
	_, _ = w.Write(body)
}

// patch applies a JSON patch to the built-in workload.
func (c *cannedServer) patch(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	stored, _ := json.Marshal(c.builtIn)
	patch, _ := jsonpatch.DecodePatch(body)
	patched, err := patch.Apply(stored)
	if err != nil {
		c.t.Errorf("%v: %s", err, body)
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	c.builtIn = workloadOf(c.builtIn).kind().newObject()
	_ = json.Unmarshal(patched, c.builtIn)
	_, _ = w.Write(patched)
}

func (c *cannedServer) read(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := path.Base(r.URL.Path)
	c.reads[name]++
	c.job.Status = c.jobStatus
	objects := map[string]runtime.Object{
		"web":                 c.set,
		"pull":                &c.job,
		"pods":                &corev1.PodList{Items: c.pods},
		"controllerrevisions": &appsv1.ControllerRevisionList{Items: c.revisions},
		"imagepulljobs":       &v1alpha1.ImagePullJobList{},
		"nodeimages":          &v1alpha1.NodeImageList{},
		"replicasets":         &appsv1.ReplicaSetList{Items: c.replicaSets},
		"rolloutstates":       &berthv1alpha1.RolloutStateList{Items: c.states},
		"clonesets": &v1alpha1.CloneSetList{
			TypeMeta: typeMeta("CloneSetList"),
			Items:    []v1alpha1.CloneSet{*c.set},
		},
	}
	if d, isDeployment := c.builtIn.(*appsv1.Deployment); isDeployment {
		objects["deployments"] = &appsv1.DeploymentList{
			TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DeploymentList"},
			Items:    []appsv1.Deployment{*d},
		}
	}
	if c.builtIn != nil && strings.HasPrefix(r.URL.Path, "/apis/apps/v1/") {
		objects["web"] = c.builtIn
	}
	object, found := objects[name]
	if !found || c.reads["web"] > c.mostReads {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	_ = json.NewEncoder(w).Encode(object)
}

// run returns all that the plugin prints, its error too.
func (c *cannedServer) run(stdin string, args ...string) (string, error) {
	return c.runWith(stdin, func(flags []string) []string { return append(args, flags...) })
}

// runWith lets the caller place the flags that name the server.
func (c *cannedServer) runWith(stdin string, argsWith func(flags []string) []string) (string, error) {
	server := httptest.NewServer(c)
	defer server.Close()
	defer server.CloseClientConnections()
	kubeconfig := filepath.Join(c.t.TempDir(), "kubeconfig")
	if err := os.WriteFile(kubeconfig, nil, 0o600); err != nil {
		c.t.Fatal(err)
	}
	var output bytes.Buffer
	cmd := New(genericiooptions.IOStreams{
		In:     strings.NewReader(stdin),
		Out:    &output,
		ErrOut: &output,
	})
	cmd.SetArgs(argsWith([]string{"--kubeconfig", kubeconfig, "--server", server.URL}))
	err := cmd.ExecuteContext(c.t.Context())
	return output.String(), err
}
