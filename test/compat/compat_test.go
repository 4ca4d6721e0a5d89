package compat

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/test/programs"
)

var (
	released, current programs.Tree
	apidiff           string
)

func TestMain(m *testing.M) {
	err := fetchPrograms(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	m.Run()
}

func fetchPrograms(ctx context.Context) error {
	fetcher, err := programs.NewFetcher(ctx, os.Stderr)
	if err != nil {
		return err
	}
	released, err = fetcher.Released(ctx)
	if err != nil {
		return err
	}
	current, err = fetcher.Checkout(ctx)
	if err != nil {
		return err
	}
	apidiff, err = fetcher.APIDiff(ctx)
	return err
}

// Each surface is a set of facts that users can rely on. The checkout may add facts, and must keep the released ones.
func TestSurfacesRemain(t *testing.T) {
	surfaces := map[string]struct {
		read func(*testing.T, programs.Tree) sets.Set[string]
		// known is one released fact, so that a reader that finds nothing does not pass.
		known string
	}{
		"commands and flags": {commandsAndFlags, `controller --workers int (default 8)`},
		"CRD fields":         {crdFields, "clonesets v1alpha1 .spec.updateStrategy.paused is of type boolean"},
		"metadata keys":      {metadataKeys, "berth.dev/pull-first"},
		"metrics":            {metricsAndLabels, "berth_pod_updates_total{outcome}"},
		"chart values":       {chartValues, ".daemon.runtimeSocket"},
	}
	for name, surface := range surfaces {
		t.Run(name, func(t *testing.T) {
			before := surface.read(t, released)
			if !before.Has(surface.known) {
				t.Fatalf("%q is not among the %d released facts", surface.known, before.Len())
			}
			for _, fact := range sets.List(before.Difference(surface.read(t, current))) {
				t.Errorf("released, but gone or changed: %s", fact)
			}
		})
	}
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	// With the settings of the commands' build, Go compiles no dependency again.
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false -tags=grpcnotrace")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}
