package programs

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestCloneWithoutTheReleasedCommitSaysWhatToDo(t *testing.T) {
	f := &Fetcher{Root: t.TempDir(), Cache: t.TempDir(), Progress: io.Discard}
	err := f.run(t.Context(), f.Root, "git", "init")
	if err != nil {
		t.Fatal(err)
	}
	_, err = f.Released(t.Context())
	if err == nil || !strings.Contains(err.Error(), "git fetch --unshallow") {
		t.Errorf("got %v, want the advice to fetch the history", err)
	}
	left, err := os.ReadDir(f.Cache)
	if err != nil || len(left) > 0 {
		t.Errorf("the cache holds %v: %v", left, err)
	}
}
