package podwriter

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// UpdateOrphan carries out what rollout.StepOfOrphan returns, which may be nil.
func UpdateOrphan(ctx context.Context, updater inplace.Updater, action rollout.Action) error {
	switch action := action.(type) {
	case rollout.AdvanceUpdate:
		return finishUpdate(ctx, updater, action)
	case rollout.AbandonUpdate:
		_, err := updater.Start(ctx, action.Pod, action.Target)
		return err
	default:
		return nil
	}
}

// finishUpdate abandons an update whose write is refused, since nobody can replace the pod.
func finishUpdate(ctx context.Context, updater inplace.Updater, action rollout.AdvanceUpdate) error {
	result, err := updater.Advance(ctx, action.Pod, action.Target)
	if !apierror.Persistent(err) || apierrors.IsNotFound(err) {
		return err
	}
	_, err = updater.Start(ctx, result.Pod, rollout.Abandonment(action.Target, result.Progress))
	return err
}
