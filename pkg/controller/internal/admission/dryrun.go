package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

var dryRun = []string{metav1.DryRunAll}

// tryCreation finds out how admission leaves the revision's pod.
func (c *Check) tryCreation(ctx context.Context, r *revision.Revision) creation {
	sent, claims := c.workload.TrialPod(r, c.clock.Now())
	tried := creation{revision: r, sent: sent}
	admitted, err := c.create(ctx, sent, claims)
	tried.err = err
	if admitted != nil {
		tried.newPod = forComparison(admitted, c.workload.RevisionLabels(r.Name))
	}
	return tried
}

// create returns the pod as admission leaves it. A full quota is no error: it is the last
// check, and no obstacle to updating in place or to deleting first. The result is then nil.
func (c *Check) create(
	ctx context.Context, sent *corev1.Pod, claims []*corev1.PersistentVolumeClaim,
) (*corev1.Pod, error) {
	options := metav1.CreateOptions{DryRun: dryRun}
	for _, claim := range claims {
		_, err := c.client.PersistentVolumeClaims(sent.Namespace).Create(ctx, claim, options)
		if !acceptable(err) {
			return nil, err
		}
	}
	pod, err := c.client.Pods(sent.Namespace).Create(ctx, sent, options)
	switch {
	case err == nil:
		if cause := c.workload.Disowned(sent, pod); cause != "" {
			return nil, apierror.Overruled(cause)
		}
		return pod, nil
	case acceptable(err):
		return nil, nil
	default:
		return nil, err
	}
}

func acceptable(err error) bool {
	return err == nil || apierrors.IsAlreadyExists(err) || apierror.ExceedsQuota(err)
}

// forComparison drops what differs between two pods for reasons other than their templates.
func forComparison(pod *corev1.Pod, revisionLabels map[string]string) *corev1.PodTemplateSpec {
	for key := range revisionLabels {
		delete(pod.Labels, key)
	}
	// A Deployment's trial pod has the hash of whichever ReplicaSet was active at the time.
	delete(pod.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(pod.Annotations, v1alpha1.LifecycleTimestampAnnotation)

	// Claim templates are no part of a revision, and a new one must not cost a pod its claims.
	spec := &pod.Spec
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil
	})
	for i := range spec.Volumes {
		spec.Volumes[i].Name = withoutRandomSuffix(spec.Volumes[i].Name)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for i := range container.VolumeMounts {
			container.VolumeMounts[i].Name = withoutRandomSuffix(container.VolumeMounts[i].Name)
		}
	}
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations, Finalizers: pod.Finalizers},
		Spec:       *spec,
	}
}

func withoutRandomSuffix(volume string) string {
	if strings.HasPrefix(volume, podtemplate.TokenVolumePrefix) {
		return podtemplate.TokenVolumePrefix
	}
	return volume
}

// tryUpdate makes the writes that change a pod's spec and metadata, and checks what admission leaves of them.
func (c *Check) tryUpdate(ctx context.Context, trial rollout.Trial) error {
	change := trial.Target.Change
	if trial.Target.EffectOn(trial.Pod).Resizes {
		if err := tryResize(ctx, c.client, trial.Pod, change); err != nil {
			return err
		}
	}

	edit := podedit.New(trial.Pod)
	change.ApplyTo(edit.Pod)
	maps.Copy(edit.Pod.Labels, c.workload.RevisionLabels(trial.Target.Revision))
	metav1.SetMetaDataAnnotation(&edit.Pod.ObjectMeta, v1alpha1.InPlaceUpdateStateAnnotation, "{}")
	patched, err := tryPatch(ctx, c.client, edit)
	if err != nil {
		return err
	}
	if cause := c.workload.Disowned(edit.Pod, patched); cause != "" {
		return apierror.Overruled(cause)
	}
	return checkImages(trial, edit.Pod, patched)
}

func tryResize(ctx context.Context, client corev1client.CoreV1Interface, pod *corev1.Pod, change inplace.Change) error {
	edit := podedit.New(pod)
	change.Resize(edit.Pod)
	resized, err := tryPatch(ctx, client, edit, "resize")
	if apierror.NotServed(err) {
		return fmt.Errorf("the cluster does not resize its resources: %w", err)
	}
	if err != nil {
		return err
	}
	if change.EffectOn(resized, nil).Resizes {
		return apierror.Overruled("admission sets other resources")
	}
	return nil
}

func tryPatch(
	ctx context.Context, client corev1client.CoreV1Interface, edit *podedit.Edit, subresources ...string,
) (*corev1.Pod, error) {
	data, err := edit.JSONPatch()
	if err != nil {
		return nil, err
	}
	name := edit.Pod.Name
	options := metav1.PatchOptions{DryRun: dryRun}
	pods := client.Pods(edit.Pod.Namespace)
	patched, err := pods.Patch(ctx, name, types.JSONPatchType, data, options, subresources...)
	return patched, jsonpatch.AsConflict(err, corev1.Resource("pods"), name)
}

// checkImages refuses an update after which the pod would not run the images of a new pod.
func checkImages(trial rollout.Trial, sent, patched *corev1.Pod) error {
	rewrites := false
	for _, container := range podstate.LongRunning(&sent.Spec) {
		kept := podstate.Container(&patched.Spec, container.Name)
		if kept == nil || kept.Image == container.Image {
			continue
		}
		_, planned := trial.Target.Change.Images[container.Name]
		if trial.NewPodKnown || !planned {
			cause := fmt.Sprintf("admission gives container %s the image %s", container.Name, kept.Image)
			return apierror.Overruled(cause)
		}
		rewrites = true
	}
	if !trial.NewPodKnown && trial.Rewritten && !rewrites {
		return apierror.Overruled("admission rewrites the images of new pods only, and a full quota hides how")
	}
	return nil
}
