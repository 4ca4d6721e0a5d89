package imagepulljob

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/pullsecrets"
	"github.com/berth-project/berth/pkg/controller/internal/narrowwatch"
)

// secretSources is what the watches show of the Secrets that a job names.
type secretSources struct {
	// versions identifies what was seen: each Secret's version, or what was wrong with it.
	versions []string
	usable   []*corev1.Secret
	unusable []unusableSecret
}

// unusableSecret is a pull secret that cannot be copied.
type unusableSecret struct {
	name    string
	problem string
	// withdrawn says that the Secret is deleted or no longer a Docker config, so that its copy must go.
	withdrawn bool
}

// readSecrets watches the job's pull secrets, and no others on its behalf.
func (p *pass) readSecrets() (secretSources, error) {
	names := secretNames(p.job)
	scopes := make([]narrowwatch.Scope, len(names))
	for i, name := range names {
		scopes[i] = narrowwatch.Named(p.job.Namespace, name)
	}

	var sources secretSources
	for i, watch := range p.secrets.Hold(p.key, scopes...) {
		found, err := watch.List()
		if errors.Is(err, ownwrites.ErrCacheBehind) {
			return secretSources{}, err
		}
		if unusable := checkSecret(names[i], found, err); unusable != nil {
			sources.unusable = append(sources.unusable, *unusable)
			sources.versions = append(sources.versions, unusable.problem)
			continue
		}
		sources.usable = append(sources.usable, found[0])
		sources.versions = append(sources.versions, found[0].ResourceVersion)
	}
	return sources, nil
}

func secretNames(job *v1alpha1.ImagePullJob) []string {
	isEmpty := func(name string) bool { return name == "" }
	return slices.Compact(slices.DeleteFunc(slices.Clone(job.Spec.PullSecrets), isEmpty))
}

// checkSecret takes what the watch for a name lists. It returns nil if that is one Secret that can be used.
func checkSecret(name string, found []*corev1.Secret, listErr error) *unusableSecret {
	unusable := &unusableSecret{name: name}
	switch {
	case listErr != nil:
		unusable.problem = fmt.Sprintf("pull secret %q cannot be read: %v", name, listErr)
	case len(found) != 1 || found[0].Name != name:
		unusable.problem = fmt.Sprintf("pull secret %q is not found", name)
		unusable.withdrawn = true
	case !pullsecrets.IsDockerConfig(found[0]):
		unusable.problem = fmt.Sprintf("pull secret %q has type %s, not a Docker config", name, found[0].Type)
		unusable.withdrawn = true
	default:
		return nil
	}
	return unusable
}

func (s secretSources) withdrawnNames() []string {
	var names []string
	for _, secret := range s.unusable {
		if secret.withdrawn {
			names = append(names, secret.name)
		}
	}
	return names
}
