package sim_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-project/berth/test/sim"
)

var tracesDir = flag.String("traces", "", "A folder in which TestTraces records each history and its trace's digest.")

// TestTraces serves a change that must keep the behaviour: record before and after it, and compare the folders.
func TestTraces(t *testing.T) {
	if *tracesDir == "" {
		t.Skip("no -traces")
	}
	if err := os.MkdirAll(*tracesDir, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, theme := range sim.Themes {
		t.Run(theme.Name, func(t *testing.T) {
			t.Parallel()
			recordTheme(t, theme)
		})
	}
	regressions, _ := filepath.Glob("testdata/*.history")
	for _, path := range regressions {
		if err := recordTrace(filepath.Base(path), read(t, path)); err != nil {
			t.Fatal(err)
		}
	}
}

func recordTheme(t *testing.T, theme sim.Theme) {
	histories := theme.Histories()
	drawn := 0
	rapid.Check(t, func(t *rapid.T) {
		drawn++
		name := fmt.Sprintf("%s-%03d.history", strings.ReplaceAll(theme.Name, " ", "-"), drawn)
		if err := recordTrace(name, histories.Draw(t, "history")); err != nil {
			t.Fatal(err)
		}
	})
}

func recordTrace(name string, history sim.History) error {
	digest := sha256.Sum256([]byte(strings.Join(sim.Trace(history), "\n")))
	return os.WriteFile(filepath.Join(*tracesDir, name), fmt.Appendf(nil, "# %x\n%v", digest, history), 0o644)
}
