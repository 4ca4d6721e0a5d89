package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/reconcile/owner"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// finishWithin is how long Release lets the updates that are under way run their course.
const finishWithin = time.Minute

// Release is for uninstalling Berth, once the controller has stopped and the admission policies are gone. It resumes
// every held Deployment, and ends the updates that are under way. One that has not finished within a minute is ended
// as it is, so that no readiness gate stays closed.
func Release(ctx context.Context, client kubernetes.Interface) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return releaseDeployments(ctx, client) })

	updater := inplace.Updater{Pods: inplace.NewClientAdapter(client.CoreV1()), Policy: plan.Policy()}
	// Whatever keeps this from finishing, the next step either overcomes or reports.
	_ = wait.PollUntilContextTimeout(ctx, time.Second, finishWithin, true, func(ctx context.Context) (bool, error) {
		return finishUpdates(ctx, client, updater), nil
	})
	updater.Policy.Completed = func(*corev1.Pod, bool) bool { return true }
	endErr := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return endUpdates(ctx, client, updater) })
	return errors.Join(err, endErr)
}

func releaseDeployments(ctx context.Context, client kubernetes.Interface) error {
	isMarked := func(d *appsv1.Deployment) bool { return plan.Describe(d).Marked() }
	list := client.AppsV1().Deployments(metav1.NamespaceAll).List
	marked, _, err := owner.List(ctx, list, metav1.ListOptions{}, isMarked)
	for _, d := range marked {
		_, releaseErr := releaseDeployment(ctx, client, plan.Describe(d))
		if releaseErr == nil {
			klog.FromContext(ctx).Info("Released", "deployment", klog.KObj(d))
		}
		err = errors.Join(err, apierror.IgnoreNotFound(releaseErr))
	}
	return err
}

// unfinishedPods lists those that still need Berth.
func unfinishedPods(ctx context.Context, client kubernetes.Interface) ([]*corev1.Pod, error) {
	options := metav1.ListOptions{LabelSelector: berthv1alpha1.InPlaceLabel}
	unfinished := func(pod *corev1.Pod) bool { return isBerths(pod) && !plan.PlanLastStep(pod, time.Now()).Done }
	pods, _, err := owner.List(ctx, client.CoreV1().Pods(metav1.NamespaceAll).List, options, unfinished)
	return pods, err
}

// finishUpdates takes the steps that are due, and reports whether there was nothing left to do.
func finishUpdates(ctx context.Context, client kubernetes.Interface, updater inplace.Updater) (done bool) {
	pods, err := unfinishedPods(ctx, client)
	for _, pod := range pods {
		if err := serveOrphan(ctx, updater, pod, plan.PlanLastStep(pod, time.Now())); err != nil {
			klog.FromContext(ctx).V(2).Info("Trying again", "pod", klog.KObj(pod), "err", err)
		}
	}
	return err == nil && len(pods) == 0
}

// endUpdates needs an updater that takes every update for complete.
func endUpdates(ctx context.Context, client kubernetes.Interface, updater inplace.Updater) error {
	pods, err := unfinishedPods(ctx, client)
	for _, pod := range pods {
		p := plan.PlanLastStep(pod, time.Now())
		own := plan.OwnTarget(pod)
		if progress := updater.Policy.Inspect(pod, own, time.Now()); progress.Phase != inplace.PhaseIdle {
			p.Action = rollout.AbandonUpdate{Pod: pod, Target: rollout.Abandonment(own, progress)}
		}
		if endErr := serveOrphan(ctx, updater, pod, p); endErr != nil {
			err = errors.Join(err, fmt.Errorf("ending the update of pod %s: %w", klog.KObj(pod), endErr))
		}
	}
	return err
}
