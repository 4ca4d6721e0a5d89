package daemon

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const checkImagesEvery = 10 * time.Second

// task is one version of one entry. All but its status is fixed when it is made.
type task struct {
	image   imageref.Key
	spec    *v1alpha1.ImageTagSpec
	secrets []v1alpha1.ReferenceObject
	sandbox *v1alpha1.SandboxConfig
	madeAt  time.Time
	cancel  context.CancelFunc

	status v1alpha1.ImageTagStatus
}

func (d *Daemon) sync(ctx context.Context, _ cache.ObjectName) (time.Duration, error) {
	nodeImage := d.cached()
	if nodeImage != nil {
		nodeImage = d.reporter.written.Or(nodeImage)
	}
	if nodeImage != nil && nodeImage.Spec.DecodeError != "" {
		// Following an incomplete spec would cancel sound pulls. The controller's repair brings another sync.
		klog.FromContext(ctx).Info("Waiting for the NodeImage to be repaired", "cause", nodeImage.Spec.DecodeError)
		return 0, nil
	}
	d.followSpec(ctx, nodeImage)
	if nodeImage == nil {
		return 0, nil
	}
	return d.report(ctx, nodeImage)
}

// followSpec starts a task for each entry without a final answer, and cancels those that
// the spec has dropped or the controller has answered. The NodeImage may be nil.
func (d *Daemon) followSpec(ctx context.Context, nodeImage *v1alpha1.NodeImage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, t := range d.tasks {
		tag := pulltask.SpecOf(nodeImage, key)
		if tag == nil || tag.Version != t.spec.Version || (!pulltask.Finished(&t.status) && pulltask.Finished(pulltask.Answer(nodeImage, key.Name, tag))) {
			t.cancel()
			delete(d.tasks, key)
		}
	}
	for key, tag := range pulltask.Entries(nodeImage) {
		if d.tasks[key] != nil {
			continue
		}
		t := &task{image: key, spec: tag, cancel: func() {}}
		d.tasks[key] = t
		if answer := pulltask.Answer(nodeImage, key.Name, tag); pulltask.Finished(answer) {
			t.status = *answer
			continue
		}
		t.secrets, t.sandbox = pulltask.Credentials(nodeImage.Spec.Images[key.Name], tag)
		t.status = v1alpha1.ImageTagStatus{Tag: tag.Tag, Version: tag.Version, PullResult: v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseWaiting}}
		taskCtx, cancel := context.WithCancel(ctx)
		t.madeAt, t.cancel = time.Now(), cancel
		d.running.Go(func() {
			defer cancel()
			d.pull(taskCtx, t)
		})
	}
}

// update changes a task's status and has it reported.
func (d *Daemon) update(t *task, change func(*v1alpha1.ImageTagStatus)) {
	d.mu.Lock()
	change(&t.status)
	d.mu.Unlock()
	d.wake()
}

// watchImages notices the pulled images that the kubelet has since collected. Whether to
// pull one again is its job's decision, so that parallelism holds.
func (d *Daemon) watchImages(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, checkImagesEvery)
		defer cancel()
		for t, wasMissing := range d.pulled() {
			if id, err := d.runtime.ImageID(ctx, t.image.Qualified()); err == nil && wasMissing != (id == "") {
				d.update(t, func(s *v1alpha1.ImageTagStatus) { s.Missing = id == "" })
			}
		}
	}, checkImagesEvery)
}

// pulled maps the tasks that succeeded to whether their images are known to be missing.
func (d *Daemon) pulled() map[*task]bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	tasks := map[*task]bool{}
	for _, t := range d.tasks {
		if t.status.Phase == v1alpha1.ImagePhaseSucceeded {
			tasks[t] = t.status.Missing
		}
	}
	return tasks
}
