package daemon

import (
	"context"
	"fmt"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/credentials"
	"github.com/berth-project/berth/pkg/daemon/internal/cri"
)

// mostKnownImages bounds the requests that checking one "not found" costs each login.
const mostKnownImages = 3

// checkNotFound tests the answer "not found" that the logins got. Some registries give it for what a login may not
// see, and so does containerd when a mirror answers 404 and the origin then refuses. The answer holds if one of
// the logins can resolve an image of the same repository that is on the node. Asking for that by digest downloads
// no layer and moves no tag.
func (d *Daemon) checkNotFound(
	ctx context.Context, t *task, logins []credentials.Credential, message string,
) outcome {
	known, err := d.runtime.ImagesFrom(ctx, t.image.Repository())
	if err != nil {
		return unconfirmedNotFound(
			fmt.Sprintf("%s; it may be private, and the node's images cannot be listed: %v", message, err))
	}
	if len(known) == 0 {
		return unconfirmedNotFound(message + "; or it is private, and hidden from these credentials")
	}

	result := outcome{
		reason:  v1alpha1.PullDenied,
		message: fmt.Sprintf("%s; these credentials cannot resolve %s either, which the node has", message, known[0]),
	}
	for _, image := range known[:min(len(known), mostKnownImages)] {
		for _, login := range logins {
			err := d.runtime.Pull(ctx, image, login, t.sandbox)
			if err == nil {
				return outcome{reason: v1alpha1.PullNotFound, message: message, final: true}
			}
			if reason, cause := cri.Explain(err); reason == v1alpha1.PullError || reason == v1alpha1.PullThrottled {
				result = outcome{
					reason:      reason,
					message:     fmt.Sprintf("%s; checking that answer failed: %s", message, login.Redact(cause)),
					runtimeGone: cri.Unavailable(err),
				}
			}
		}
	}
	return result
}

func unconfirmedNotFound(message string) outcome {
	return outcome{
		reason:      v1alpha1.PullNotFound,
		message:     message,
		unconfirmed: true,
		final:       true,
	}
}
