// Command bench measures Berth beside a bare client and a Deployment, on a real control plane.
// docs/performance.md describes the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/sandbox"
)

var (
	runs     = flag.Int("runs", 3, "Runs of each scenario; the report has their medians.")
	only     = flag.String("only", "", "Run the scenarios whose whole names match this expression.")
	profiles = flag.Bool("profile", false, "Store CPU and heap profiles of the controller. This costs it some CPU.")
	add      = flag.Bool("add", false, "Add these runs to the samples that the folder has.")
	out      = flag.String("out", "dist/bench", "Folder for the report, the plot and profiles.")
)

// scenario gets a new cluster for each run.
type scenario struct {
	name    string
	cluster cluster.Options
	run     func(*bench) error
}

const podNodes = 20

var scenarios = []scenario{
	{"pods-1000", cluster.Options{SimulatedNodes: podNodes}, (*bench).thousandPods},
	{"deployment-1000", cluster.Options{SimulatedNodes: podNodes}, (*bench).deploymentInPlace},
	{"statefulset-100", cluster.Options{SimulatedNodes: podNodes}, (*bench).statefulSetInPlace},
	{"daemonset-300", cluster.Options{SimulatedNodes: daemonSetNodes}, (*bench).daemonSetInPlace},
	{"not-opted-in", cluster.Options{SimulatedNodes: podNodes}, (*bench).notOptedIn},
	{"config-shared", cluster.Options{SimulatedNodes: podNodes}, (*bench).sharedConfigMap},
	{"config-at-rest", cluster.Options{SimulatedNodes: podNodes}, (*bench).followedAtRest},
	{"idle", cluster.Options{SimulatedNodes: podNodes}, (*bench).idle},
	{"nodes-500", cluster.Options{SimulatedNodes: 500}, (*bench).fewNodes},
	{"nodes-5000", cluster.Options{SimulatedNodes: 5000}, (*bench).manyNodes},
	{"warm-1000", cluster.Options{SimulatedNodes: 1}, (*bench).keptWarm},
	{"pods-10000", cluster.Options{SimulatedNodes: podNodes}, (*bench).oneLargeSet},
	{"sets-1000", cluster.Options{SimulatedNodes: podNodes}, (*bench).manySets},
	// A sandbox holds one real node, so this scenario repeats itself on one cluster.
	{"real-node", cluster.Options{RealNode: true}, (*bench).realNode},
}

// onRequest are the scenarios that run only if -only is given. The first is for a profile in a minute, and the
// others take over half an hour each.
var onRequest = []scenario{
	{"sets-100", cluster.Options{SimulatedNodes: podNodes}, atScale("100 sets", 100, 10)},
	{"pods-50000", cluster.Options{SimulatedNodes: 5 * podNodes}, atScale("50000", 1, 50_000)},
	{"sets-5000", cluster.Options{SimulatedNodes: 5 * podNodes}, atScale("5000 sets", 5000, 10)},
}

func main() {
	flag.Parse()
	klog.SetLogger(logr.Discard())
	sandbox.Main(func(ctx context.Context, s *sandbox.Sandbox) int { return sandbox.ExitCode(ctx, run(ctx, s)) })
}

func run(ctx context.Context, s *sandbox.Sandbox) error {
	chosen, err := chooseScenarios()
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if *runs < 1 || len(chosen) == 0 {
		return errors.New("-runs must be at least 1, and -only must match a scenario of docs/performance.md")
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	results := figures{}
	if *add {
		if err := results.load(); err != nil {
			return fmt.Errorf("-add: %w", err)
		}
	}
	for round := range *runs {
		if err := runRound(ctx, s, chosen, round, results); err != nil {
			return err
		}
	}
	fmt.Print("\n", results.report())
	return nil
}

func chooseScenarios() ([]scenario, error) {
	if *only == "" {
		return scenarios, nil
	}
	pattern, err := regexp.Compile("^(" + *only + ")$")
	if err != nil {
		return nil, err
	}
	unwanted := func(sc scenario) bool { return !pattern.MatchString(sc.name) }
	return slices.DeleteFunc(slices.Concat(scenarios, onRequest), unwanted), nil
}

// runRound runs each scenario once, and stores the results after each.
func runRound(ctx context.Context, s *sandbox.Sandbox, chosen []scenario, round int, results figures) error {
	for _, sc := range chosen {
		if sc.cluster.RealNode && round > 0 {
			continue
		}
		if sc.cluster.RealNode && s.NoRealNode != "" {
			fmt.Println("==> SKIPPED", sc.name+":", s.NoRealNode)
			continue
		}
		fmt.Printf("==> %s %s, run %d of %d\n", time.Now().Format(time.TimeOnly), sc.name, round+1, *runs)
		if err := steps(func() error { return sc.runOnce(ctx, s, results) }, results.store); err != nil {
			return fmt.Errorf("%s: %w", sc.name, err)
		}
	}
	return nil
}

const samplesFile = "samples.json"

func (f *figures) load() error {
	samples, err := os.ReadFile(filepath.Join(*out, samplesFile))
	if err != nil {
		return err
	}
	return json.Unmarshal(samples, f)
}

func (f figures) store() error {
	samples, err := json.Marshal(f)
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(*out, name), data, 0o644) }
	return errors.Join(
		err,
		write("report.md", []byte(f.report())),
		write("plot.svg", []byte(f.plot())),
		write(samplesFile, samples),
	)
}

func (sc scenario) runOnce(ctx context.Context, s *sandbox.Sandbox, results figures) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Hour)
	defer cancel()
	c, err := cluster.Start(ctx, s, sc.cluster)
	if err != nil {
		return err
	}
	defer os.RemoveAll(c.Dir)
	defer c.Stop()
	if err := c.PushExampleImages(ctx); err != nil {
		return err
	}
	return sc.run(&bench{Cluster: c, ctx: ctx, results: results, nodes: sc.cluster.SimulatedNodes})
}
