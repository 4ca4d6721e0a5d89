package cli

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// The states of an imageRow.
const (
	imagePresent  = "Present"
	imageRemoved  = "Removed"
	imagePulling  = "Pulling"
	imageWaiting  = "Waiting"
	imageFailed   = "Failed"
	imageNotAsked = "NotAsked"
)

// imageRow is where one job stands on one node.
type imageRow struct {
	Image     string `json:"image"`
	Node      string `json:"node"`
	State     string `json:"state"`
	Digest    string `json:"digest,omitempty"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Detail    string `json:"detail,omitempty"`
}

func (r imageRow) isPresent() bool { return r.State == imagePresent }

func byImageAndNode(a, b imageRow) int {
	return cmp.Or(cmp.Compare(a.Image, b.Image), cmp.Compare(a.Node, b.Node))
}

// fleet is the nodes to show, and the NodeImages by name.
type fleet struct {
	nodes      []corev1.Node
	nodeImages map[string]*v1alpha1.NodeImage
}

// rowsOf has a row for each node that the job chooses. Once it has ended, those are the ones that there is a record of.
func (f fleet) rowsOf(job *v1alpha1.ImagePullJob, podNodes []string) (rows []imageRow) {
	spec := &job.Spec.ImagePullJobTemplate
	chooses := pulljob.NodeTest(spec, pulljob.ReadOptions(job.Annotations, spec), podNodes)
	key, _ := imageref.Parse(job.Spec.Image) // no entry has the key of a malformed name
	for i := range f.nodes {
		node := &f.nodes[i]
		nodeImage := f.nodeImages[node.Name]
		task := pulltask.Find(nodeImage, key, job.UID)
		shown := pulltask.Served(node) && chooses(node)
		if job.Status.CompletionTime != nil {
			shown = task.State != pulltask.Absent || slices.Contains(job.Status.FailedNodes, node.Name)
		}
		if !shown {
			continue
		}
		row := imageRow{Image: job.Spec.Image, Node: node.Name, Namespace: job.Namespace, Job: job.Name}
		row.State, row.Detail = describeTask(task)
		if row.isPresent() {
			row.Digest = task.Digest
			row.Detail = remarkOnDigest(job, task.Digest)
		} else if task.State != pulltask.Failed {
			row.Detail = cmp.Or(pulltask.ObstacleOn(node, nodeImage).Cause, row.Detail, whyNotAsked(job, node.Name))
		}
		rows = append(rows, row)
	}
	return rows
}

func describeTask(task pulltask.Task) (state, detail string) {
	switch {
	case task.State == pulltask.Absent:
		return imageNotAsked, ""
	case task.State == pulltask.Unacknowledged:
		return imageWaiting, "the daemon has not acknowledged the pull"
	case task.State == pulltask.Failed:
		return imageFailed, string(task.Result.Reason) + ": " + task.Result.Message
	case task.Delay() != "":
		return imageWaiting, task.Delay()
	case task.State == pulltask.Running:
		return imagePulling, cmp.Or(task.Result.Message, "since "+task.StartedAt.UTC().Format("15:04:05Z"))
	case task.DiskFull:
		return imageRemoved, "the disk is too full to pull it again"
	case task.Missing:
		return imageRemoved, "it was pulled, and has since been removed"
	default:
		return imagePresent, ""
	}
}

func whyNotAsked(job *v1alpha1.ImagePullJob, node string) string {
	for _, failure := range job.Status.Errors {
		if failure.Node == node {
			return failure.Message
		}
	}
	return cmp.Or(job.Status.Message, "no controller has seen the job")
}

func remarkOnDigest(job *v1alpha1.ImagePullJob, digest string) string {
	if digests := job.Status.Digests; len(digests) > 1 && digest != "" && digest != digests[0].Digest {
		return "differs from the commonest digest"
	}
	return ""
}
