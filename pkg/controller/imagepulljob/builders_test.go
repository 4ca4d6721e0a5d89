package imagepulljob

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// epoch is when the job began, and when all else in a snapshot happened.
var epoch = metav1.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// testNode is where the job stands on one node. A node's name is its index.
type testNode struct {
	notReady bool
	asked    bool
	// phase is the daemon's answer, if it has given one.
	phase             v1alpha1.ImagePullPhase
	reason            v1alpha1.PullFailureReason
	missing, diskFull bool
	arch, digest      string
	starting          bool
}

var (
	notAsked       = testNode{}
	notReady       = testNode{notReady: true}
	unacknowledged = testNode{asked: true}
	queued         = testNode{asked: true, phase: v1alpha1.ImagePhaseWaiting}
	pulling        = testNode{asked: true, phase: v1alpha1.ImagePhasePulling}
	pulled         = testNode{asked: true, phase: v1alpha1.ImagePhaseSucceeded}
	imageRemoved   = testNode{asked: true, phase: v1alpha1.ImagePhaseSucceeded, missing: true}
	pullFailed     = testNode{asked: true, phase: v1alpha1.ImagePhaseFailed}
)

func (n testNode) node(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Labels = map[string]string{corev1.LabelArchStable: n.arch}
	if n.starting {
		node.Spec.Taints = []corev1.Taint{{Key: v1alpha1.StartupTaint}}
	}
	if !n.notReady {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return node
}

func (n testNode) nodeImage(name string) *v1alpha1.NodeImage {
	nodeImage := &v1alpha1.NodeImage{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if !n.asked {
		return nodeImage
	}
	entry := v1alpha1.ImageTagSpec{Tag: "1", CreatedAt: &epoch, OwnerReferences: []corev1.ObjectReference{{UID: "job"}}}
	nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{"app": {Tags: []v1alpha1.ImageTagSpec{entry}}}
	if n.phase == "" {
		return nodeImage
	}

	answer := v1alpha1.ImageTagStatus{
		Tag:        "1",
		Missing:    n.missing,
		DiskFull:   n.diskFull,
		Digest:     n.digest,
		PullResult: v1alpha1.PullResult{Phase: n.phase, Reason: n.reason, CompletionTime: &epoch},
	}
	if n.phase != v1alpha1.ImagePhaseWaiting {
		answer.StartTime = &epoch
	}
	nodeImage.Status.ImageStatuses = map[string]v1alpha1.ImageStatus{"app": {Tags: []v1alpha1.ImageTagStatus{answer}}}
	return nodeImage
}

// jobBuilder builds a snapshot of a job that selects all nodes. Unless told otherwise, its parallelism is 2,
// and no node goes first.
type jobBuilder struct{ snapshot }

func jobOn(testNodes ...testNode) jobBuilder {
	job := &v1alpha1.ImagePullJob{ObjectMeta: metav1.ObjectMeta{UID: "job"}}
	job.Spec.Image = "app:1"
	job.Status.StartTime = &epoch

	var nodes []*corev1.Node
	var nodeImages []*v1alpha1.NodeImage
	for i, n := range testNodes {
		nodes = append(nodes, n.node(strconv.Itoa(i)))
		nodeImages = append(nodeImages, n.nodeImage(strconv.Itoa(i)))
	}
	b := jobBuilder{snapshot{job: job, targets: new(targetCache).update(nodes, nodeImages)}}
	return b.Parallelism(2).With(v1alpha1.HeadStartAnnotation, "0")
}

func (b jobBuilder) Parallelism(count int32) jobBuilder {
	b.job.Spec.Parallelism = new(intstr.FromInt32(count))
	return b
}

func (b jobBuilder) DeadlineSeconds(seconds int64) jobBuilder {
	b.job.Spec.CompletionPolicy.ActiveDeadlineSeconds = &seconds
	return b
}

func (b jobBuilder) NeverEnds() jobBuilder {
	b.job.Spec.CompletionPolicy.Type = v1alpha1.Never
	return b
}

func (b jobBuilder) RetriesFailed() jobBuilder { return b.With(v1alpha1.RetryFailedAnnotation, "true") }

func (b jobBuilder) With(annotation, value string) jobBuilder {
	metav1.SetMetaDataAnnotation(&b.job.ObjectMeta, annotation, value)
	return b
}

func (b jobBuilder) RegistryLimit(limit int) jobBuilder {
	b.line.limit = limit
	return b
}

func (b jobBuilder) planAfter(d time.Duration) plan {
	b.resolvedSpec = readSpec(b.job)
	return makePlan(b.snapshot, epoch.Add(d))
}
