package main

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPrometheusFlagsNameAMistake(t *testing.T) {
	const url = "http://prometheus"
	for want, flags := range map[string]prometheusFlags{
		"must be a URL":      {tokenFile: "token"},
		"must hold no login": {url: "http://user:secret@prometheus"},
		"go together":        {url: url, username: "user"},
		"exclude each other": {url: url, username: "user", passwordFile: "password", tokenFile: "token"},
		"needs an https URL": {url: url, caFile: "ca"},
		"no such file":       {url: url, tokenFile: "missing"},
	} {
		if _, err := flags.config(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", flags, err, want)
		}
	}
}

func TestPrometheusGetsTheLoginOverTheGivenCA(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "berth" || password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	write := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	flags := prometheusFlags{
		url:          server.URL,
		username:     "berth",
		passwordFile: write([]byte("secret\n")),
		caFile:       write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	}
	config, err := flags.config()
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Client{Transport: config.RoundTripper}).Get(config.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Error(response.Status)
	}
}
