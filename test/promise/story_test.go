package promise

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	byBerth, byOthers = true, false
	mark              = "example.com/mark"
)

// story feeds a checker the changes of a small cluster. It begins with the set "web" at
// rest: the pods web-0 to web-2 run app:v1 on node0 to node2, whose daemons have pulled
// nothing. maxUnavailable is 1. Berth's caches are up to date unless frozenAt is set.
type story struct {
	checker *Checker
	// violation is the first violation.
	violation error
	changes   []Change
	now       time.Time
	frozenAt  int64

	set  *v1alpha1.CloneSet
	job  *v1alpha1.ImagePullJob
	pods []*corev1.Pod

	// admit, refusesUpdates and unanswered stand for webhooks and the hooks' controller.
	admit                      func(*corev1.PodSpec) error
	refusesUpdates, unanswered bool
}

// newCluster returns a story that has only its nodes.
func newCluster() *story {
	s := &story{
		now:   time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC),
		admit: func(*corev1.PodSpec) error { return nil },
	}
	s.checker = New(Cluster{
		Runs: func(pod *corev1.Pod, _, image string) bool { return pod.Status.ContainerStatuses[0].Image == image },
		NewPod: func(template *corev1.PodTemplateSpec) (*corev1.PodSpec, error) {
			spec := template.Spec.DeepCopy()
			return spec, s.admit(spec)
		},
		RefusesUpdate: func(*corev1.Pod, *corev1.PodSpec) bool { return s.refusesUpdates },
		Unanswered:    func(*corev1.Pod) bool { return s.unanswered },
	})
	for i := range 3 {
		s.setNode(i, corev1.ConditionTrue)
		s.setPull(i, "")
	}
	return s
}

func newStory() *story {
	s := newCluster()
	labels := map[string]string{"app": "web"}
	s.set = &v1alpha1.CloneSet{ObjectMeta: named("web"), Spec: v1alpha1.CloneSetSpec{
		Replicas: new(int32(3)),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{
				Labels: labels,
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}},
		},
		UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{
			Partition:      number(0),
			MaxUnavailable: number(1),
			MaxSurge:       number(0),
		},
	}}
	s.annotate(v1alpha1.PullFirstAnnotation, "false")
	s.release("v1")
	for range 3 {
		s.createPod()
	}
	s.report(func(*v1alpha1.CloneSetStatus) {})
	return s
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, UID: types.UID(name)} }

func number(n int) *intstr.IntOrString { return new(intstr.FromInt(n)) }

func (s *story) owned(name string) metav1.ObjectMeta {
	meta := named(name)
	meta.OwnerReferences = []metav1.OwnerReference{
		{Kind: "CloneSet", Name: "web", UID: s.set.UID, Controller: new(true)},
	}
	return meta
}

func (s *story) version() int64 { return int64(len(s.changes)) }

func (s *story) observe(change Change) {
	seen := cmp.Or(s.frozenAt, s.version())
	change.Version = s.version() + 1
	change.At = s.now
	if change.ByBerth {
		change.Seen = seen
		change.SetSeen = seen
		change.PullsSeen = seen
		change.PlannedAt = s.now
	}
	s.changes = append(s.changes, change)
	s.judge(s.checker.Observe(change))
}

func (s *story) store(object metav1.Object, berth bool) {
	s.observe(Change{Object: object, ByBerth: berth})
}

func (s *story) judge(err error) { s.violation = cmp.Or(s.violation, err) }

func (s *story) wait(duration time.Duration) { s.now = s.now.Add(duration) }

func (s *story) rest() {
	s.judge(s.checker.AtRest(func(image string) bool { return image == "app:broken" }))
}

func (s *story) editSpec(change func(*v1alpha1.CloneSetSpec)) {
	s.set = s.set.DeepCopy()
	change(&s.set.Spec)
	s.set.Generation++
	s.store(s.set, byOthers)
}

func (s *story) annotate(key, value string) {
	s.set = s.set.DeepCopy()
	metav1.SetMetaDataAnnotation(&s.set.ObjectMeta, key, value)
	s.store(s.set, byOthers)
}

// release gives the template an image, and stores its revision.
func (s *story) release(tag string) {
	s.editSpec(func(spec *v1alpha1.CloneSetSpec) { spec.Template.Spec.Containers[0].Image = "app:" + tag })
	s.storeRevision()
}

func (s *story) storeRevision() {
	data, err := json.Marshal(map[string]any{"spec": map[string]any{"template": s.set.Spec.Template}})
	s.judge(err)
	name := fmt.Sprint("web-", s.version())
	s.store(
		&appsv1.ControllerRevision{
			ObjectMeta: s.owned(name),
			Revision:   s.version(),
			Data:       runtime.RawExtension{Raw: data},
		},
		byBerth,
	)
}

func (s *story) updateRevision() string { return s.checker.sets[s.set.UID].updateRevision }

// report stores a status that counts the pods and names no obstacle, unless change says otherwise.
func (s *story) report(change func(*v1alpha1.CloneSetStatus)) {
	s.set = s.set.DeepCopy()
	s.set.Status = v1alpha1.CloneSetStatus{
		ObservedGeneration: s.set.Generation,
		UpdateRevision:     s.updateRevision(),
		CurrentRevision:    revisionOf(s.pods[2]),
		Replicas:           int32(count(s.pods, alive)),
		ReadyReplicas:      int32(count(s.pods, routed)),
		Conditions: []v1alpha1.CloneSetCondition{
			{Type: v1alpha1.CloneSetConditionProgressing, Status: corev1.ConditionTrue},
		},
	}
	change(&s.set.Status)
	s.store(s.set, byBerth)
}

// restWaiting comes to rest with a status that names an obstacle.
func (s *story) restWaiting() {
	s.report(func(status *v1alpha1.CloneSetStatus) { status.Conditions[0].Message = "waiting for something" })
	s.rest()
}

// createPod has Berth create a pod, which then gets ready.
func (s *story) createPod() {
	i := len(s.pods)
	pod := &corev1.Pod{ObjectMeta: s.owned(fmt.Sprint("web-", i)), Spec: *s.set.Spec.Template.Spec.DeepCopy()}
	pod.Labels = map[string]string{
		"app":                                 "web",
		v1alpha1.InstanceIDLabel:              strconv.Itoa(i),
		appsv1.ControllerRevisionHashLabelKey: s.updateRevision(),
	}
	pod.Spec.NodeName = fmt.Sprint("node", i%3)
	s.pods = append(s.pods, pod)
	s.store(pod, byBerth)
	s.editPod(i, byBerth, inState(v1alpha1.LifecycleStateNormal), gate(true))
	s.editPod(i, byOthers, restarted, ready(true))
}

type podEdit func(*corev1.Pod)

func (s *story) editPod(i int, berth bool, edits ...podEdit) {
	s.pods[i] = s.pods[i].DeepCopy()
	for _, edit := range edits {
		edit(s.pods[i])
	}
	s.store(s.pods[i], berth)
}

func (s *story) drain(i int) { s.editPod(i, byBerth, gate(false), ready(false)) }

// apply gives a pod the update revision's label, annotations and container.
func (s *story) apply(i int) {
	s.editPod(i, byBerth, labelled(appsv1.ControllerRevisionHashLabelKey, s.updateRevision()), func(pod *corev1.Pod) {
		template := s.set.Spec.Template.DeepCopy()
		pod.Annotations = template.Annotations
		pod.Spec.Containers = template.Spec.Containers
	})
}

func (s *story) reopen(i int) {
	s.editPod(i, byBerth, gate(true))
	s.editPod(i, byOthers, ready(true))
}

func (s *story) update(i int) {
	s.drain(i)
	s.apply(i)
	s.editPod(i, byOthers, restarted)
	s.reopen(i)
}

func withCondition(conditionType corev1.PodConditionType, holds bool) podEdit {
	return func(pod *corev1.Pod) {
		next := corev1.PodCondition{Type: conditionType, Status: corev1.ConditionFalse}
		if holds {
			next.Status = corev1.ConditionTrue
		}
		for i := range pod.Status.Conditions {
			if pod.Status.Conditions[i].Type == conditionType {
				pod.Status.Conditions[i] = next
				return
			}
		}
		pod.Status.Conditions = append(pod.Status.Conditions, next)
	}
}

func gate(open bool) podEdit   { return withCondition(v1alpha1.InPlaceUpdateReady, open) }
func ready(holds bool) podEdit { return withCondition(corev1.PodReady, holds) }

func labelled(key, value string) podEdit { return func(pod *corev1.Pod) { pod.Labels[key] = value } }

func inState(state v1alpha1.LifecycleState) podEdit {
	return labelled(v1alpha1.LifecycleStateLabel, string(state))
}

func deleted(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }

// restarted starts a new instance of the container, as its spec has it.
func restarted(pod *corev1.Pod) {
	id := "id"
	if len(pod.Status.ContainerStatuses) > 0 {
		id = pod.Status.ContainerStatuses[0].ContainerID + "+"
	}
	container := pod.Spec.Containers[0]
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: container.Name, Image: container.Image, ContainerID: id, Resources: &container.Resources,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
	}}
}

func (s *story) setNode(i int, ready corev1.ConditionStatus) {
	status := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}
	s.store(&corev1.Node{ObjectMeta: named(fmt.Sprint("node", i)), Status: status}, byOthers)
}

// editJob creates or changes the set's job for app:v2.
func (s *story) editJob(change func(*v1alpha1.ImagePullJob)) {
	s.job = cmp.Or(
		s.job.DeepCopy(),
		&v1alpha1.ImagePullJob{ObjectMeta: s.owned("job"), Spec: v1alpha1.ImagePullJobSpec{Image: "app:v2"}},
	)
	s.job.Spec.PullPolicy = &v1alpha1.PullPolicy{TimeoutSeconds: new(int32(300))}
	change(s.job)
	s.store(s.job, byBerth)
}

func (s *story) setParallelism(n int) {
	s.editJob(func(job *v1alpha1.ImagePullJob) {
		job.Spec.Parallelism = number(n)
		job.Generation++
	})
	s.editJob(func(job *v1alpha1.ImagePullJob) { job.Status.ObservedGeneration = job.Generation })
}

// setPull stores a NodeImage whose pull for the job is in this phase; "" for no pull.
func (s *story) setPull(node int, phase v1alpha1.ImagePullPhase, reason ...v1alpha1.PullFailureReason) {
	nodeImage := &v1alpha1.NodeImage{ObjectMeta: named(fmt.Sprint("node", node))}
	nodeImage.Status.Daemon = &v1alpha1.DaemonStatus{CanPull: true}
	if phase != "" {
		tag := v1alpha1.ImageTagSpec{
			Tag:             "v2",
			OwnerReferences: []corev1.ObjectReference{{UID: "job"}},
			Claims:          []v1alpha1.PullClaim{{UID: "job"}},
		}
		answer := v1alpha1.ImageTagStatus{
			Tag:        "v2",
			PullResult: v1alpha1.PullResult{Phase: phase, Reason: cmp.Or(reason...)},
		}
		nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{"app": {Tags: []v1alpha1.ImageTagSpec{tag}}}
		nodeImage.Status.ImageStatuses = map[string]v1alpha1.ImageStatus{
			"app": {Tags: []v1alpha1.ImageTagStatus{answer}},
		}
	}
	s.store(nodeImage, byOthers)
}
