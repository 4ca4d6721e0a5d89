package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/inplace"
)

// Diffs caches the change between pairs of templates, or why there is none. It may serve many plans.
type Diffs map[[2]*corev1.PodTemplateSpec]diff

type diff struct {
	change inplace.Change
	err    error
}

func (d Diffs) between(from, to *corev1.PodTemplateSpec) (inplace.Change, error) {
	pair := [2]*corev1.PodTemplateSpec{from, to}
	found, known := d[pair]
	if !known {
		found.change, found.err = inplace.DefaultChange(from, to)
		d[pair] = found
	}
	return found.change, found.err
}

// changeBetween compares the pods that admission builds from two revisions, as far as those are known.
func (w *Workload) changeBetween(from, to *revision.Revision) (inplace.Change, error) {
	before := w.Inquiry.askNewPod(from)
	after := w.Inquiry.askNewPod(to)
	if before != nil && after != nil && !w.Inquiry.answers.Unsteady {
		change, err := w.Diffs.between(before, after)
		return change, cmp.Or(checkInjectedImages(change, to.Template), err)
	}

	change, err := w.Diffs.between(from.Template, to.Template)
	if err != nil {
		return change, err
	}
	if after == nil {
		return change, checkInjectorKeys(change)
	}
	change.Images = maps.Clone(change.Images)
	for name, image := range change.Images {
		change.Images[name] = cmp.Or(imageIn(after, name), image)
	}
	return change, nil
}

// checkInjectedImages refuses a new image for a container that admission adds.
func checkInjectedImages(change inplace.Change, template *corev1.PodTemplateSpec) error {
	for _, name := range slices.Sorted(maps.Keys(change.Images)) {
		if podstate.Container(&template.Spec, name) == nil {
			return fmt.Errorf("container %s would have the image %s", name, change.Images[name])
		}
	}
	return nil
}

// steersInjector matches keys such as sidecar.istio.io/inject.
var steersInjector = regexp.MustCompile(`(?i)inject|sidecar`)

// checkInjectorKeys stands in when no dry run can show the effect of a label or an annotation.
func checkInjectorKeys(change inplace.Change) error {
	keys := slices.Concat(slices.Sorted(maps.Keys(change.Labels)), slices.Sorted(maps.Keys(change.Annotations)))
	if i := slices.IndexFunc(keys, steersInjector.MatchString); i >= 0 {
		return fmt.Errorf("%s may steer an injector, and no dry run can tell", keys[i])
	}
	return nil
}
