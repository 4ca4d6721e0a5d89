package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// These describe examples/cloneset.yaml.
const (
	setName   = "web"
	setBudget = 2
)

func (d demo) createSet(ctx context.Context) error {
	heading("Creating a CloneSet, OpenKruise's kind of workload")
	if err := d.kubectl(ctx, "apply", "-f", "examples/cloneset.yaml"); err != nil {
		return err
	}
	if err := d.awaitSet(ctx); err != nil {
		return err
	}
	return d.kubectl(ctx, "get", "clone", setName)
}

func (d demo) updateSet(ctx context.Context) error {
	heading("Changing its image")
	const patch = `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"` + newImage + `"}]`
	return d.showUpdate(ctx, setBudget, func() error {
		if err := d.kubectl(ctx, "patch", "clone", setName, "--type=json", "-p", patch); err != nil {
			return err
		}
		return d.awaitSet(ctx)
	})
}

// awaitSet waits until the CloneSet has rolled out its latest spec.
func (d demo) awaitSet(ctx context.Context) error {
	var last *v1alpha1.CloneSetCondition
	err := poll(ctx, func(ctx context.Context) (bool, error) {
		set, err := d.Berth.AppsV1alpha1().CloneSets(namespace).Get(ctx, setName, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		last = set.Status.Condition(v1alpha1.CloneSetConditionProgressing)
		current := last != nil && last.ObservedGeneration == set.Generation
		return current && last.Reason == v1alpha1.ReasonCloneSetAvailable, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the CloneSet, last seen %+v: %w", last, err)
	}
	return nil
}
