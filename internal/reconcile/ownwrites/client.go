package ownwrites

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
)

// API is a typed client of the resource T, in one namespace.
type API[T metav1.Object] interface {
	jsonpatch.Client[T]
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// Client writes one owner's objects of one resource, and records every write in the owner's ledger.
type Client[T metav1.Object] struct {
	API    API[T]
	Ledger *Ledger[T]
}

// Create stores an object.
func (c Client[T]) Create(ctx context.Context, object T) (T, error) {
	return c.CreateChecked(ctx, object, func(T) error { return nil })
}

// CreateChecked is Create for an object that admission may change so that it is not the owner's. If check
// says so with an error, that is returned, and the ledger does not wait for the cache to show the object.
func (c Client[T]) CreateChecked(ctx context.Context, object T, check func(created T) error) (T, error) {
	created, err := c.API.Create(ctx, object, metav1.CreateOptions{})
	if err == nil {
		if disowned := check(created); disowned != nil {
			return created, disowned
		}
	}
	c.Ledger.created(object.GetName(), created, err)
	return created, err
}

// Patch has the signature of a typed client's, so that jsonpatch.Send takes a Client.
func (c Client[T]) Patch(
	ctx context.Context, name string, patchType types.PatchType, data []byte, options metav1.PatchOptions,
	subresources ...string,
) (T, error) {
	patched, err := c.API.Patch(ctx, name, patchType, data, options, subresources...)
	c.Ledger.changed(name, patched, err)
	return patched, err
}

// Acquire sends a patch that makes an object the owner's, which the cache may not show yet.
func (c Client[T]) Acquire(ctx context.Context, name string, patch *jsonpatch.Patch) (T, error) {
	acquired, err := jsonpatch.Send(ctx, c.API, patch)
	c.Ledger.created(name, acquired, err)
	return acquired, err
}

// Delete removes an object. It returns a NotFound error like any other.
func (c Client[T]) Delete(ctx context.Context, object T, options metav1.DeleteOptions) error {
	err := c.API.Delete(ctx, object.GetName(), options)
	c.Ledger.deleted(object, err)
	return err
}
