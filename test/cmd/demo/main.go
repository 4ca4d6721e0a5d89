// Command demo shows Berth at work on a real cluster, and fails if it does not see what it claims.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/sandbox"
)

const (
	namespace = "default"
	setName   = "web"
)

type demo struct {
	*cluster.Cluster
}

func main() {
	sandbox.Main(func(ctx context.Context, s *sandbox.Sandbox) int { return sandbox.ExitCode(ctx, run(ctx, s)) })
}

func run(ctx context.Context, s *sandbox.Sandbox) error {
	c, err := cluster.StartShowcase(ctx, s, os.Stdout)
	if err != nil {
		return err
	}
	d := demo{c}
	heading("Creating a CloneSet of web servers")
	if err := d.kubectl(ctx, "apply", "-f", "examples/cloneset.yaml"); err != nil {
		return err
	}
	if _, err := d.awaitProgress(ctx, v1alpha1.ReasonCloneSetAvailable); err != nil {
		return err
	}
	if err := d.kubectl(ctx, "get", "clone", setName); err != nil {
		return err
	}
	for _, scene := range []func(context.Context) error{d.pullAhead, d.mistypeTag, d.updateInPlace} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	return nil
}

func heading(text string) { fmt.Printf("\n==> %s\n", text) }

// kubectl shows a command and its output.
func (d demo) kubectl(ctx context.Context, args ...string) error {
	shown := make([]string, len(args))
	for i, arg := range args {
		shown[i] = arg
		if strings.ContainsAny(arg, `"{ `) {
			shown[i] = "'" + arg + "'"
		}
	}
	fmt.Println("$ kubectl", strings.Join(shown, " "))
	output, err := d.Kubectl(ctx, "", args...)
	fmt.Print(output)
	return err
}

// awaitProgress waits until the Progressing condition has the reason, for the latest spec.
func (d demo) awaitProgress(ctx context.Context, reason string) (set *v1alpha1.CloneSet, err error) {
	var last *v1alpha1.CloneSetCondition
	reached := func(ctx context.Context) (bool, error) {
		set, err = d.Berth.AppsV1alpha1().CloneSets(namespace).Get(ctx, setName, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		last = set.Status.Condition(v1alpha1.CloneSetConditionProgressing)
		return last != nil && last.ObservedGeneration == set.Generation && last.Reason == reason, nil
	}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, true, reached)
	if err != nil {
		return nil, fmt.Errorf("waiting for %s, last seen %+v: %w", reason, last, err)
	}
	return set, nil
}
