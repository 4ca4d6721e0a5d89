package imagepulljob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/pullsecrets"
)

// The copies are not watched, so they are checked this often; sooner if one could not be made.
const (
	checkCopiesEvery = 5 * time.Minute
	retryCopiesEvery = 10 * time.Second
	// waitForCopiesFor is how long errors that may pass keep a job from going on without its copies.
	waitForCopiesFor = time.Minute
)

// secretState is the outcome of the last update of a job's copies.
type secretState struct {
	// versions are those of the secretSources that were copied.
	versions   []string
	validUntil time.Time

	// references are what the daemons should read, and problems what the job's status should say.
	references []v1alpha1.ReferenceObject
	problems   []string
}

// ensureSecretCopies brings the copies of the job's pull secrets up to date, and leaves the outcome in its memory.
// A Secret that cannot be used does not hold the job back; the status names it.
func (p *pass) ensureSecretCopies(ctx context.Context) error {
	sources, err := p.readSecrets()
	if err != nil {
		return err
	}
	if len(sources.versions) == 0 {
		return nil
	}
	last := p.memory.secrets
	if slices.Equal(last.versions, sources.versions) && p.alarm.WaitUntil(last.validUntil, p.now) {
		return nil
	}

	// The finalizer comes first, so that no copy exists without something to remove it.
	if len(sources.usable) > 0 && p.copies.Needed(p.job.Namespace) {
		if err := p.addFinalizer(ctx); err != nil {
			return err
		}
	}
	next, passingErr := p.writeCopies(ctx, sources)
	if err := p.ignoreLastingFailure(passingErr); err != nil {
		return fmt.Errorf("updating the copies of pull secrets: %w", err)
	}
	p.memory.secrets = next
	p.alarm.At(next.validUntil)
	return nil
}

// writeCopies tries every write. The state names all that failed, and passingErr holds the errors that may pass.
func (p *pass) writeCopies(ctx context.Context, sources secretSources) (state secretState, passingErr error) {
	state = secretState{
		versions:   sources.versions,
		validUntil: p.now.Add(checkCopiesEvery),
	}
	for _, secret := range sources.unusable {
		// Daemons look for the copy at each attempt, so a pull under way gets a Secret that comes late.
		reference := p.copies.Reference(cache.NewObjectName(p.job.Namespace, secret.name))
		state.references = append(state.references, reference)
		state.problems = append(state.problems, secret.problem)
	}

	if err := p.dropWithdrawnCopies(ctx, sources.withdrawnNames()); err != nil {
		problem := fmt.Sprint("the copy of a deleted pull secret cannot be removed: ", err)
		state.problems = append(state.problems, problem)
		state.validUntil = p.now.Add(retryCopiesEvery)
		passingErr = err
	}

	for _, secret := range sources.usable {
		reference, err := p.copies.Ensure(ctx, secret, p.key)
		state.references = append(state.references, reference)
		if err == nil {
			continue
		}
		state.problems = append(state.problems, fmt.Sprintf("pull secret %q cannot be copied: %v", secret.Name, err))
		state.validUntil = p.now.Add(retryCopiesEvery)
		if !pullsecrets.NeedsAdministrator(err) {
			passingErr = errors.Join(passingErr, err)
		}
	}
	return state, passingErr
}

// ignoreLastingFailure returns the error until the copies have been failing for waitForCopiesFor, and nil from then on.
func (p *pass) ignoreLastingFailure(err error) error {
	if err == nil {
		p.memory.copiesFailingSince = time.Time{}
		return nil
	}
	p.memory.copiesFailingSince = cmp.Or(p.memory.copiesFailingSince, p.now)
	if p.now.Sub(p.memory.copiesFailingSince) < waitForCopiesFor {
		return err
	}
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

// removeSecretCopies gives up the job's part in all copies, and then its finalizer.
func (p *pass) removeSecretCopies(ctx context.Context) error {
	if !slices.Contains(p.job.Finalizers, v1alpha1.SecretCopiesFinalizer) {
		return nil
	}
	if mayHaveCopies(p.job) {
		usedByOtherJob := func(job, source cache.ObjectName) bool { return job != p.key && p.usesSecret(job, source) }
		if err := p.copies.Prune(ctx, usedByOtherJob); err != nil {
			return fmt.Errorf("releasing pull secrets: %w", err)
		}
	}
	isOurs := func(finalizer string) bool { return finalizer == v1alpha1.SecretCopiesFinalizer }
	return p.writeFinalizers(ctx, slices.DeleteFunc(slices.Clone(p.job.Finalizers), isOurs))
}

func (p *pass) addFinalizer(ctx context.Context) error {
	if slices.Contains(p.job.Finalizers, v1alpha1.SecretCopiesFinalizer) {
		return nil
	}
	return p.writeFinalizers(ctx, append(slices.Clone(p.job.Finalizers), v1alpha1.SecretCopiesFinalizer))
}

func (p *pass) writeFinalizers(ctx context.Context, finalizers []string) error {
	return p.memory.job.Set(ctx, p.jobClient, &p.job, "/metadata/finalizers", finalizers)
}

// usesSecret reports whether the job of this name is unfinished and names the Secret.
func (c *Controller) usesSecret(key, source cache.ObjectName) bool {
	job, _ := c.jobs.ImagePullJobs(key.Namespace).Get(key.Name)
	return unfinished(job) && job.Namespace == source.Namespace && slices.Contains(job.Spec.PullSecrets, source.Name)
}

// mayHaveCopies also holds for a spec that cannot be decoded, since its pull secrets are unknown.
func mayHaveCopies(job *v1alpha1.ImagePullJob) bool {
	return len(job.Spec.PullSecrets) > 0 || job.Spec.DecodeError != ""
}
