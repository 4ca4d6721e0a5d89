// Command demo shows Berth at work on a real cluster, and fails if it does not see what it claims.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/sandbox"
)

const (
	namespace = "default"
	patience  = 3 * time.Minute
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
	scenes := []func(context.Context) error{
		d.createDeployment, d.optIn, d.mistypeTag, d.updateDeployment, d.takeCanarySteps, d.deleteDeployment,
		d.createSet, d.updateSet, d.pullAhead,
	}
	for _, scene := range scenes {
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

func poll(ctx context.Context, reached wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, reached)
}
