package credentials

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

type dockerEntry struct {
	Username string `json:"username"`
	Password string `json:"password"`
	Auth     string `json:"auth"`
}

var errMalformed = errors.New("it is not a valid Docker config")

// AddSecret adds a Docker config Secret, and ignores a Secret of any other type.
func (k Keyring) AddSecret(secret *corev1.Secret) error {
	switch secret.Type {
	case corev1.SecretTypeDockerConfigJson:
		return k.AddConfig(secret.Data[corev1.DockerConfigJsonKey])
	case corev1.SecretTypeDockercfg:
		var entries map[string]dockerEntry
		if json.Unmarshal(secret.Data[corev1.DockerConfigKey], &entries) != nil {
			return errMalformed
		}
		return k.addEntries(entries)
	default:
		return nil
	}
}

// AddConfig adds the content of a Docker config.json.
func (k Keyring) AddConfig(data []byte) error {
	var config struct {
		Auths map[string]dockerEntry `json:"auths"`
	}
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &config) != nil {
		return errMalformed
	}
	return k.addEntries(config.Auths)
}

func (k Keyring) addEntries(entries map[string]dockerEntry) error {
	for _, pattern := range slices.Sorted(maps.Keys(entries)) {
		credential, err := entries[pattern].credential()
		if err != nil {
			return err
		}
		k.add(pattern, credential)
	}
	return nil
}

// credential prefers "auth" to the separate fields.
func (e dockerEntry) credential() (Credential, error) {
	if e.Auth == "" {
		return Credential{Username: e.Username, Password: e.Password}, nil
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(e.Auth), "="))
	username, password, found := strings.Cut(string(decoded), ":")
	if err != nil || !found {
		return Credential{}, errors.New(`an "auth" value is not the base64 of user:password`)
	}
	return Credential{Username: username, Password: password}, nil
}
