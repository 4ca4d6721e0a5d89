package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-project/berth/internal/cri"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

func (d demo) pullAhead(ctx context.Context) error {
	heading("Pulling an image onto the nodes")
	if err := d.showInContainerd(ctx, false); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"apply", "-f", "examples/imagepulljob.yaml"},
		{"wait", "--for=condition=Complete", "--timeout=2m", "imagepulljob/warm"},
		{"get", "imagepulljob", "warm"},
	} {
		if err := d.kubectl(ctx, args...); err != nil {
			return err
		}
	}
	return d.showInContainerd(ctx, true)
}

// showInContainerd asks the runtime itself, not Berth.
func (d demo) showInContainerd(ctx context.Context, want bool) error {
	if d.Simulated != nil {
		return nil
	}
	const image = "web:v3"
	runtime := cri.New([]string{cluster.RuntimeSocket})
	defer runtime.Close()
	version, err := runtime.Probe(ctx)
	if err != nil {
		return err
	}
	id, err := runtime.ImageID(ctx, image)
	if err != nil {
		return err
	}
	if id == "" {
		fmt.Printf("%s on %s does not have %s\n", version, cluster.RealNodeName, image)
	} else {
		fmt.Printf("%s on %s has %s (%.19s)\n", version, cluster.RealNodeName, image, id)
	}
	if (id != "") != want {
		return errors.New("that is not what the job says")
	}
	return nil
}

func (d demo) mistypeTag(ctx context.Context) error {
	heading("Changing the image, with a typo in the tag")
	watch, err := observe.Pods(ctx, d.Kube, namespace, nil)
	if err != nil {
		return err
	}
	if err := d.setImage(ctx, "web:v22"); err != nil {
		return err
	}
	set, err := d.awaitProgress(ctx, v1alpha1.ReasonImageNotFound)
	if err != nil {
		return err
	}
	extremes, err := watch.Stop()
	if err != nil {
		return err
	}
	condition := set.Status.Condition(v1alpha1.CloneSetConditionProgressing)
	fmt.Printf("Progressing=%s, %s: %s\n", condition.Status, condition.Reason, condition.Message)
	fmt.Printf("Fewest pods serving: %d of %d\n", extremes.FewestServing, *set.Spec.Replicas)
	if extremes.FewestServing < int(*set.Spec.Replicas) {
		return errors.New("the typo took a pod out of service")
	}
	return nil
}
