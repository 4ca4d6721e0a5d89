package apilist

import (
	"context"
	"errors"
	"io"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNamedAsksForOneNameAndKeepsOnlyThat(t *testing.T) {
	var selector string
	ignoresSelectors := func(_ context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
		selector = options.FieldSelector
		return &corev1.PodList{
			ListMeta: metav1.ListMeta{ResourceVersion: "20"},
			Items: []corev1.Pod{
				{ObjectMeta: metav1.ObjectMeta{Name: "other"}},
				{ObjectMeta: metav1.ObjectMeta{Name: "web"}},
			},
		}, nil
	}

	found, version, err := Named[*corev1.Pod](t.Context(), ignoresSelectors, "web")
	if err != nil || len(found) != 1 || found[0].Name != "web" {
		t.Errorf("got %v and %v", found, err)
	}
	if selector != "metadata.name=web" || version != "20" {
		t.Errorf("asked for %q, and got version %q", selector, version)
	}
}

func TestFailedListIsNotAnEmptyOne(t *testing.T) {
	fails := func(context.Context, metav1.ListOptions) (*corev1.PodList, error) { return &corev1.PodList{}, io.EOF }
	if _, _, err := Named[*corev1.Pod](t.Context(), fails, "web"); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
