// Package credentials finds the registry credentials for an image, by the kubelet's rules.
// Its errors never quote what they failed to parse.
package credentials

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Credential is one login.
type Credential struct {
	Username, Password string
}

// String keeps a credential out of any log that it strays into.
func (Credential) String() string { return "(credential)" }

// Redact removes the credential from a text, such as a registry's error that echoes a request.
func (c Credential) Redact(text string) string {
	if c.Password == "" {
		return text
	}
	basic := base64.StdEncoding.EncodeToString([]byte(c.Username + ":" + c.Password))
	return strings.NewReplacer(basic, "***", c.Password, "***", url.QueryEscape(c.Password), "***").Replace(text)
}

// Keyring maps registry patterns to their logins, in the order in which they were added.
type Keyring map[string][]Credential

func (k Keyring) add(pattern string, credential Credential) {
	pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "https://"), "http://")
	host, rest, _ := strings.Cut(pattern, "/")
	// Docker's API version is no part of a repository's path.
	for _, version := range []string{"v1/", "v2/"} {
		if after, found := strings.CutPrefix(rest, version); found {
			rest = after
			break
		}
	}
	if rest != "" {
		host += "/" + rest
	}
	k[host] = append(k[host], credential)
}

// Lookup returns the logins for a repository such as docker.io/library/nginx, most specific first.
func (k Keyring) Lookup(repository string) (found []Credential) {
	// Backward order puts a longer path before its prefix, and a name before a wildcard.
	for _, pattern := range slices.SortedFunc(maps.Keys(k), func(a, b string) int { return cmp.Compare(b, a) }) {
		if Matches(pattern, repository) {
			found = append(found, k[pattern]...)
		}
	}
	if len(found) == 0 && strings.HasPrefix(repository, "docker.io/") {
		return k["index.docker.io"]
	}
	return found
}

// Matches reports whether a pattern covers a repository: the same port, a glob for each
// part of the host name, and a prefix of the path.
func Matches(pattern, repository string) bool {
	globs, patternPort, patternPath := split(pattern)
	parts, port, repositoryPath := split(repository)
	return patternPort == port && strings.HasPrefix(repositoryPath, patternPath) && slices.EqualFunc(globs, parts, func(glob, part string) bool {
		matched, _ := path.Match(glob, part)
		return matched
	})
}

func split(location string) (hostParts []string, port, rest string) {
	host, rest, _ := strings.Cut(location, "/")
	if name, number, err := net.SplitHostPort(host); err == nil {
		host, port = name, number
	}
	return strings.Split(host, "."), port, rest
}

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
		entry := entries[pattern]
		if entry.Auth != "" {
			decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(entry.Auth), "="))
			var found bool
			if entry.Username, entry.Password, found = strings.Cut(string(decoded), ":"); err != nil || !found {
				return errors.New(`an "auth" value is not the base64 of user:password`)
			}
		}
		k.add(pattern, Credential{entry.Username, entry.Password})
	}
	return nil
}
