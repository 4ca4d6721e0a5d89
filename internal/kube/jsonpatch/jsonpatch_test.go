package jsonpatch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

func TestWhatAPatchEncodes(t *testing.T) {
	for name, c := range map[string]struct {
		patch *Patch
		want  string
	}{
		"a patch for an object tests its UID": {
			patch: For(&metav1.ObjectMeta{Name: "web", UID: "uid"}),
			want:  `[{"op":"test","path":"/metadata/uid","value":"uid"}]`,
		},
		"tests come before changes": {
			patch: Named("web").Replace("/a", 2).Test("/a", 1),
			want:  `[{"op":"test","path":"/a","value":1},{"op":"replace","path":"/a","value":2}]`,
		},
		"a repeated test is left out": {
			patch: Named("web").Test("/a", []int{1}).Test("/a", []int{1}),
			want:  `[{"op":"test","path":"/a","value":[1]}]`,
		},
		"tests of two paths are kept": {
			patch: Named("web").Test("/a", nil).Test("/b", nil),
			want:  `[{"op":"test","path":"/a","value":null},{"op":"test","path":"/b","value":null}]`,
		},
		"tests that contradict each other are kept": {
			patch: Named("web").Test("/a", 1).Test("/a", 2),
			want:  `[{"op":"test","path":"/a","value":1},{"op":"test","path":"/a","value":2}]`,
		},
		"a version is written, for the API server to compare": {
			patch: Named("web").AtVersion("7"),
			want:  `[{"op":"add","path":"/metadata/resourceVersion","value":"7"}]`,
		},
		"a generation is tested, unless the object has none": {
			patch: Named("web").AtGeneration(0).AtGeneration(3),
			want:  `[{"op":"test","path":"/metadata/generation","value":3}]`,
		},
		"a key is escaped": {
			patch: Named("web").Remove(Member("/labels", "example.com/a~b")),
			want:  `[{"op":"remove","path":"/labels/example.com~1a~0b","value":null}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := c.patch.Marshal(); err != nil || string(got) != c.want {
				t.Errorf("got %s and %v, want %s", got, err, c.want)
			}
		})
	}
}

// echoClient answers a patch with where it was sent, and with its error.
type echoClient struct{ err error }

func (c echoClient) Patch(
	_ context.Context, name string, patchType types.PatchType, _ []byte, _ metav1.PatchOptions, subresources ...string,
) ([]string, error) {
	return append([]string{string(patchType), name}, subresources...), c.err
}

func TestSendAddressesTheNamedObject(t *testing.T) {
	got, err := Send(t.Context(), echoClient{}, Named("web"), "status")
	if want := []string{"application/json-patch+json", "web", "status"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestOnlyAFailedTestBecomesAConflict(t *testing.T) {
	failedTest := apierrors.NewGenericServerResponse(
		http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", "", 0, false)
	if _, err := Send(t.Context(), echoClient{err: failedTest}, Named("web")); !apierrors.IsConflict(err) {
		t.Errorf("a failed test gives %v", err)
	}
	if _, err := Send(t.Context(), echoClient{err: io.EOF}, Named("web")); !errors.Is(err, io.EOF) {
		t.Errorf("a broken connection gives %v", err)
	}
}
