package plan

import (
	"time"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// defaultPatience is a Deployment's default progress deadline.
const defaultPatience = 10 * time.Minute

// Patience is how long an obstacle that may pass by itself lasts before it counts as a failure.
func Patience(spec *v1alpha1.CloneSetSpec) time.Duration {
	if spec.ProgressDeadlineSeconds == nil {
		return defaultPatience
	}
	return time.Duration(*spec.ProgressDeadlineSeconds) * time.Second
}
