package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

const (
	faultyImage = "web:faulty"
	// The last scene needs web:v3 to be absent from the node.
	soundImage = "web:v4"
)

func (d demo) takeCanarySteps(ctx context.Context) error {
	if d.Process("prometheus") == nil {
		heading("SKIPPING the canary steps: they need the real node, and Prometheus from conda-forge or on the path")
		return nil
	}
	heading("Giving the Deployment canary steps, which Prometheus judges")
	if err := d.kubectl(ctx, "apply", "-f", "examples/rolloutpolicy.yaml"); err != nil {
		return err
	}
	if err := d.kubectl(ctx, "annotate", deployment, berthv1alpha1.RolloutPolicyAnnotation+"=careful"); err != nil {
		return err
	}
	if err := d.releaseFaultyImage(ctx); err != nil {
		return err
	}
	return d.releaseSoundImage(ctx)
}

func (d demo) releaseFaultyImage(ctx context.Context) error {
	heading("Releasing an image that gets ready, and fails every other request")
	reached := sets.New[string]()
	narrate := narrator(deploymentReplicas)
	watch, err := observe.Pods(ctx, d.Kube, namespace, func(before, after *corev1.Pod, serving int) {
		narrate(before, after, serving)
		if after.Spec.Containers[0].Image == faultyImage {
			reached.Insert(after.Name)
		}
	})
	if err != nil {
		return err
	}
	if err := d.kubectl(ctx, "set", "image", deployment, "web="+faultyImage); err != nil {
		return err
	}
	err = poll(ctx, func(ctx context.Context) (bool, error) {
		condition, err := d.awaitState(ctx, v1alpha1.ReasonRolledBack)
		return err == nil && strings.Contains(condition.Message, "all pods are on"), err
	})
	_, watchErr := watch.Stop()
	if err := errors.Join(err, watchErr); err != nil {
		return err
	}
	if err := d.berth(ctx, "status", deployment); err != nil {
		return err
	}
	if reached.Len() != 1 {
		return fmt.Errorf("the faulty image reached %d pods", reached.Len())
	}
	fmt.Println("The faulty image reached one pod, and was taken back with no human.")
	return d.expectAnswers(ctx, "v2")
}

func (d demo) releaseSoundImage(ctx context.Context) error {
	heading("Releasing a sound image")
	if err := d.kubectl(ctx, "set", "image", deployment, "web="+soundImage); err != nil {
		return err
	}
	if _, err := d.awaitState(ctx, berthv1alpha1.ReasonAwaitingPromotion); err != nil {
		return err
	}
	if err := errors.Join(d.berth(ctx, "status", deployment), d.berth(ctx, "promote", deployment)); err != nil {
		return err
	}
	if _, err := d.awaitState(ctx, berthv1alpha1.ReasonComplete); err != nil {
		return err
	}
	return errors.Join(d.kubectl(ctx, "get", "rolloutstates"), d.expectAnswers(ctx, "v4"))
}

func (d demo) expectAnswers(ctx context.Context, version string) error {
	sightings, err := d.look(ctx)
	for name, s := range sightings {
		if s.answer != version {
			return fmt.Errorf("pod %s answers %q, not %q", name, s.answer, version)
		}
	}
	return err
}

// berth shows a command of the plugin, and its output.
func (d demo) berth(ctx context.Context, args ...string) error {
	fmt.Println("$ kubectl berth", strings.Join(args, " "))
	args = append(args, "--kubeconfig", d.Kubeconfig(cluster.Admin))
	cmd := exec.CommandContext(ctx, d.Sandbox.Programs["kubectl-berth"], args...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
