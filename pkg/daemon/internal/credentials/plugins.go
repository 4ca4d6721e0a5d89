package credentials

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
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
	"sigs.k8s.io/yaml"
)

const (
	pluginTimeout = time.Minute
	longestAnswer = 1 << 20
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

// LoadPlugins reads a kubelet CredentialProviderConfig, whose programs are in dir.
func LoadPlugins(configPath, dir string) ([]*Plugin, error) {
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
		plugin := &Plugin{config: provider, path: filepath.Join(dir, provider.Name), answers: map[string]cachedAnswer{}}
		if err := plugin.validate(); err != nil {
			return nil, fmt.Errorf("%s: providers[%d]: %w", configPath, i, err)
		}
		// The kubelet too skips these when a pull has no service account.
		if token := provider.TokenAttributes; token == nil || token.RequireServiceAccount == nil || !*token.RequireServiceAccount {
			plugins = append(plugins, plugin)
		}
	}
	return plugins, nil
}

func (p *Plugin) validate() (err error) {
	group, version, _ := strings.Cut(p.config.APIVersion, "/")
	switch {
	case p.config.Name != filepath.Base(p.path):
		return fmt.Errorf("name %q must be a plain file name", p.config.Name)
	case len(p.config.MatchImages) == 0:
		return errors.New("matchImages must not be empty")
	case group != credentialprovider.GroupName || !slices.Contains(pluginVersions, version):
		return fmt.Errorf("apiVersion %q is not supported", p.config.APIVersion)
	}
	if p.path, err = filepath.Abs(p.path); err == nil {
		_, err = exec.LookPath(p.path)
	}
	return err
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
	registry, _, _ := strings.Cut(repository, "/")
	for _, key := range []string{repository, registry, ""} {
		if answer, found := p.answers[key]; found {
			return answer.keyring.Lookup(repository), nil
		}
	}

	response, err := p.run(ctx, repository)
	if err != nil {
		return nil, fmt.Errorf("credential provider %s: %w", p.config.Name, err)
	}
	keyring := keyringOf(response)
	key := map[credentialprovider.PluginCacheKeyType]string{
		credentialprovider.ImagePluginCacheKeyType: repository, credentialprovider.RegistryPluginCacheKeyType: registry,
	}[response.CacheKeyType]
	p.answers[key] = cachedAnswer{keyring, now.Add(cmp.Or(response.CacheDuration, p.config.DefaultCacheDuration, &metav1.Duration{}).Duration)}
	return keyring.Lookup(repository), nil
}

func keyringOf(response *credentialprovider.CredentialProviderResponse) Keyring {
	keyring := Keyring{}
	for pattern, auth := range response.Auth {
		keyring.add(pattern, Credential{auth.Username, auth.Password})
	}
	return keyring
}

// run discards the program's standard error, which may hold credentials.
func (p *Plugin) run(ctx context.Context, repository string) (*credentialprovider.CredentialProviderResponse, error) {
	request, err := json.Marshal(credentialprovider.CredentialProviderRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: p.config.APIVersion, Kind: "CredentialProviderRequest"}, Image: repository,
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	var output answer
	cmd := exec.CommandContext(ctx, p.path, p.config.Args...)
	cmd.Stdin, cmd.Stdout, cmd.Env, cmd.WaitDelay = bytes.NewReader(request), &output, os.Environ(), time.Second
	for _, variable := range p.config.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	if err := cmd.Run(); len(output) > longestAnswer {
		return nil, errAnswerTooLong
	} else if err != nil {
		return nil, err
	}
	return parseResponse(output, p.config.APIVersion)
}

var errAnswerTooLong = errors.New("its answer is longer than 1 MiB")

// answer collects a program's output, up to a limit.
type answer []byte

func (a *answer) Write(data []byte) (int, error) {
	if *a = append(*a, data...); len(*a) > longestAnswer {
		return 0, errAnswerTooLong
	}
	return len(data), nil
}

func parseResponse(output []byte, apiVersion string) (*credentialprovider.CredentialProviderResponse, error) {
	var response credentialprovider.CredentialProviderResponse
	if json.Unmarshal(output, &response) != nil || response.Kind != "CredentialProviderResponse" || response.APIVersion != apiVersion {
		return nil, fmt.Errorf("its answer is not a CredentialProviderResponse of %s", apiVersion)
	}
	switch response.CacheKeyType {
	case credentialprovider.ImagePluginCacheKeyType, credentialprovider.RegistryPluginCacheKeyType, credentialprovider.GlobalPluginCacheKeyType:
		return &response, nil
	default:
		return nil, errors.New("its answer has no valid cacheKeyType")
	}
}
