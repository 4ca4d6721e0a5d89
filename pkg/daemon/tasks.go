package daemon

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/cri"
)

// task is one version of one entry. All but its status is fixed when it is made.
type task struct {
	image     imageref.Key
	spec      *v1alpha1.ImageTagSpec
	secrets   []v1alpha1.ReferenceObject
	sandbox   cri.Sandbox
	createdAt time.Time
	cancel    context.CancelFunc

	status v1alpha1.ImageTagStatus
}

func (t *task) finished() bool { return pulltask.Finished(&t.status) }

// isObsolete reports whether the spec has dropped or replaced the task's entry, or the controller has answered it.
func (t *task) isObsolete(nodeImage *v1alpha1.NodeImage) bool {
	tag := pulltask.SpecOf(nodeImage, t.image)
	if tag == nil || tag.Version != t.spec.Version {
		return true
	}
	return !t.finished() && pulltask.Finished(pulltask.Answer(nodeImage, t.image.Name, tag))
}

// sync brings the tasks in line with the NodeImage's spec, and its status in line with the tasks.
func (d *Daemon) sync(ctx context.Context, _ cache.ObjectName) (time.Duration, error) {
	nodeImage := d.cached()
	if nodeImage == nil {
		d.followSpec(ctx, nil)
		return 0, nil
	}
	nodeImage = d.reporter.written.Or(nodeImage)
	if nodeImage.Spec.DecodeError != "" {
		// Following an incomplete spec would cancel sound pulls. The controller's repair brings another sync.
		klog.FromContext(ctx).Info("Waiting for the NodeImage to be repaired", "cause", nodeImage.Spec.DecodeError)
		return 0, nil
	}
	d.followSpec(ctx, nodeImage)
	return d.report(ctx, nodeImage)
}

// followSpec starts a task for each entry without a final answer, and cancels those that
// the spec has dropped or the controller has answered. The NodeImage may be nil.
func (d *Daemon) followSpec(ctx context.Context, nodeImage *v1alpha1.NodeImage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, t := range d.tasks {
		if t.isObsolete(nodeImage) {
			t.cancel()
			delete(d.tasks, key)
		}
	}
	for key, tag := range pulltask.Entries(nodeImage) {
		if d.tasks[key] == nil {
			d.tasks[key] = d.startTask(ctx, nodeImage, key, tag)
		}
	}
}

// startTask begins to pull an entry's image, unless the status already has the final answer. The caller holds d.mu.
func (d *Daemon) startTask(
	ctx context.Context, nodeImage *v1alpha1.NodeImage, image imageref.Key, tag *v1alpha1.ImageTagSpec,
) *task {
	secrets, config := pulltask.Credentials(nodeImage.Spec.Images[image.Name], tag)
	sandbox := cri.Sandbox{Namespace: pulltask.NamespaceOf(tag), Config: config}
	if answer := pulltask.Answer(nodeImage, image.Name, tag); pulltask.Finished(answer) {
		return &task{
			image:   image,
			spec:    tag,
			sandbox: sandbox,
			cancel:  func() {},
			status:  *answer,
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	t := &task{
		image:     image,
		spec:      tag,
		secrets:   secrets,
		sandbox:   sandbox,
		createdAt: time.Now(),
		cancel:    cancel,
		status: v1alpha1.ImageTagStatus{
			Tag:        tag.Tag,
			Version:    tag.Version,
			PullResult: v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseWaiting},
		},
	}
	d.running.Go(func() {
		defer cancel()
		d.pull(ctx, t)
	})
	return t
}

// update changes a task's status and has it reported.
func (d *Daemon) update(t *task, change func(*v1alpha1.ImageTagStatus)) {
	d.mu.Lock()
	change(&t.status)
	d.mu.Unlock()
	d.wake()
}
