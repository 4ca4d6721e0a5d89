package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeletconfig "k8s.io/kubelet/config/v1"
	credentialprovider "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

// The three versions of the protocol have the same fields.
var pluginVersions = []string{"v1", "v1beta1", "v1alpha1"}

// Plugin is a kubelet credential provider.
type Plugin struct {
	config kubeletconfig.CredentialProvider
	path   string

	// mu also keeps concurrent pulls from each running the program.
	mu      sync.Mutex
	answers map[string]cachedAnswer
}

type cachedAnswer struct {
	keyring Keyring
	expires time.Time
}

// LoadPlugins reads a kubelet CredentialProviderConfig, or a folder of them, whose programs are in dir.
func LoadPlugins(configPath, dir string) (plugins []*Plugin, err error) {
	files, err := configFiles(configPath)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		more, err := loadFile(file, dir)
		if err != nil {
			return nil, err
		}
		plugins = append(plugins, more...)
	}
	return plugins, nil
}

// configFiles returns the files that the kubelet would read, in its order.
func configFiles(path string) (files []string, err error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(entry.Name())) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no .json, .yaml or .yml file", path)
	}
	return files, nil
}

func loadFile(configPath, dir string) ([]*Plugin, error) {
	data, err := os.ReadFile(configPath)
	if err != nil {
		return nil, err
	}
	var config kubeletconfig.CredentialProviderConfig
	if err := yaml.UnmarshalStrict(data, &config); err != nil {
		return nil, fmt.Errorf("%s: %w", configPath, err)
	}
	if config.Kind != "CredentialProviderConfig" || len(config.Providers) == 0 {
		return nil, fmt.Errorf("%s: want a CredentialProviderConfig with at least one provider", configPath)
	}
	var plugins []*Plugin
	for i, provider := range config.Providers {
		plugin, err := newPlugin(provider, dir)
		if err != nil {
			return nil, fmt.Errorf("%s: providers[%d]: %w", configPath, i, err)
		}
		// The kubelet too skips these when a pull has no service account.
		if !requiresServiceAccount(provider) {
			plugins = append(plugins, plugin)
		}
	}
	return plugins, nil
}

func requiresServiceAccount(provider kubeletconfig.CredentialProvider) bool {
	return provider.TokenAttributes != nil && ptr.Deref(provider.TokenAttributes.RequireServiceAccount, false)
}

// newPlugin checks a provider's configuration, and that its program is in dir.
func newPlugin(config kubeletconfig.CredentialProvider, dir string) (*Plugin, error) {
	path := filepath.Join(dir, config.Name)
	group, version, _ := strings.Cut(config.APIVersion, "/")
	switch {
	case config.Name != filepath.Base(path):
		return nil, fmt.Errorf("name %q must be a plain file name", config.Name)
	case len(config.MatchImages) == 0:
		return nil, errors.New("matchImages must not be empty")
	case group != credentialprovider.GroupName || !slices.Contains(pluginVersions, version):
		return nil, fmt.Errorf("apiVersion %q is not supported", config.APIVersion)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(path); err != nil {
		return nil, err
	}
	return &Plugin{config: config, path: path, answers: map[string]cachedAnswer{}}, nil
}

// Lookup returns the plugin's logins for a repository; none if it is not configured for it.
func (p *Plugin) Lookup(ctx context.Context, repository string) ([]Credential, error) {
	if !slices.ContainsFunc(p.config.MatchImages, func(pattern string) bool { return Matches(pattern, repository) }) {
		return nil, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(p.answers, func(_ string, answer cachedAnswer) bool { return !now.Before(answer.expires) })
	for _, keyType := range cacheKeyTypes {
		if answer, found := p.answers[cacheKey(keyType, repository)]; found {
			return answer.keyring.Lookup(repository), nil
		}
	}

	response, err := p.run(ctx, repository)
	if err != nil {
		return nil, fmt.Errorf("credential provider %s: %w", p.config.Name, err)
	}
	keyring := keyringOf(response)
	keepFor := cmp.Or(response.CacheDuration, p.config.DefaultCacheDuration, &metav1.Duration{}).Duration
	p.answers[cacheKey(response.CacheKeyType, repository)] = cachedAnswer{keyring: keyring, expires: now.Add(keepFor)}
	return keyring.Lookup(repository), nil
}

// cacheKeyTypes say what an answer holds for, from the narrowest to the widest.
var cacheKeyTypes = []credentialprovider.PluginCacheKeyType{
	credentialprovider.ImagePluginCacheKeyType,
	credentialprovider.RegistryPluginCacheKeyType,
	credentialprovider.GlobalPluginCacheKeyType,
}

func cacheKey(keyType credentialprovider.PluginCacheKeyType, repository string) string {
	switch keyType {
	case credentialprovider.ImagePluginCacheKeyType:
		return repository
	case credentialprovider.RegistryPluginCacheKeyType:
		registry, _, _ := strings.Cut(repository, "/")
		return registry
	default:
		return ""
	}
}

func keyringOf(response *credentialprovider.CredentialProviderResponse) Keyring {
	keyring := Keyring{}
	for pattern, auth := range response.Auth {
		keyring.add(pattern, Credential{Username: auth.Username, Password: auth.Password})
	}
	return keyring
}
