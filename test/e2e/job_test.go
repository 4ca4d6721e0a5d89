package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthclient "github.com/berth-project/berth/pkg/client/clientset/versioned/typed/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

// job is an ImagePullJob under test.
type job struct {
	*scene
	name string
}

type jobEdit func(*v1alpha1.ImagePullJobTemplate)

func (s *scene) jobs() berthclient.ImagePullJobInterface {
	return s.Berth.AppsV1alpha1().ImagePullJobs(s.namespace)
}

// jobTemplate chooses the real node, or else this test's own simulated nodes.
func (s *scene) jobTemplate(edits ...jobEdit) v1alpha1.ImagePullJobTemplate {
	template := v1alpha1.ImagePullJobTemplate{Selector: &v1alpha1.ImagePullJobNodeSelector{}}
	if s.real {
		template.Selector.Names = []string{cluster.RealNodeName}
	} else {
		template.Selector.MatchLabels = map[string]string{"test": s.namespace}
	}
	for _, edit := range edits {
		edit(&template)
	}
	return template
}

func (s *scene) newJob(name, image string, edits ...jobEdit) job {
	s.Helper()
	get(s.jobs().Create(s.ctx, &v1alpha1.ImagePullJob{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.ImagePullJobSpec{Image: image, ImagePullJobTemplate: s.jobTemplate(edits...)},
	}, metav1.CreateOptions{}))(s)
	return job{s, name}
}

func (j job) object() *v1alpha1.ImagePullJob {
	j.Helper()
	return get(j.jobs().Get(j.ctx, j.name, metav1.GetOptions{}))(j.scene)
}

func (j job) await(check func(*v1alpha1.ImagePullJobStatus) error) (status *v1alpha1.ImagePullJobStatus) {
	j.Helper()
	j.eventually(func() error {
		object := j.object()
		status = &object.Status
		observed := expect(status.ObservedGeneration == object.Generation, "not observed")
		if err := cmp.Or(observed, check(status)); err != nil {
			return fmt.Errorf("job %s: %w in %+v", j.name, err, *status)
		}
		return nil
	})
	return status
}

// awaitCounts waits for desired, active, succeeded and failed, and for parts of the message.
func (j job) awaitCounts(counts [4]int32, parts ...string) *v1alpha1.ImagePullJobStatus {
	j.Helper()
	return j.await(func(s *v1alpha1.ImagePullJobStatus) error {
		got := [4]int32{s.Desired, s.Active, s.Succeeded, s.Failed}
		return cmp.Or(expect(got == counts, "want counts %v", counts), containsAll(s.Message, parts...))
	})
}

// awaitEnd checks which condition the job ends with, and parts of its message.
func (j job) awaitEnd(conditionType string, parts ...string) *v1alpha1.ImagePullJobStatus {
	j.Helper()
	status := j.await(func(s *v1alpha1.ImagePullJobStatus) error {
		return expect(s.CompletionTime != nil, "not ended")
	})
	endedAsWanted := meta.IsStatusConditionTrue(status.Conditions, conditionType)
	if !endedAsWanted || status.Conditions[0].Status == status.Conditions[1].Status {
		j.Fatalf("job %s should end as %s: %+v", j.name, conditionType, status)
	}
	j.must(containsAll(status.Conditions[0].Message, parts...))
	return status
}

func (j job) delete() {
	j.Helper()
	j.must(j.jobs().Delete(j.ctx, j.name, metav1.DeleteOptions{}))
	j.awaitGone()
}

func (j job) awaitGone() {
	j.Helper()
	j.eventually(func() error {
		_, err := j.jobs().Get(j.ctx, j.name, metav1.GetOptions{})
		return expect(apierrors.IsNotFound(err), "job %s is still there", j.name)
	})
}

func always(t *v1alpha1.ImagePullJobTemplate)  { t.ImagePullPolicy = corev1.PullAlways }
func forever(t *v1alpha1.ImagePullJobTemplate) { t.CompletionPolicy.Type = v1alpha1.Never }

func attempts(timeoutSeconds, retries int32) jobEdit {
	return func(t *v1alpha1.ImagePullJobTemplate) {
		t.PullPolicy = &v1alpha1.PullPolicy{TimeoutSeconds: &timeoutSeconds, BackoffLimit: &retries}
	}
}

func parallelism(count string) jobEdit {
	return func(t *v1alpha1.ImagePullJobTemplate) { t.Parallelism = countOrPercent(count) }
}

func secrets(names ...string) jobEdit {
	return func(t *v1alpha1.ImagePullJobTemplate) { t.PullSecrets = names }
}

func ttl(seconds int32) jobEdit {
	return func(t *v1alpha1.ImagePullJobTemplate) { t.CompletionPolicy.TTLSecondsAfterFinished = &seconds }
}

func onNodes(names ...string) jobEdit {
	return func(t *v1alpha1.ImagePullJobTemplate) { t.Selector = &v1alpha1.ImagePullJobNodeSelector{Names: names} }
}

func (s *scene) nodeImage(node string) *v1alpha1.NodeImage {
	s.Helper()
	return get(s.Berth.AppsV1alpha1().NodeImages().Get(s.ctx, node, metav1.GetOptions{}))(s)
}

func (s *scene) entry(node, image string) *v1alpha1.ImageTagSpec {
	s.Helper()
	return pulltask.SpecOf(s.nodeImage(node), get(imageref.Parse(image))(s))
}

// login stores or replaces a pull secret for the test registry.
func (s *scene) login(name, password string) {
	s.Helper()
	config := get(json.Marshal(map[string]map[string]map[string]string{"auths": {s.Registry.Host: {
		"username": "user",
		"password": password,
	}}}))(s)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"private": "label"}},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: config, "other": []byte("private data")},
	}
	_, err := s.Kube.CoreV1().Secrets(s.namespace).Create(s.ctx, secret, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = s.Kube.CoreV1().Secrets(s.namespace).Update(s.ctx, secret, metav1.UpdateOptions{})
	}
	s.must(err)
}

// containerd is the real node's image service.
func (s *scene) containerd() runtimeapi.ImageServiceClient {
	s.Helper()
	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	connection := get(grpc.NewClient("unix:"+cluster.RuntimeSocket, plaintext))(s)
	s.Cleanup(func() { _ = connection.Close() })
	return runtimeapi.NewImageServiceClient(connection)
}

// idOnNode returns containerd's ID for an image, or "".
func (s *scene) idOnNode(image string) string {
	s.Helper()
	request := &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: image}}
	return get(s.containerd().ImageStatus(s.ctx, request))(s).GetImage().GetId()
}

// fleet is a test's own simulated nodes, whose daemons' pulls it counts and can hold.
type fleet struct {
	*scene
	nodes    []string
	runtimes map[string]*simnode.Runtime
	stops    map[string]func()

	mu                   sync.Mutex
	pulling, most, pulls int
	// held makes pulls of these images, or on these nodes, wait.
	held map[string]chan struct{}
	// requests are those of all pulls, in order.
	requests []*runtimeapi.PullImageRequest
}

func (s *scene) newFleet(count int) *fleet {
	s.Helper()
	f := &fleet{
		scene:    s,
		runtimes: map[string]*simnode.Runtime{},
		stops:    map[string]func(){},
		held:     map[string]chan struct{}{},
	}
	for range count {
		f.startDaemon(f.addNode())
	}
	for _, node := range f.nodes {
		s.must(s.AwaitDaemon(s.ctx, node))
	}
	return f
}

// with puts an image on every node. A daemon believes "not found" only of a repository that it has an image of.
func (f *fleet) with(image string) *fleet {
	for _, runtime := range f.runtimes {
		runtime.Load(image)
	}
	return f
}

func (f *fleet) addNode(taints ...corev1.Taint) string {
	f.Helper()
	name := fmt.Sprintf("%s-%s-%02d", simnode.Name(0), f.namespace, len(f.nodes))
	f.nodes = append(f.nodes, name)
	// Without the usual label, other tests' pods stay away.
	labels := map[string]string{"test": f.namespace, simnode.Label: "fleet"}
	f.must(f.Simulated.Add(f.ctx, name, labels, taints...))
	f.Cleanup(func() { _ = f.Kube.CoreV1().Nodes().Delete(context.WithoutCancel(f.ctx), name, metav1.DeleteOptions{}) })
	return name
}

func (f *fleet) startDaemon(node string) {
	f.Helper()
	f.runtimes[node] = &simnode.Runtime{
		Resolve: f.Registry.Digest,
		Pulling: func(ctx context.Context, request *runtimeapi.PullImageRequest) error {
			return f.pull(ctx, node, request)
		},
	}
	f.stops[node] = get(f.SimulateDaemon(node, f.runtimes[node]))(f.scene)
	f.Cleanup(f.stops[node])
}

// pull counts a pull, and lasts for as long as its node or its image is held.
func (f *fleet) pull(ctx context.Context, node string, request *runtimeapi.PullImageRequest) error {
	image, err := imageref.Parse(request.GetImage().GetImage())
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.pulls++
	f.requests = append(f.requests, request)
	f.pulling++
	f.most = max(f.most, f.pulling)
	released := cmp.Or(f.held[node], f.held[image.String()])
	f.mu.Unlock()
	if released != nil {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pulling--
	return ctx.Err()
}

func (f *fleet) hold(nodeOrImage string) (release func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	released := make(chan struct{})
	f.held[nodeOrImage] = released
	return func() { close(released) }
}

// counts returns the pulls under way, the most that were at once, and all that began.
func (f *fleet) counts() (pulling, most, pulls int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pulling, f.most, f.pulls
}

// pulledImages names the image of each pull that began, in order.
func (f *fleet) pulledImages() (images []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, request := range f.requests {
		image, _ := imageref.Parse(request.GetImage().GetImage()) // pull has parsed it
		images = append(images, image.String())
	}
	return images
}

func (f *fleet) awaitPulling(want int) {
	f.Helper()
	f.eventually(func() error {
		pulling, _, _ := f.counts()
		return expect(pulling == want, "%d pulls are under way, want %d", pulling, want)
	})
}

func (f *fleet) setCondition(name string, conditions ...corev1.NodeCondition) {
	f.Helper()
	node := map[string]map[string][]corev1.NodeCondition{"status": {"conditions": conditions}}
	patch := get(json.Marshal(node))(f.scene)
	get(f.Kube.CoreV1().Nodes().PatchStatus(f.ctx, name, patch))(f.scene)
}

// hosts puts a set's pods on the fleet.
func (f *fleet) hosts(c *v1alpha1.CloneSet) {
	c.Spec.Template.Spec.NodeSelector = map[string]string{"test": f.namespace}
}
