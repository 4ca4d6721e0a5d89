package main

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	rolloutsclient "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	"github.com/berth-project/berth/test/observe"
)

// These describe examples/deployment.yaml.
const (
	deploymentName     = "shop"
	deployment         = "deployment/" + deploymentName
	deploymentReplicas = 4
	deploymentBudget   = 1
)

func (d demo) createDeployment(ctx context.Context) error {
	heading("Creating an ordinary Deployment of web servers")
	if err := d.kubectl(ctx, "apply", "-f", "examples/deployment.yaml"); err != nil {
		return err
	}
	return d.awaitRollout(ctx)
}

func (d demo) optIn(ctx context.Context) error {
	heading("Adding the label, which replaces the pods one last time")
	const patch = `{"spec":{"template":{"metadata":{"labels":{"` + berthv1alpha1.InPlaceLabel + `":"true"}}}}}`
	if err := d.kubectl(ctx, "patch", deployment, "-p", patch); err != nil {
		return err
	}
	if err := d.awaitRollout(ctx); err != nil {
		return err
	}
	if _, err := d.awaitState(ctx, berthv1alpha1.ReasonComplete); err != nil {
		return err
	}
	return d.kubectl(ctx, "get", "rolloutstates")
}

func (d demo) mistypeTag(ctx context.Context) error {
	heading("Changing the image, with a typo in the tag")
	watch, err := observe.Pods(ctx, d.Kube, namespace, nil)
	if err != nil {
		return err
	}
	if err := d.kubectl(ctx, "set", "image", deployment, "web=web:v22"); err != nil {
		return err
	}
	condition, err := d.awaitState(ctx, v1alpha1.ReasonImageNotFound)
	if err != nil {
		return err
	}
	extremes, err := watch.Stop()
	if err != nil {
		return err
	}
	fmt.Printf("Progressing=%s, %s: %s\n", condition.Status, condition.Reason, condition.Message)
	fmt.Printf("Fewest pods serving: %d of %d\n", extremes.FewestServing, deploymentReplicas)
	if extremes.FewestServing < deploymentReplicas {
		return errors.New("the typo took a pod out of service")
	}
	return nil
}

func (d demo) updateDeployment(ctx context.Context) error {
	heading("Changing the image, this time correctly")
	return d.showUpdate(ctx, deploymentBudget, func() error {
		if err := d.kubectl(ctx, "set", "image", deployment, "web="+newImage); err != nil {
			return err
		}
		if _, err := d.awaitState(ctx, berthv1alpha1.ReasonComplete); err != nil {
			return err
		}
		return d.awaitRollout(ctx)
	})
}

// deleteDeployment returns when its pods are gone, so that the namespace has only the next workload's.
func (d demo) deleteDeployment(ctx context.Context) error {
	heading("Deleting the Deployment")
	return d.kubectl(ctx, "delete", deployment, "--cascade=foreground")
}

// awaitRollout shows only the last line of kubectl rollout status, which prints one for each change.
func (d demo) awaitRollout(ctx context.Context) error {
	if _, err := d.Kubectl(ctx, "", "rollout", "status", deployment, "--timeout="+patience.String()); err != nil {
		return err
	}
	return d.kubectl(ctx, "rollout", "status", deployment)
}

// awaitState waits until the Deployment's RolloutState has a Progressing condition of that reason, for the latest spec.
func (d demo) awaitState(ctx context.Context, reason string) (last *metav1.Condition, err error) {
	client, err := rolloutsclient.NewForConfig(d.Config)
	if err != nil {
		return nil, err
	}
	err = poll(ctx, func(ctx context.Context) (bool, error) {
		object, err := d.Kube.AppsV1().Deployments(namespace).Get(ctx, deploymentName, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		states, err := client.BerthV1alpha1().RolloutStates(namespace).List(ctx, metav1.ListOptions{})
		if err != nil || len(states.Items) == 0 {
			return false, err
		}
		status := states.Items[0].Status
		last = meta.FindStatusCondition(status.Conditions, berthv1alpha1.ConditionProgressing)
		return status.WorkloadGeneration == object.Generation && last != nil && last.Reason == reason, nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for %s, last seen %+v: %w", reason, last, err)
	}
	return last, nil
}
