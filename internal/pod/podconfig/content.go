package podconfig

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Content is what is kept of a ConfigMap or Secret: enough to tell its values from others, but not the values.
// The zero value is that of an object which does not exist.
type Content struct {
	Exists    bool
	Immutable bool
	// editedAt is the last write since its creation that its managedFields know of, whatever that changed; or zero.
	editedAt time.Time
	values   map[string][sha256.Size]byte
	// secretKey keys the digests, if set.
	secretKey []byte
}

// OfConfigMap returns a ConfigMap's content.
func OfConfigMap(object *corev1.ConfigMap) Content {
	content := contentOf(&object.ObjectMeta, object.Immutable, object.BinaryData)
	for key, value := range object.Data {
		content.values[key] = sha256.Sum256([]byte(value))
	}
	return content
}

// OfSecret returns a Secret's content, also as a manifest gives it. Store no digest of it without KeyedWith.
func OfSecret(object *corev1.Secret) Content {
	content := contentOf(&object.ObjectMeta, object.Immutable, object.Data)
	for key, value := range object.StringData {
		content.values[key] = sha256.Sum256([]byte(value))
	}
	return content
}

func contentOf(meta *metav1.ObjectMeta, immutable *bool, data map[string][]byte) Content {
	content := Content{
		Exists:    true,
		Immutable: ptr.Deref(immutable, false),
		values:    map[string][sha256.Size]byte{},
	}
	for _, entry := range meta.ManagedFields {
		if entry.Time != nil && entry.Time.After(meta.CreationTimestamp.Time) && entry.Time.After(content.editedAt) {
			content.editedAt = entry.Time.Time
		}
	}
	for key, value := range data {
		content.values[key] = sha256.Sum256(value)
	}
	return content
}

// KeyedWith returns the content with digests that only a holder of the key can make, and so test a guess against.
func (c Content) KeyedWith(key []byte) Content {
	c.secretKey = key
	return c
}

// Has reports whether the object exists and has the key. Any object has the empty key.
func (c Content) Has(key string) bool {
	_, found := c.values[key]
	return c.Exists && (found || key == "")
}

// Digest tells this content of a source from others. A missing object gives what an empty one does, as it does to a
// container. It covers the source's place, so that nobody learns a value by putting a guess in an object of their own.
func (c Content) Digest(namespace string, source Source) string {
	keys := []string{source.Key}
	if source.Key == "" {
		keys = slices.Sorted(maps.Keys(c.values))
	}
	text := fmt.Appendf(nil, "%s/%s\n", namespace, source.Name)
	for _, key := range keys {
		if value, found := c.values[key]; found {
			text = fmt.Appendf(text, "%s=%x\n", key, value)
		}
	}
	digest := c.sign(text)[:16]
	if c.secretKey == nil {
		return digest
	}
	return c.sign([]byte("key"))[:4] + keySeparator + digest
}

func (c Content) sign(text []byte) string {
	mac := hmac.New(sha256.New, c.secretKey)
	mac.Write(text)
	return hex.EncodeToString(mac.Sum(nil))
}

// keySeparator ends the part of a digest that identifies its key.
const keySeparator = "-"

// haveSameKey is false for two digests that cannot be compared.
func haveSameKey(a, b string) bool {
	keyOfA, _, keyed := strings.Cut(a, keySeparator)
	return !keyed || strings.HasPrefix(b, keyOfA+keySeparator)
}

// Reading is what is known of one object at the moment. The zero value knows nothing yet.
type Reading struct {
	Known   bool
	Content Content
	// Refusal says why the object cannot be read, and will not be known.
	Refusal string
}

// Reader gives the readings of one namespace.
type Reader func(Object) Reading
