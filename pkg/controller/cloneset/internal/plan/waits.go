package plan

import (
	"cmp"

	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// What only a CloneSet's pods wait for.
const (
	waitForRestore    = "Restore"
	waitForClaims     = "Claims"
	waitForBackoff    = "Backoff"
	waitForScaleLimit = "ScaleLimit"
)

// obstacles are what the status says of a plan's waits.
type obstacles struct {
	// blocked is the first wait, in update order, that will not end by itself.
	blocked rollout.Failure
	// pending is something other than a pod that the set waits for.
	pending string
	// backingOff says why a failed pod is not replaced yet, and scaleLimited why no pod is created.
	backingOff, scaleLimited string
}

func obstaclesIn(waits []rollout.Wait) (o obstacles) {
	for _, wait := range waits {
		switch {
		case wait.Failed:
			o.blocked = cmp.Or(o.blocked, rollout.Failure{Reason: wait.Reason, Message: wait.Message})
		case wait.Reason == waitForBackoff:
			o.backingOff = wait.Message
		case wait.Reason == waitForScaleLimit:
			o.scaleLimited = wait.Message
		// These are rarer than a wait for an image or a dry run, and so say more.
		case wait.Reason == waitForRestore, wait.Reason == waitForClaims:
			o.pending = wait.Message
		default:
			o.pending = cmp.Or(o.pending, wait.Message)
		}
	}
	return o
}
