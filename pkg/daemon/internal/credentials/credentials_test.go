package credentials

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func users(logins []Credential) string {
	var names []string
	for _, login := range logins {
		names = append(names, login.Username)
	}
	return strings.Join(names, " ")
}

func TestLookupFollowsTheKubeletsRules(t *testing.T) {
	keyring := Keyring{}
	for user, pattern := range map[string]string{
		"host": "https://reg.example/v2/",
		"path": "reg.example/team",
		"glob": "*.example",
		"port": "reg.example:5000",
		"hub":  "https://index.docker.io/v1/",
	} {
		keyring.add(pattern, Credential{Username: user})
	}
	for repository, want := range map[string]string{
		"reg.example/team/app":    "path host glob",
		"reg.example/other":       "host glob",
		"reg.example:5000/app":    "port",
		"other.example/app":       "glob",
		"deep.reg.example/app":    "",
		"reg.example.evil/app":    "",
		"docker.io/library/nginx": "hub",
	} {
		if got := users(keyring.Lookup(repository)); got != want {
			t.Errorf("%s gets %q, want %q", repository, got, want)
		}
	}
}

func secret(secretType corev1.SecretType, text string) *corev1.Secret {
	data := map[string][]byte{corev1.DockerConfigJsonKey: []byte(text), corev1.DockerConfigKey: []byte(text)}
	return &corev1.Secret{Type: secretType, Data: data}
}

func TestSecretFormats(t *testing.T) {
	keyring := Keyring{}
	const withByteOrderMark = "\ufeff" + `{"auths":{"r.example":{"auth":"YTpiOmM="}}}` // a:b:c
	err := errors.Join(
		keyring.AddSecret(secret(corev1.SecretTypeDockerConfigJson, withByteOrderMark)),
		keyring.AddSecret(secret(corev1.SecretTypeDockercfg, `{"r.example":{"username":"old","password":"p"}}`)),
		keyring.AddSecret(secret(corev1.SecretTypeOpaque, `{"auths":{"r.example":{"username":"ignored"}}}`)))
	if got := keyring.Lookup("r.example/a"); err != nil || users(got) != "a old" || got[0].Password != "b:c" {
		t.Errorf("got %s, %v", users(got), err)
	}
}

func TestNothingQuotesACredential(t *testing.T) {
	login := Credential{"user", "hunter2"}
	texts := []string{
		fmt.Sprintf("%v %+v", login, []Credential{login}),
		login.Redact("hunter2 was sent as dXNlcjpodW50ZXIy"),
	}
	malformed := []string{`{"auths":hunter2}`, `{"auths":{"a":{"auth":"hunter2"}}}`, `{"auths":{"a":"hunter2"}}`}
	for _, config := range malformed {
		err := Keyring{}.AddConfig([]byte(config))
		if err == nil {
			t.Fatalf("%s is accepted", config)
		}
		texts = append(texts, err.Error())
	}
	if all := strings.Join(texts, "\n"); strings.Contains(all, "hunter2") || strings.Contains(all, "dXNlcjpodW50ZXIy") {
		t.Error(all)
	}
}

// loadPlugin has a script that notes each request in the file "calls".
func loadPlugin(t *testing.T, provider, script string) (plugins []*Plugin, calls func() string, err error) {
	dir := t.TempDir()
	program := "#!/bin/sh\ncat >> \"$(dirname \"$0\")/calls\"\n" + script
	config := "kind: CredentialProviderConfig\nproviders:\n- {" + provider + "}"
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "p"), []byte(program), 0o700),
		os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	plugins, err = LoadPlugins(filepath.Join(dir, "config"), dir)
	return plugins, func() string {
		text, _ := os.ReadFile(filepath.Join(dir, "calls"))
		return string(text)
	}, err
}

const provider = `name: p, apiVersion: credentialprovider.kubelet.k8s.io/v1, ` +
	`matchImages: ["*.example"], defaultCacheDuration: 1h`

// answering is a script that gives the user name "$1-$V" for all of *.example.
func answering(caching string) string {
	return `echo '{"apiVersion":"credentialprovider.kubelet.k8s.io/v1","kind":"CredentialProviderResponse",` +
		caching + `,"auth":{"*.example":{"username":"'$1-$V'"}}}'`
}

func checkLookup(t *testing.T, plugin *Plugin, repository, wantUsers string) {
	t.Helper()
	if got, err := plugin.Lookup(t.Context(), repository); err != nil || users(got) != wantUsers {
		t.Errorf("%s gets %q and %v, want %q", repository, users(got), err, wantUsers)
	}
}

func TestPluginAnswersAreCachedByTheirKeyType(t *testing.T) {
	for name, c := range map[string]struct {
		caching  string
		wantRuns int
	}{
		"for the image":    {caching: `"cacheKeyType":"Image"`, wantRuns: 3},
		"for the registry": {caching: `"cacheKeyType":"Registry"`, wantRuns: 2},
		"for everything":   {caching: `"cacheKeyType":"Global"`, wantRuns: 1},
		"for no time":      {caching: `"cacheKeyType":"Global","cacheDuration":"0s"`, wantRuns: 4},
	} {
		t.Run(name, func(t *testing.T) {
			const arguments = `, args: [arg], env: [{name: V, value: env}]`
			plugins, calls, err := loadPlugin(t, provider+arguments, answering(c.caching))
			if err != nil {
				t.Fatal(err)
			}
			for _, repository := range []string{"a.example/x", "a.example/x", "a.example/y", "b.example/x"} {
				checkLookup(t, plugins[0], repository, "arg-env")
			}
			checkLookup(t, plugins[0], "other.test/x", "")
			if runs := strings.Count(calls(), `"CredentialProviderRequest"`); runs != c.wantRuns {
				t.Errorf("the plugin ran %d times, want %d", runs, c.wantRuns)
			}
			if !strings.Contains(calls(), `"image":"a.example/x"`) {
				t.Errorf("no request names the image: %s", calls())
			}
		})
	}
}

func TestBadPlugins(t *testing.T) {
	for _, script := range []string{"echo hunter2", "echo hunter2 >&2; exit 1"} {
		plugins, _, _ := loadPlugin(t, provider, script)
		_, err := plugins[0].Lookup(t.Context(), "a.example/x")
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", script, err)
		}
	}
	for cause, config := range map[string]string{
		"matchImage":   strings.Replace(provider, "matchImages", "matchImage", 1),
		"v9":           strings.Replace(provider, "/v1", "/v9", 1),
		"no such file": strings.Replace(provider, "name: p", "name: q", 1),
		"../p":         strings.Replace(provider, "name: p", "name: ../p", 1),
	} {
		if _, _, err := loadPlugin(t, config, ""); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v", config, err)
		}
	}
}

func TestAFolderOfConfigsIsReadInOrder(t *testing.T) {
	dir := t.TempDir()
	if _, err := LoadPlugins(dir, dir); err == nil || !strings.Contains(err.Error(), "has no .json") {
		t.Errorf("an empty folder gives %v", err)
	}
	for file, name := range map[string]string{"20.json": "second", "10.yml": "first", "30.txt": "ignored"} {
		config := "kind: CredentialProviderConfig\nproviders:\n- {" + strings.Replace(provider, "p,", name+",", 1) + "}"
		if err := errors.Join(
			os.WriteFile(filepath.Join(dir, file), []byte(config), 0o600),
			os.WriteFile(filepath.Join(dir, name), nil, 0o700),
		); err != nil {
			t.Fatal(err)
		}
	}
	plugins, err := LoadPlugins(dir, dir)
	if err != nil || len(plugins) != 2 || plugins[0].config.Name != "first" {
		t.Errorf("got %+v, %v", plugins, err)
	}
}
