package imagepulljob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/narrowwatch"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/pullsecrets"
)

// The copies are not watched, so they are checked this often; sooner if one could not be made.
const (
	checkCopiesEvery = 5 * time.Minute
	retryCopiesEvery = 10 * time.Second
	// waitForCopiesFor is how long errors that may pass keep a job from going on without its copies.
	waitForCopiesFor = time.Minute
)

// secretState is the outcome of the last look at a job's pull secrets.
type secretState struct {
	// sources identifies what was looked at: each Secret's version, or what was wrong with it.
	sources    []string
	validUntil time.Time

	references []v1alpha1.ReferenceObject
	problems   []string
	// withdrawn names the Secrets that are deleted or no longer Docker configs.
	withdrawn []string
}

// syncSecrets brings the copies up to date. A Secret that cannot be used does not hold the job back; the status names it.
func (p *pass) syncSecrets(ctx context.Context) error {
	usable, next, err := p.readSecrets()
	if err != nil || len(next.sources) == 0 {
		return err
	}
	if state := &p.memory.secrets; slices.Equal(state.sources, next.sources) && p.now.Before(state.validUntil) {
		p.wake.At(state.validUntil)
		return nil
	}

	// The finalizer comes first, so that no copy exists without something to remove it.
	if len(usable) > 0 && p.copies.Needed(p.job.Namespace) && !slices.Contains(p.job.Finalizers, v1alpha1.SecretCopiesFinalizer) {
		if err := p.patch(ctx, "/metadata/finalizers", append(slices.Clone(p.job.Finalizers), v1alpha1.SecretCopiesFinalizer)); err != nil {
			return err
		}
	}
	next.validUntil = p.now.Add(checkCopiesEvery)
	var failures error
	if err := p.dropWithdrawnCopies(ctx, next.withdrawn); err != nil {
		failures = err
		next.problems = append(next.problems, fmt.Sprint("the copy of a deleted pull secret cannot be removed: ", err))
		next.validUntil = p.now.Add(retryCopiesEvery)
	}
	for _, secret := range usable {
		reference, err := p.copies.Ensure(ctx, secret, p.key)
		next.references = append(next.references, reference)
		if err == nil {
			continue
		}
		next.problems = append(next.problems, fmt.Sprintf("pull secret %q cannot be copied: %v", secret.Name, err))
		next.validUntil = p.now.Add(retryCopiesEvery)
		if !pullsecrets.Refused(err) {
			failures = errors.Join(failures, err)
		}
	}

	if failures == nil {
		p.memory.copiesFailingSince = time.Time{}
	} else {
		p.memory.copiesFailingSince = cmp.Or(p.memory.copiesFailingSince, p.now)
		if p.now.Sub(p.memory.copiesFailingSince) < waitForCopiesFor {
			return fmt.Errorf("updating the copies of pull secrets: %w", failures)
		}
	}
	p.memory.secrets = next
	p.wake.At(next.validUntil)
	return nil
}

// dropWithdrawnCopies gives up this job's part in the copies of Secrets that are gone. All jobs that name
// a Secret see it go, so the last of them deletes the copy.
func (p *pass) dropWithdrawnCopies(ctx context.Context, withdrawn []string) error {
	if len(withdrawn) == 0 || !p.copies.Needed(p.job.Namespace) {
		return nil
	}
	return p.copies.Prune(ctx, func(job, source cache.ObjectName) bool {
		if job == p.key {
			return !slices.Contains(withdrawn, source.Name)
		}
		return p.usesSecret(job, source)
	})
}

func (p *pass) readSecrets() (usable []*corev1.Secret, state secretState, err error) {
	names := slices.Compact(slices.DeleteFunc(slices.Clone(p.job.Spec.PullSecrets), func(name string) bool { return name == "" }))
	scopes := make([]narrowwatch.Scope, len(names))
	for i, name := range names {
		scopes[i] = narrowwatch.Scope{Namespace: p.job.Namespace, Fields: fields.OneTermEqualSelector("metadata.name", name).String()}
	}
	for i, watch := range p.secrets.Hold(p.key, scopes...) {
		var problem string
		switch found, err := watch.List(); {
		case errors.Is(err, ownwrites.ErrCacheBehind):
			return nil, state, err
		case err != nil:
			problem = fmt.Sprintf("pull secret %q cannot be read: %v", names[i], err)
		case len(found) != 1 || found[0].Name != names[i]:
			problem = fmt.Sprintf("pull secret %q is not found", names[i])
			state.withdrawn = append(state.withdrawn, names[i])
		case !pullsecrets.IsDockerConfig(found[0]):
			problem = fmt.Sprintf("pull secret %q has type %s, not a Docker config", names[i], found[0].Type)
			state.withdrawn = append(state.withdrawn, names[i])
		default:
			usable, state.sources = append(usable, found[0]), append(state.sources, found[0].ResourceVersion)
			continue
		}
		state.problems, state.sources = append(state.problems, problem), append(state.sources, problem)
		// Daemons look for the copy at each attempt, so a pull under way gets a Secret that comes late.
		state.references = append(state.references, p.copies.Reference(cache.NewObjectName(p.job.Namespace, names[i])))
	}
	return usable, state, nil
}

func (p *pass) releaseSecrets(ctx context.Context) error {
	if mayHaveCopies(p.job) {
		if err := p.copies.Prune(ctx, func(job, source cache.ObjectName) bool { return job != p.key && p.usesSecret(job, source) }); err != nil {
			return fmt.Errorf("releasing pull secrets: %w", err)
		}
	}
	others := slices.DeleteFunc(slices.Clone(p.job.Finalizers), func(f string) bool { return f == v1alpha1.SecretCopiesFinalizer })
	return p.patch(ctx, "/metadata/finalizers", others)
}

func (c *Controller) usesSecret(key, source cache.ObjectName) bool {
	job, _ := c.jobs.ImagePullJobs(key.Namespace).Get(key.Name)
	return unfinished(job) && job.Namespace == source.Namespace && slices.Contains(job.Spec.PullSecrets, source.Name)
}

// mayHaveCopies also holds for a spec that cannot be decoded, since its pull secrets are unknown.
func mayHaveCopies(job *v1alpha1.ImagePullJob) bool {
	return len(job.Spec.PullSecrets) > 0 || job.Spec.DecodeError != ""
}
