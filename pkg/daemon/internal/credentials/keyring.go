// Package credentials finds the registry credentials for an image, by the kubelet's rules.
// Its errors never quote what they failed to parse.
package credentials

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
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
	matchesGlob := func(glob, part string) bool {
		matched, _ := path.Match(glob, part)
		return matched
	}
	matchesHost := slices.EqualFunc(globs, parts, matchesGlob)
	return matchesHost && patternPort == port && strings.HasPrefix(repositoryPath, patternPath)
}

func split(location string) (hostParts []string, port, rest string) {
	host, rest, _ := strings.Cut(location, "/")
	if name, number, err := net.SplitHostPort(host); err == nil {
		return strings.Split(name, "."), number, rest
	}
	return strings.Split(host, "."), "", rest
}
