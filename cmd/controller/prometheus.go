package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/prometheus/client_golang/api"
	"github.com/spf13/pflag"
	"k8s.io/client-go/transport"
)

// prometheusFlags say where the checks of RolloutPolicies are sent, and with which login.
type prometheusFlags struct {
	url, tokenFile, username, passwordFile, caFile string
}

func (f *prometheusFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "prometheus-url", "",
		"Prometheus that answers the checks of RolloutPolicies. Whoever may write a policy can query it.")
	flags.StringVar(&f.tokenFile, "prometheus-token-file", "",
		"File with a bearer token for --prometheus-url. It is read again every minute.")
	flags.StringVar(&f.username, "prometheus-username", "", "User for basic authentication at --prometheus-url.")
	flags.StringVar(&f.passwordFile, "prometheus-password-file", "", "File with that user's password.")
	flags.StringVar(&f.caFile, "prometheus-ca-file", "",
		"File with the certificates to trust for --prometheus-url, in place of the system's.")
}

// config returns nil if no server is named.
func (f *prometheusFlags) config() (*api.Config, error) {
	if *f == (prometheusFlags{}) {
		return nil, nil
	}
	if err := f.validate(); err != nil {
		return nil, err
	}
	login := &transport.Config{
		BearerTokenFile: f.tokenFile,
		Username:        f.username,
		TLS:             transport.TLSConfig{CAFile: f.caFile},
	}
	if f.passwordFile != "" {
		password, err := os.ReadFile(f.passwordFile)
		if err != nil {
			return nil, fmt.Errorf("--prometheus-password-file: %w", err)
		}
		login.Password = strings.TrimRight(string(password), "\r\n")
	}
	roundTripper, err := transport.New(login)
	if err != nil {
		return nil, fmt.Errorf("the login for --prometheus-url: %w", err)
	}
	return &api.Config{Address: f.url, RoundTripper: roundTripper}, nil
}

func (f *prometheusFlags) validate() error {
	address, err := url.Parse(f.url)
	switch {
	case err != nil, address.Host == "", address.Scheme != "http" && address.Scheme != "https":
		return errors.New("--prometheus-url must be a URL such as http://prometheus.monitoring:9090")
	case address.User != nil:
		return errors.New("--prometheus-url must hold no login; use --prometheus-username")
	case (f.username == "") != (f.passwordFile == ""):
		return errors.New("--prometheus-username and --prometheus-password-file go together")
	case f.username != "" && f.tokenFile != "":
		return errors.New("--prometheus-username and --prometheus-token-file exclude each other")
	case f.caFile != "" && address.Scheme != "https":
		return errors.New("--prometheus-ca-file needs an https URL")
	default:
		return nil
	}
}
