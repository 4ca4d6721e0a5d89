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

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// cannedServer answers the plugin with fixed objects, such as another release of the controller would leave.
type cannedServer struct {
	t         *testing.T
	set       *v1alpha1.CloneSet
	revisions []appsv1.ControllerRevision
	pods      []corev1.Pod
	// jobStatus is that of every job.
	jobStatus v1alpha1.ImagePullJobStatus
	// mostReads is how often the set can be read before it is gone. That ends a watch which would go on.
	mostReads int

	mu sync.Mutex
	// reads counts the gets and lists by the last part of their path.
	reads map[string]int
	job   v1alpha1.ImagePullJob
}

// newCannedServer has the set "web" of 8 replicas, with the revisions web-v1 and web-v2, and the template of the last.
func newCannedServer(t *testing.T) *cannedServer {
	c := &cannedServer{t: t, mostReads: 3, reads: map[string]int{}}
	labels := map[string]string{"app": "web"}
	c.set = &v1alpha1.CloneSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web", Generation: 1},
		Spec: v1alpha1.CloneSetSpec{
			Replicas:       new(int32(8)),
			Selector:       &metav1.LabelSelector{MatchLabels: labels},
			UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{Type: "InPlaceIfPossible"},
		},
		Status: v1alpha1.CloneSetStatus{ObservedGeneration: 1, CurrentRevision: "web-v1", UpdateRevision: "web-v2"},
	}
	for i, version := range []string{"v1", "v2"} {
		c.set.Spec.Template = corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:" + version}}},
		}
		data, err := revision.Encode(&c.set.Spec.Template)
		if err != nil {
			t.Fatal(err)
		}
		c.revisions = append(c.revisions, appsv1.ControllerRevision{
			ObjectMeta: c.owned("web-" + version), Revision: int64(i + 1), Data: runtime.RawExtension{Raw: data},
		})
	}
	return c
}

func (c *cannedServer) owned(name string) metav1.ObjectMeta {
	owners := []metav1.OwnerReference{apiobject.CloneSet.ControllerRef(c.set)}
	return metav1.ObjectMeta{Namespace: "default", Name: name, OwnerReferences: owners}
}

// addPods counts the pods in the status too.
func (c *cannedServer) addPods(count int32, version string, ready corev1.ConditionStatus) {
	for range count {
		pod := corev1.Pod{ObjectMeta: c.owned(fmt.Sprint("web-", len(c.pods)))}
		pod.Labels = map[string]string{"app": "web", appsv1.ControllerRevisionHashLabelKey: "web-" + version}
		pod.Labels[v1alpha1.InstanceIDLabel] = fmt.Sprint(len(c.pods))
		pod.Spec = corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "web", Image: "web:" + version}}}
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
		c.pods = append(c.pods, pod)
	}
	status := &c.set.Status
	available := int32(0)
	if ready == corev1.ConditionTrue {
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

func (c *cannedServer) setProgress(status corev1.ConditionStatus, reason, message string) {
	c.set.Status.Conditions = []v1alpha1.CloneSetCondition{
		{Type: v1alpha1.CloneSetConditionProgressing, Status: status, Reason: reason, Message: message},
	}
}

func (c *cannedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch query := r.URL.Query(); {
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusUnprocessableEntity)
	case query.Has("watch") && query.Has("fieldSelector"):
		w.WriteHeader(http.StatusForbidden)
	case query.Has("watch"):
		<-r.Context().Done()
	default:
		c.answer(w, r)
	}
}

func (c *cannedServer) answer(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := path.Base(r.URL.Path)
	if r.Method == http.MethodPost {
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		body, _ := io.ReadAll(r.Body)
		if name == "imagepulljobs" {
			_ = json.Unmarshal(body, &c.job)
			c.job.Name = "pull"
			body, _ = json.Marshal(c.job)
		}
		_, _ = w.Write(body)
		return
	}
	c.reads[name]++
	c.job.Status = c.jobStatus
	object, found := map[string]any{
		"web":                 c.set,
		"pull":                c.job,
		"pods":                corev1.PodList{Items: c.pods},
		"controllerrevisions": appsv1.ControllerRevisionList{Items: c.revisions},
		"imagepulljobs":       v1alpha1.ImagePullJobList{},
		"nodeimages":          v1alpha1.NodeImageList{},
	}[name]
	if !found || c.reads["web"] > c.mostReads {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	_ = json.NewEncoder(w).Encode(object)
}

// run returns all that the plugin prints, its error too.
func (c *cannedServer) run(stdin string, args ...string) (string, error) {
	server := httptest.NewServer(c)
	defer server.Close()
	defer server.CloseClientConnections()
	kubeconfig := filepath.Join(c.t.TempDir(), "kubeconfig")
	err := os.WriteFile(kubeconfig, nil, 0o600)
	if err != nil {
		c.t.Fatal(err)
	}
	var output bytes.Buffer
	cmd := New(genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &output, ErrOut: &output})
	cmd.SetArgs(append(args, "--kubeconfig", kubeconfig, "--server", server.URL))
	err = cmd.ExecuteContext(c.t.Context())
	return output.String(), err
}
