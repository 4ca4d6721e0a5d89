package daemon

import (
	"context"
	"time"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const checkImagesEvery = 10 * time.Second

// checkImages notices the pulled images that the kubelet has since collected. Whether to
// pull one again is its job's decision, so that parallelism holds.
func (d *Daemon) checkImages(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkImagesEvery)
	defer cancel()
	for t, wasMissing := range d.pulled() {
		id, err := d.runtime.ImageID(ctx, t.image.Qualified())
		missing := id == ""
		if err == nil && missing != wasMissing {
			d.update(t, func(s *v1alpha1.ImageTagStatus) { s.Missing = missing })
		}
	}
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
