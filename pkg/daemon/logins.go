package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/credentials"
)

// credentialsFor returns the logins to try: the task's Secrets, then the node's own, or else
// one empty login. skipped names the sources that could not be read. Secrets are read for
// each attempt, so that a rotated one takes effect at once and none is kept in memory.
func (d *Daemon) credentialsFor(
	ctx context.Context, t *task,
) (logins []credentials.Credential, skipped []string, err error) {
	fromSecrets, skipped, err := d.readSecrets(ctx, t.secrets)
	if err != nil {
		return nil, nil, err
	}
	repository := t.image.Repository()
	logins = fromSecrets.Lookup(repository)

	fromFile, err := d.readDockerConfig()
	if err != nil {
		skipped = append(skipped, fmt.Sprintf("%s: %v", d.config.DockerConfig, err))
	}
	logins = append(logins, fromFile.Lookup(repository)...)
	for _, plugin := range d.plugins {
		found, err := plugin.Lookup(ctx, repository)
		if err != nil {
			skipped = append(skipped, err.Error())
		}
		logins = append(logins, found...)
	}
	if len(logins) == 0 {
		logins = []credentials.Credential{{}}
	}
	return logins, skipped, nil
}

// readSecrets skips a Secret that it cannot read, and fails on one that is malformed.
func (d *Daemon) readSecrets(
	ctx context.Context, refs []v1alpha1.ReferenceObject,
) (keyring credentials.Keyring, skipped []string, err error) {
	keyring = credentials.Keyring{}
	for _, ref := range refs {
		name := ref.Namespace + "/" + ref.Name
		if ref.Namespace != d.config.Namespace {
			cause := fmt.Sprintf("secret %s is outside the daemon's namespace %s", name, d.config.Namespace)
			skipped = append(skipped, cause)
			continue
		}
		secret, err := d.config.KubeClient.Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			skipped = append(skipped, fmt.Sprintf("secret %s cannot be read: %v", name, err))
			continue
		}
		if err := keyring.AddSecret(secret); err != nil {
			return nil, nil, fmt.Errorf("secret %s: %w", name, err)
		}
	}
	return keyring, skipped, nil
}

func (d *Daemon) readDockerConfig() (credentials.Keyring, error) {
	keyring := credentials.Keyring{}
	data, err := os.ReadFile(d.config.DockerConfig)
	if errors.Is(err, fs.ErrNotExist) {
		return keyring, nil
	}
	if err != nil {
		return keyring, err
	}
	return keyring, keyring.AddConfig(data)
}
