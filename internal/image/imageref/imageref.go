// Package imageref splits an image reference into the name and tag that key a NodeImage.
package imageref

import (
	_ "crypto/sha256" // digests parse only if their algorithm is linked in
	_ "crypto/sha512"
	"fmt"
	"strings"

	"github.com/distribution/reference"
)

// Key is an image in Docker's short form. Tag may be a digest.
type Key struct {
	Name, Tag string
}

// Parse normalizes a reference. A digest wins over a tag, and no tag means latest.
func Parse(image string) (Key, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return Key{}, fmt.Errorf("invalid image reference %q: %w", image, err)
	}
	return Key{Name: reference.FamiliarName(named), Tag: tagOf(named)}, nil
}

func tagOf(named reference.Named) string {
	if digested, ok := named.(reference.Digested); ok {
		return digested.Digest().String()
	}
	if tagged, ok := named.(reference.Tagged); ok {
		return tagged.Tag()
	}
	return "latest"
}

// Qualified returns the reference to give a runtime. CRI-O would look for a short name in its search registries.
func (k Key) Qualified() string {
	return Key{Name: k.Repository(), Tag: k.Tag}.String()
}

// String returns the reference in its short form.
func (k Key) String() string {
	if strings.Contains(k.Tag, ":") {
		return k.Name + "@" + k.Tag
	}
	return k.Name + ":" + k.Tag
}

// Repository returns the name with its registry, as credentials are matched against it.
func (k Key) Repository() string {
	if named, err := reference.ParseNormalizedNamed(k.Name); err == nil {
		return named.Name()
	}
	return k.Name
}

// Registry returns the host that serves the image, with any port. That of a short name is docker.io.
func (k Key) Registry() string {
	registry, _, _ := strings.Cut(k.Repository(), "/")
	return registry
}
