package daemon

import (
	"cmp"
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/cri"
)

const checkImagesEvery = 10 * time.Second

// checkImages notices the pulled images that the kubelet has since collected, or replaced under their tags. Whether to
// pull one again is its job's decision, so that parallelism holds.
func (d *Daemon) checkImages(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkImagesEvery)
	defer cancel()
	diskFull := d.isDiskFull(ctx)
	for t, before := range d.pulled() {
		image, err := d.runtime.Find(ctx, t.image, t.sandbox)
		if err != nil {
			continue
		}
		after := before
		after.Missing = image.ID == ""
		after.DiskFull = after.Missing && diskFull
		t.noteContent(&after, image)
		if after != before {
			d.update(t, func(s *v1alpha1.ImageTagStatus) { *s = after })
		}
	}
}

// noteContent leaves the status alone for an image that is not there.
func (t *task) noteContent(status *v1alpha1.ImageTagStatus, image cri.Image) {
	if image.ID != "" {
		status.ImageID = t.image.Name + "@" + cmp.Or(image.Digest, image.ID)
		status.Digest = image.Digest
	}
}

// isDiskFull takes a disk that cannot be measured to have room.
func (d *Daemon) isDiskFull(ctx context.Context) bool {
	used, err := percentUsed(d.config.ImageDisk)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Measuring the disk failed", "path", d.config.ImageDisk)
	}
	return used >= d.config.DiskFullPercent
}

// pulled returns the statuses of the tasks that succeeded.
func (d *Daemon) pulled() map[*task]v1alpha1.ImageTagStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	tasks := map[*task]v1alpha1.ImageTagStatus{}
	for _, t := range d.tasks {
		if t.status.Phase == v1alpha1.ImagePhaseSucceeded {
			tasks[t] = t.status
		}
	}
	return tasks
}
