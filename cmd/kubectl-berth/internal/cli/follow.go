package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
)

var errTimedOut = errors.New("timed out")

// withTimeout runs work, and names what was awaited if the time runs out. A timeout that is not positive never does.
func withTimeout(ctx context.Context, timeout time.Duration, awaited string, work func(context.Context) error) error {
	ctx, cancel := watchtools.ContextWithOptionalTimeout(ctx, max(timeout, 0))
	defer cancel()
	err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w after %v waiting for %s", errTimedOut, timeout, awaited)
	}
	return err
}

// getWatcher is a typed client whose objects are of type T.
type getWatcher[T metav1.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// rereadEvery is the least time between two reads of an object whose watch has ended or was refused.
const rereadEvery = 500 * time.Millisecond

// follow passes each version of one object to handle, until that says it is done. It fails with the API server's
// error once the object cannot be read, as when it has been deleted.
//
// The object is read again whenever its watch ends, so the right to get it is enough. watchtools.UntilWithSync would
// need the right to list as well, and would wait in silence without that right or without an API server.
func follow[T metav1.Object](
	ctx context.Context, client getWatcher[T], name string, handle func(T) (done bool),
) error {
	f := &follower[T]{
		client: client,
		name:   name,
		handle: handle,
	}
	return wait.PollUntilContextCancel(ctx, rereadEvery, true, f.readAndWatch)
}

type follower[T metav1.Object] struct {
	client getWatcher[T]
	name   string
	handle func(T) (done bool)
	// watchRefused spares the API server further requests from a user who may not watch.
	watchRefused bool
}

// readAndWatch follows the object for as long as one watch lasts.
func (f *follower[T]) readAndWatch(ctx context.Context) (done bool, err error) {
	// The watch starts before the read, so that no deletion falls between them. It cannot start from the version that
	// was read: that of an object which has been idle for some minutes is too old to watch from.
	watcher := f.startWatch(ctx)
	defer watcher.Stop()
	read, err := f.client.Get(ctx, f.name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	done = f.handle(read)
	if done {
		return true, nil
	}

	_, watchErr := watchtools.UntilWithoutRetry(ctx, watcher, func(event watch.Event) (bool, error) {
		object, isObject := event.Object.(T)
		if !isObject || event.Type == watch.Deleted {
			return false, watchtools.ErrWatchClosed
		}
		if !apiobject.VersionAtLeast(object.GetResourceVersion(), read.GetResourceVersion()) {
			return false, nil
		}
		return f.handle(object), nil
	})
	// Whatever ended the watch, the next read tells whether it matters.
	return watchErr == nil, nil
}

// startWatch returns a watch that has ended already if none can be had.
func (f *follower[T]) startWatch(ctx context.Context) watch.Interface {
	if f.watchRefused {
		return watch.NewEmptyWatch()
	}
	watcher, err := f.client.Watch(withoutLogs(ctx), named(f.name).addedTo(metav1.ListOptions{}))
	if err != nil {
		f.watchRefused = apierror.Refused(err)
		return watch.NewEmptyWatch()
	}
	return watcher
}
