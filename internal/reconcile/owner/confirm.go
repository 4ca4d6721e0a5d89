package owner

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/kube/apilist"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

// ConfirmStays asks the API server, and returns ownwrites.ErrCacheBehind if a cached owner is gone or terminating.
// Other caches can show what the garbage collector does to its objects before its own cache shows why.
func ConfirmStays[L runtime.Object](ctx context.Context, list ListFunc[L], cached metav1.Object) error {
	live, _, err := apilist.Named[metav1.Object](ctx, list, cached.GetName())
	if err != nil {
		return fmt.Errorf("asking whether %s still exists: %w", cached.GetName(), err)
	}
	if len(live) == 0 || live[0].GetUID() != cached.GetUID() || live[0].GetDeletionTimestamp() != nil {
		return ownwrites.ErrCacheBehind
	}
	return nil
}
