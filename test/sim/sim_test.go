package sim_test

import (
	"flag"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"pgregory.net/rapid"

	"github.com/berth-project/berth/test/sim"
)

var replay = flag.String("replay", "", "A file with a history, for TestReplay to trace.")

func TestMain(m *testing.M) {
	utilruntime.ErrorHandlers = nil // one of them sleeps
	debug.SetGCPercent(1000)
	for name, value := range map[string]string{"rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func TestGeneratedHistoriesKeepThePromises(t *testing.T) {
	for _, theme := range sim.Themes {
		t.Run(theme.Name, func(t *testing.T) {
			t.Parallel()
			histories := theme.Histories()
			rapid.Check(t, func(t *rapid.T) {
				if err := sim.Run(histories.Draw(t, "history")); err != nil {
					t.Fatal(err)
				}
			})
		})
	}
}

func read(t *testing.T, path string) sim.History {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	history, err := sim.Parse(string(text))
	if err != nil {
		t.Fatal(err)
	}
	return history
}

// Each file once broke a promise. Several seeds keep it doing so when timings shift.
func TestRegressions(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.history")
	if len(paths) == 0 {
		t.Fatal("no histories")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			history := read(t, path)
			for range 10 {
				if err := sim.Run(history); err != nil {
					t.Fatalf("%v\n%v", err, history)
				}
				history.Seed++
			}
		})
	}
}

func TestAHistoryAlwaysTakesTheSameCourse(t *testing.T) {
	for _, theme := range sim.Themes {
		for seed := range 10 {
			history := theme.Histories().Example(seed)
			reread, err := sim.Parse(history.String())
			first := sim.Trace(history)
			if err != nil || len(first) < 20 || !slices.Equal(first, sim.Trace(reread)) {
				t.Fatalf("two courses, or none, or %v:\n%v", err, history)
			}
		}
	}
}

func TestReplay(t *testing.T) {
	if *replay == "" {
		t.Skip("no -replay")
	}
	history := read(t, *replay)
	t.Log("\n" + strings.Join(sim.Trace(history), "\n"))
	if err := sim.Run(history); err != nil {
		t.Error(err)
	}
}
