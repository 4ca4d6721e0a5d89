package sim

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const secretName = "login"

// A list's spec is a job's, with several images joined by commas.
type jobSpec = *v1alpha1.ImagePullJobSpec

var jobSettings = map[string]setting[jobSpec]{
	"image": {oneOf("v2 v1 private missing v2,v3 v1,private,missing"), func(s jobSpec, v string) {
		s.Image = v
	}},
	"parallelism": {oneOf("1 2 0 5"), func(s jobSpec, v string) { s.Parallelism = amount(v) }},
	"login":       {oneOf(secretName), func(s jobSpec, v string) { s.PullSecrets = []string{v} }},
	"policy": {oneOf("Always IfNotPresent"), func(s jobSpec, v string) {
		s.ImagePullPolicy = corev1.PullPolicy(v)
	}},
	"timeout": {oneOf("50 600"), func(s jobSpec, v string) { s.PullPolicy.TimeoutSeconds = new(int32(number(v))) }},
	"ends": {oneOf("never ttl deadline"), func(s jobSpec, v string) {
		s.CompletionPolicy = map[string]v1alpha1.CompletionPolicy{
			"never":    {Type: v1alpha1.Never},
			"ttl":      {Type: v1alpha1.Always, TTLSecondsAfterFinished: new(int32(2))},
			"deadline": {Type: v1alpha1.Always, ActiveDeadlineSeconds: new(int64(*s.PullPolicy.TimeoutSeconds))},
		}[v]
	}},
	"on": {oneOf("pool node0,node1 node1,node2,node3 pods all"), func(s jobSpec, v string) {
		s.Selector = nil
		s.PodSelector = nil
		switch v {
		case "all": // a job without selectors pulls on every node
		case "pool":
			s.Selector = &v1alpha1.ImagePullJobNodeSelector{LabelSelector: withLabel(poolLabel, "a")}
		case "pods":
			s.PodSelector = &v1alpha1.ImagePullJobPodSelector{LabelSelector: withLabel("app", "web")}
		default:
			s.Selector = &v1alpha1.ImagePullJobNodeSelector{Names: strings.Split(v, ",")}
		}
	}},
}

func withLabel(key, value string) metav1.LabelSelector {
	return metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

// named returns the metadata of a new object in the users' namespace.
func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func newJobSpec() v1alpha1.ImagePullJobSpec {
	return v1alpha1.ImagePullJobSpec{Image: "v2", ImagePullJobTemplate: v1alpha1.ImagePullJobTemplate{
		PullPolicy:       &v1alpha1.PullPolicy{TimeoutSeconds: new(int32(600)), BackoffLimit: new(int32(3))},
		CompletionPolicy: v1alpha1.CompletionPolicy{Type: v1alpha1.Always}, ImagePullPolicy: corev1.PullIfNotPresent,
	}}
}

// applyJob edits only what the CRD lets change, and nothing of a job that has ended.
func (w *world) applyJob(name string, pairs words) {
	job := find[*v1alpha1.ImagePullJob](w.store, namespace, name).DeepCopy()
	if job == nil {
		job = &v1alpha1.ImagePullJob{ObjectMeta: named(name), Spec: newJobSpec()}
		configure(&job.Spec, jobSettings, pairs)
		job.Spec.Image = imageNamed(strings.Split(job.Spec.Image, ",")[0])
	} else if job.Status.CompletionTime == nil {
		configure(&job.Spec, jobSettings, slices.DeleteFunc(slices.Clone(pairs), func(pair string) bool {
			return !strings.HasPrefix(pair, "on=") && !strings.HasPrefix(pair, "parallelism=")
		}))
	}
	w.apply(job)
}

func (w *world) applyList(name string, pairs words) {
	list := find[*v1alpha1.ImageListPullJob](w.store, namespace, name).DeepCopy()
	if list != nil && list.Status.CompletionTime != nil {
		return
	}
	list = cmp.Or(list, &v1alpha1.ImageListPullJob{ObjectMeta: named(name)})
	spec := newJobSpec()
	configure(&spec, jobSettings, pairs)
	list.Spec = v1alpha1.ImageListPullJobSpec{ImagePullJobTemplate: spec.ImagePullJobTemplate}
	for tag := range strings.SplitSeq(spec.Image, ",") {
		list.Spec.Images = append(list.Spec.Images, imageNamed(tag))
	}
	w.apply(list)
}

func (w *world) setSecret(content string) {
	stored := find[*corev1.Secret](w.store, namespace, secretName)
	if content != "none" {
		fresh := &corev1.Secret{ObjectMeta: named(secretName), Type: corev1.SecretTypeDockerConfigJson}
		next := cmp.Or(stored.DeepCopy(), fresh)
		next.Data = map[string][]byte{corev1.DockerConfigJsonKey: []byte(content)}
		w.apply(next)
	} else if stored != nil {
		w.store.delete(stored, true)
	}
}
