package owner

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
)

const label = "example.com/member"

var (
	web        = &metav1.ObjectMeta{Namespace: "team", Name: "web", UID: "web"}
	earlierWeb = &metav1.ObjectMeta{Namespace: "team", Name: "web", UID: "earlier"}
	database   = &metav1.ObjectMeta{Namespace: "team", Name: "database", UID: "database"}
)

// orphan has the label and no controller.
func orphan() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "team",
		Name:      "pod",
		UID:       "pod",
		Labels:    map[string]string{label: ""},
	}}
}

func podOf(parent metav1.Object) *corev1.Pod {
	pod := orphan()
	pod.OwnerReferences = []metav1.OwnerReference{apiobject.CloneSet.ControllerRef(parent)}
	return pod
}

func unlabelled(pod *corev1.Pod) *corev1.Pod {
	pod.Labels = nil
	return pod
}

func terminating(pod *corev1.Pod) *corev1.Pod {
	pod.DeletionTimestamp = &metav1.Time{}
	return pod
}

// cacheWith returns the store of an informer that does not run.
func cacheWith(t *testing.T, pod *corev1.Pod) cache.TypedIndexer[*corev1.Pod] {
	t.Helper()
	untyped := cache.NewSharedIndexInformer(&cache.ListWatch{}, &corev1.Pod{}, 0, cache.Indexers{})
	informer := cache.NewTypedSharedIndexInformer[*corev1.Pod](untyped)
	err := errors.Join(
		AddIndex(informer, apiobject.CloneSet),
		AddOrphanIndex(informer, label),
		informer.GetStore().Add(pod),
	)
	if err != nil {
		t.Fatal(err)
	}
	return informer.GetTypedIndexer()
}

// onSecondPage is an API server that has the pod, and answers with an empty page first.
func onSecondPage(pod *corev1.Pod) ListFunc[*corev1.PodList] {
	return func(_ context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
		if options.Continue == "" {
			return &corev1.PodList{ListMeta: metav1.ListMeta{Continue: "more"}}, nil
		}
		return &corev1.PodList{Items: []corev1.Pod{*pod}}, nil
	}
}

func TestCacheListAndLookupAgreeOnWhatAParentHas(t *testing.T) {
	always := func(*corev1.Pod) bool { return true }
	never := func(*corev1.Pod) bool { return false }
	for name, c := range map[string]struct {
		pod    *corev1.Pod
		adopts func(*corev1.Pod) bool
		want   int
	}{
		"its own pod":                     {pod: podOf(web), want: 1},
		"its own pod, while it adopts":    {pod: podOf(web), adopts: always, want: 1},
		"another parent's pod":            {pod: podOf(database), adopts: always},
		"its predecessor's pod":           {pod: podOf(earlierWeb), adopts: always},
		"an orphan, if it does not adopt": {pod: orphan()},
		"an orphan that it accepts":       {pod: orphan(), adopts: always, want: 1},
		"an orphan that it refuses":       {pod: orphan(), adopts: never},
		"an orphan without the label":     {pod: unlabelled(orphan()), adopts: always},
	} {
		t.Run(name, func(t *testing.T) {
			scope := Scope[*corev1.Pod]{Kind: apiobject.CloneSet, Parent: web, Label: label, Adopts: c.adopts}
			reader := ReaderOf(cacheWith(t, c.pod), onSecondPage(c.pod), scope)
			cached, cacheErr := reader.Cached()
			listed, _, listErr := reader.Live(t.Context())
			lookedUp, _, lookupErr := reader.Lookup(t.Context(), c.pod.Name)
			if err := errors.Join(cacheErr, listErr, lookupErr); err != nil {
				t.Fatal(err)
			}
			if len(cached) != c.want || len(listed) != c.want || len(lookedUp) != c.want {
				t.Errorf("%d cached, %d listed and %d looked up, want %d",
					len(cached), len(listed), len(lookedUp), c.want)
			}
		})
	}
}

func TestOnlyALivePodShowsAPredecessor(t *testing.T) {
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want bool
	}{
		"the predecessor's pod":             {pod: podOf(earlierWeb), want: true},
		"the predecessor's terminating pod": {pod: terminating(podOf(earlierWeb))},
		"the parent's own pod":              {pod: podOf(web)},
	} {
		t.Run(name, func(t *testing.T) {
			if got := ShowsPredecessor(cacheWith(t, c.pod), apiobject.CloneSet, web); got != c.want {
				t.Errorf("got %v", got)
			}
		})
	}
}
