package credentials

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	credentialprovider "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
)

const (
	pluginTimeout = time.Minute
	longestAnswer = 1 << 20
)

// run discards the program's standard error, which may hold credentials.
func (p *Plugin) run(ctx context.Context, repository string) (*credentialprovider.CredentialProviderResponse, error) {
	request, err := json.Marshal(credentialprovider.CredentialProviderRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: p.config.APIVersion, Kind: "CredentialProviderRequest"},
		Image:    repository,
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	var output answer
	cmd := exec.CommandContext(ctx, p.path, p.config.Args...)
	cmd.Stdin = bytes.NewReader(request)
	cmd.Stdout = &output
	cmd.WaitDelay = time.Second
	cmd.Env = os.Environ()
	for _, variable := range p.config.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	err = cmd.Run()
	if len(output) > longestAnswer {
		return nil, errAnswerTooLong
	}
	if err != nil {
		return nil, err
	}
	return parseResponse(output, p.config.APIVersion)
}

var errAnswerTooLong = errors.New("its answer is longer than 1 MiB")

// answer collects a program's output, up to a limit.
type answer []byte

func (a *answer) Write(data []byte) (int, error) {
	*a = append(*a, data...)
	if len(*a) > longestAnswer {
		return 0, errAnswerTooLong
	}
	return len(data), nil
}

func parseResponse(output []byte, apiVersion string) (*credentialprovider.CredentialProviderResponse, error) {
	var response credentialprovider.CredentialProviderResponse
	err := json.Unmarshal(output, &response)
	if err != nil || response.Kind != "CredentialProviderResponse" || response.APIVersion != apiVersion {
		return nil, fmt.Errorf("its answer is not a CredentialProviderResponse of %s", apiVersion)
	}
	if !slices.Contains(cacheKeyTypes, response.CacheKeyType) {
		return nil, errors.New("its answer has no valid cacheKeyType")
	}
	return &response, nil
}
