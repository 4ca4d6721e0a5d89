package main

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
)

var krewTemplate = template.Must(template.New("krew").Parse(`apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: berth
spec:
  version: {{ printf "%q" .Version }}
  homepage: {{ printf "%q" .Homepage }}
  shortDescription: Drive and watch in-place rollouts and image pulls
  description: The plugin of Berth, a controller that updates pods in place and pulls images ahead of need.
  platforms:
  {{- range .Platforms }}
  - selector:
      matchLabels: {os: {{ .OS }}, arch: {{ .Arch }}}
    uri: {{ printf "%q" .URI }}
    sha256: "{{ .SHA256 }}"
    bin: kubectl-berth
    files:
    - {from: kubectl-berth, to: .}
    - {from: LICENSE, to: .}
  {{- end }}
`))

type krewPlatform struct{ OS, Arch, URI, SHA256 string }

// krewManifest describes the archives, which are given by OS-ARCH, as files of a release of that repository.
func krewManifest(version, repositoryURL string, archives map[string][]byte) ([]byte, error) {
	plugin := struct {
		Version, Homepage string
		Platforms         []krewPlatform
	}{Version: version, Homepage: repositoryURL}
	for _, platform := range slices.Sorted(maps.Keys(archives)) {
		system, arch, _ := strings.Cut(platform, "-")
		plugin.Platforms = append(plugin.Platforms, krewPlatform{
			OS:     system,
			Arch:   arch,
			URI:    repositoryURL + "/releases/download/" + version + "/" + archiveName(platform),
			SHA256: fmt.Sprintf("%x", sha256.Sum256(archives[platform])),
		})
	}
	var manifest strings.Builder
	err := krewTemplate.Execute(&manifest, plugin)
	return []byte(manifest.String()), err
}

func archiveName(platform string) string { return "berth-" + platform + ".tar.gz" }
