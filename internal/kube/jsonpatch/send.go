package jsonpatch

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/apierror"
)

// Client is a typed client of the resource T.
type Client[T any] interface {
	Patch(
		ctx context.Context, name string, patchType types.PatchType, data []byte, options metav1.PatchOptions,
		subresources ...string,
	) (T, error)
}

// Send applies a patch that For or Named began. A failed test is a Conflict error.
func Send[T any](ctx context.Context, client Client[T], patch *Patch, subresources ...string) (patched T, err error) {
	return send(ctx, client, patch, metav1.PatchOptions{}, subresources)
}

// DryRun returns what Send would, and stores nothing.
func DryRun[T any](ctx context.Context, client Client[T], patch *Patch) (patched T, err error) {
	return send(ctx, client, patch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, nil)
}

func send[T any](
	ctx context.Context, client Client[T], patch *Patch, options metav1.PatchOptions, subresources []string,
) (patched T, err error) {
	data, err := patch.Marshal()
	if err != nil {
		return patched, err
	}
	patched, err = client.Patch(ctx, patch.name, types.JSONPatchType, data, options, subresources...)
	return patched, AsConflict(err, schema.GroupResource{Resource: "object"}, patch.name)
}

// AsConflict turns the API server's answer to a failed test into a Conflict, and returns any other error as it is.
func AsConflict(err error, resource schema.GroupResource, name string) error {
	if !apierror.FailsPatchTest(err) {
		return err
	}
	return apierrors.NewConflict(resource, name, errors.New("it changed since it was read"))
}
