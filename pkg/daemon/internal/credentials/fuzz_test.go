package credentials

import (
	"errors"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// canary stands for a password, which no error may quote.
const canary = "hunter2"

func checkKeyring(t *testing.T, keyring Keyring, err error) {
	t.Helper()
	if err != nil && strings.Contains(err.Error(), canary) {
		t.Fatalf("the error quotes its input: %v", err)
	}
	repositories := []string{"docker.io/library/nginx", "registry.example:5000/team/app", "[::1]:5000/app"}
	for _, repository := range repositories {
		for _, credential := range keyring.Lookup(repository) {
			if credential.Password == canary && strings.Contains(credential.Redact("denied: "+canary), canary) {
				t.Fatal("the password is not redacted")
			}
		}
	}
}

func FuzzDockerConfig(f *testing.F) {
	for _, seed := range []string{
		`{"auths":{"https://index.docker.io/v1/":{"auth":"dXNlcjpodW50ZXIy"}}}`,
		`{"auths":{"*.example:5000/team":{"username":"u","password":"hunter2"}}}`,
		`{"[::1]:5000":{"auth":"hunter2"}}`,
		"\ufeff" + `{"auths":{"[":null}}`,
		`{"auths":"hunter2"}`,
		`hunter2`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		secretTypes := []corev1.SecretType{corev1.SecretTypeDockerConfigJson, corev1.SecretTypeDockercfg}
		for _, secretType := range secretTypes {
			keyring := Keyring{}
			checkKeyring(t, keyring, keyring.AddSecret(secret(secretType, string(data))))
		}
	})
}

func FuzzPluginAnswer(f *testing.F) {
	const head = `{"kind":"CredentialProviderResponse","apiVersion":"v1",`
	for _, seed := range []string{
		head + `"cacheKeyType":"Image","cacheDuration":"5m",` +
			`"auth":{"docker.io":{"username":"u","password":"hunter2"}}}`,
		head + `"cacheKeyType":"hunter2"}`,
		head + `"cacheKeyType":"Global","cacheDuration":"hunter2"}`,
		head + `"cacheKeyType":"Registry","auth":null}`,
		"",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		response, err := parseResponse(data, "v1")
		var keyring Keyring
		if err == nil {
			keyring = keyringOf(response)
		}
		checkKeyring(t, keyring, err)
	})
}

func TestEndlessAnswerIsCutOff(t *testing.T) {
	_, err := io.Copy(&answer{}, strings.NewReader(strings.Repeat("x", longestAnswer+1)))
	if !errors.Is(err, errAnswerTooLong) {
		t.Errorf("got %v", err)
	}
}
