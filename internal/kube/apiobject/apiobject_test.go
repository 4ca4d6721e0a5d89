package apiobject

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTimestampEqualsItsStoredCopy(t *testing.T) {
	second := time.Date(2030, 1, 1, 0, 0, 7, 0, time.UTC)
	written := Timestamp(second.Add(999 * time.Millisecond))
	data, err := json.Marshal(written)
	if err != nil {
		t.Fatal(err)
	}
	var stored metav1.Time
	if err := json.Unmarshal(data, &stored); err != nil {
		t.Fatal(err)
	}
	if !written.Equal(&stored) || !written.Time.Equal(second) {
		t.Errorf("wrote %v and stored %v, want %v", written, stored, second)
	}
}

func TestControllerOfFindsOnlyAControllerOfItsKind(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*metav1.OwnerReference)
		want   bool
	}{
		"as ControllerRef makes it": {func(*metav1.OwnerReference) {}, true},
		"in another version":        {func(r *metav1.OwnerReference) { r.APIVersion = "apps.kruise.io/v1beta1" }, true},
		"in another group":          {func(r *metav1.OwnerReference) { r.APIVersion = "apps.kruise.io.x/v1" }, false},
		"of another kind":           {func(r *metav1.OwnerReference) { r.Kind = string(ImagePullJob) }, false},
		"a mere owner":              {func(r *metav1.OwnerReference) { r.Controller = nil }, false},
	} {
		t.Run(name, func(t *testing.T) {
			ref := CloneSet.ControllerRef(&metav1.ObjectMeta{Name: "web", UID: "uid"})
			c.change(&ref)
			got := CloneSet.ControllerOf(&metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{ref}})
			if found := got != nil; found != c.want {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestJoinNameFits63Characters(t *testing.T) {
	letters := func(count int) string { return strings.Repeat("a", count) }
	for name, c := range map[string]struct{ prefix, want string }{
		"a prefix that just fits is kept": {prefix: letters(57), want: letters(57) + "-x7k2p"},
		"a longer one is cut":             {prefix: letters(58), want: letters(57) + "-x7k2p"},
		"a cut leaves no dot at the end":  {prefix: letters(56) + ".b", want: letters(56) + "-x7k2p"},
	} {
		if got := JoinName(c.prefix, "x7k2p"); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestClipMessageFits1024Bytes(t *testing.T) {
	for name, c := range map[string]struct{ message, want string }{
		"a message that just fits is kept": {
			message: strings.Repeat("a", 1024),
			want:    strings.Repeat("a", 1024),
		},
		"a longer one shows the cut": {
			message: strings.Repeat("a", 1025),
			want:    strings.Repeat("a", 1021) + "…",
		},
		"no character is cut in half": {
			message: strings.Repeat("é", 600),
			want:    strings.Repeat("é", 510) + "…",
		},
	} {
		if got := ClipMessage(c.message); got != c.want {
			t.Errorf("%s: got %d bytes: %q", name, len(got), got)
		}
	}
}

func TestSampleNamesCountsThoseBeyondFive(t *testing.T) {
	for names, want := range map[string]string{
		"a b c d e":     "a, b, c, d, e",
		"a b c d e f g": "a, b, c, d, e and 2 more",
	} {
		if got := SampleNames(strings.Fields(names)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestVersionAtLeast(t *testing.T) {
	for name, c := range map[string]struct {
		version, floor string
		want           bool
	}{
		"the same version":             {version: "7", floor: "7", want: true},
		"a later one with more digits": {version: "10", floor: "9", want: true},
		"an earlier one":               {version: "9", floor: "10", want: false},
		"no floor":                     {version: "1", floor: "", want: true},
		"no version":                   {version: "", floor: "1", want: false},
		"a version that is no number":  {version: "x", floor: "1", want: false},
	} {
		if got := VersionAtLeast(c.version, c.floor); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestDeletionsCarryPreconditions(t *testing.T) {
	object := &metav1.ObjectMeta{UID: "uid", ResourceVersion: "7"}
	if same := IfSame(object).Preconditions; *same.UID != "uid" || same.ResourceVersion != nil {
		t.Errorf("IfSame requires %v", same)
	}
	if unchanged := IfUnchanged(object).Preconditions; *unchanged.UID != "uid" || *unchanged.ResourceVersion != "7" {
		t.Errorf("IfUnchanged requires %v", unchanged)
	}
}
