package ownwrites

import (
	"context"
	"errors"
	"io"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
)

// cannedAPI answers every write with its error, or else with the pod "a" at version 10.
type cannedAPI struct{ err error }

func (a cannedAPI) answer() (*corev1.Pod, error) {
	if a.err != nil {
		return nil, a.err
	}
	return pod("a", "10"), nil
}

func (a cannedAPI) Create(context.Context, *corev1.Pod, metav1.CreateOptions) (*corev1.Pod, error) {
	return a.answer()
}

func (a cannedAPI) Patch(
	context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string,
) (*corev1.Pod, error) {
	return a.answer()
}

func (a cannedAPI) Delete(context.Context, string, metav1.DeleteOptions) error { return a.err }

type podClient = Client[*corev1.Pod]

func create(ctx context.Context, client podClient) error {
	_, err := client.Create(ctx, pod("", ""))
	return err
}

func patch(ctx context.Context, client podClient) error {
	_, err := jsonpatch.Send(ctx, client, jsonpatch.Named("web"))
	return err
}

func acquire(ctx context.Context, client podClient) error {
	_, err := client.Acquire(ctx, "web", jsonpatch.Named("web"))
	return err
}

func remove(ctx context.Context, client podClient) error {
	return client.Delete(ctx, pod("a", "5"), metav1.DeleteOptions{})
}

func TestEachWriteDecidesWhereTheNextReadComesFrom(t *testing.T) {
	terminating := pod("a", "6")
	terminating.DeletionTimestamp = &metav1.Time{}
	for name, c := range map[string]struct {
		write  func(context.Context, podClient) error
		answer error
		cache  cacheState
		want   source
	}{
		"a creation that the cache lacks":  {write: create, cache: cacheAt("9"), want: waits},
		"a creation that the cache shows":  {write: create, cache: cacheAt("10", pod("a", "10")), want: fromCache},
		"a creation that the cache passed": {write: create, cache: cacheAt("11"), want: fromServer},
		"a cache without a version":        {write: create, cache: cacheAt(""), want: waits},
		"an adoption that the cache lacks": {write: acquire, cache: cacheAt("9"), want: waits},
		"a patch that the cache lacks":     {write: patch, cache: cacheAt("11", pod("a", "9")), want: waits},
		"a patch that is overtaken":        {write: patch, cache: cacheAt("12", pod("a", "12")), want: fromCache},
		"a patched object that is gone":    {write: patch, cache: cacheAt("12"), want: fromCache},
		"absent before the change":         {write: patch, cache: cacheAt("9"), want: waits},
		"a deletion that the cache lacks":  {write: remove, cache: cacheAt("9", pod("a", "8")), want: waits},
		"a deletion that is under way":     {write: remove, cache: cacheAt("6", terminating), want: fromCache},
		"a patched object that a cache without a version lacks": {
			write: patch,
			cache: cacheAt(""),
			want:  fromCache,
		},
		"a deletion of what was gone already": {
			write:  remove,
			answer: apierrors.NewNotFound(corev1.Resource("pods"), "web"),
			cache:  cacheAt("9", pod("a", "8")),
			want:   waits,
		},
		"a refused write": {
			write:  create,
			answer: apierrors.NewBadRequest("no"),
			want:   fromCache,
		},
		"a write that timed out": {
			write:  create,
			answer: apierrors.NewTimeoutError("late", 1),
			want:   fromServer,
		},
		"a write whose connection broke": {
			write:  patch,
			answer: io.EOF,
			want:   fromServer,
		},
	} {
		t.Run(name, func(t *testing.T) {
			ledger, _ := newLedger()
			err := c.write(t.Context(), podClient{API: cannedAPI{err: c.answer}, Ledger: ledger})
			if !errors.Is(err, c.answer) {
				t.Errorf("the write returns %v, want %v", err, c.answer)
			}
			wantRead(t, ledger, c.cache, nil, c.want)
			if behind := ledger.Behind(); behind != (c.want == waits) {
				t.Errorf("after that read Behind is %v", behind)
			}
		})
	}
}

func TestCreationThatFailsItsCheckIsNotWaitedFor(t *testing.T) {
	ledger, _ := newLedger()
	client := podClient{API: cannedAPI{}, Ledger: ledger}
	disowned := errors.New("a webhook removed the owner")

	created, err := client.CreateChecked(t.Context(), pod("", ""), func(*corev1.Pod) error { return disowned })
	if !errors.Is(err, disowned) || created == nil {
		t.Errorf("got %v and %v", created, err)
	}
	wantRead(t, ledger, cacheAt("9"), nil, fromCache)
}
