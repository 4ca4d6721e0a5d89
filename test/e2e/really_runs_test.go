package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

func (s *scene) configure(value string) {
	s.Helper()
	get(s.Kube.CoreV1().ConfigMaps(s.namespace).Update(s.ctx, configMap(value), metav1.UpdateOptions{}))(s)
}

func configMap(value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "config"}, Data: map[string]string{"NOTE": value}}
}

var fromConfigMap = []corev1.EnvFromSource{{
	ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "config"}},
}}

func (s *scene) expectAnswer(path, want string) {
	s.Helper()
	for _, pod := range s.pods() {
		if got := get(cluster.Get(s.ctx, "http://"+pod.Status.PodIP+":8080"+path))(s); got != want {
			s.Errorf("pod %s answers %s with %q, want %q", pod.Name, path, got, want)
		}
	}
}

// readsConfigMap gives the container the ConfigMap both as variables and as a file.
func readsConfigMap(c *v1alpha1.CloneSet) {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "config"}}
	spec := &c.Spec.Template.Spec
	spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/config"}}
	spec.Containers[0].Env = []corev1.EnvVar{{Name: "FILE", Value: "/config/NOTE"}}
	spec.Containers[0].EnvFrom = fromConfigMap
}

func TestAnnotationsThatExistToRestartDoSo(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"checksum/config", "kubectl.kubernetes.io/restartedAt", "example.com/listed"} {
		t.Run(key, func(t *testing.T) {
			s := onRealNode(t)
			get(s.Kube.CoreV1().ConfigMaps(s.namespace).Create(s.ctx, configMap("old"), metav1.CreateOptions{}))(s)
			web := s.runningSet(1, annotation(v1alpha1.RestartOnAnnotation, "example.com/listed"), readsConfigMap)
			before := s.pods()
			s.configure("new")
			verify := s.holdBudgets(0, 1)
			web.edit(podAnnotation(key, "1"))
			web.awaitDone()
			verify()
			s.expectSamePods(before)
			s.expectRestarts(1)
			s.expectAnswer("/env/NOTE", "new")
			s.expectAnswer("/file", "new")
		})
	}
}

func TestChecksumReplacesAPodWhoseInitContainerReadsConfiguration(t *testing.T) {
	s := onRealNode(t)
	get(s.Kube.CoreV1().ConfigMaps(s.namespace).Create(s.ctx, configMap("old"), metav1.CreateOptions{}))(s)
	web := s.runningSet(1, func(c *v1alpha1.CloneSet) {
		c.Spec.Template.Spec.InitContainers = []corev1.Container{
			{Name: "render", Image: "web:v1", Args: []string{"sleep", "0"}, EnvFrom: fromConfigMap},
		}
	})
	web.edit(podAnnotation("checksum/config", "1"))
	web.awaitDone()
	s.awaitEvent("SuccessfulUpdatePodReCreate", "spec.initContainers[0].envFrom[0]", "checksum/config")
}

func TestPodEditedByHandIsNotReportedAsUpdated(t *testing.T) {
	onBoth(t, func(s *scene) {
		web := s.runningSet(2)
		before := s.pods()
		get(s.kubectl("", "set", "image", "pod/"+before[0].Name, "web=web:v3"))(s)
		web.awaitProgress(v1alpha1.ReasonPodEdited, before[0].Name, "web:v3")
		web.awaitCounts(2, 2, 1)

		// The revisions differ only in a label, and this pod in its image as well.
		web.edit(podLabel("version", "2"))
		web.awaitDone()
		s.expectSamePods(before)
		s.expectRunning("web:v1", "v1")
		if restarts := s.pod(before[1].Name).Status.ContainerStatuses[0].RestartCount; restarts != 0 {
			s.Errorf("the other pod restarted %d times", restarts)
		}
	})
}

func TestVariableRestartsEvenIfThePodHasTheNewAnnotationAlready(t *testing.T) {
	s := onRealNode(t)
	web := s.runningSet(1, container(envFromAnnotation), podAnnotation("note", "old"))
	s.markPod(s.pods()[0].Name, "annotations", map[string]*string{"note": new("new")})
	web.resync()
	web.edit(podAnnotation("note", "new"))
	web.awaitDone()
	s.expectAnswer("/env/NOTE", "new")
}
