package imageref

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string][2]string{
		"nginx":                        {"nginx:latest", "docker.io/library/nginx"},
		"docker.io/library/nginx:1.25": {"nginx:1.25", "docker.io/library/nginx"},
		"docker.io/acme/app:v1":        {"acme/app:v1", "docker.io/acme/app"},
		"reg.example:5000/a/b:v1":      {"reg.example:5000/a/b:v1", "reg.example:5000/a/b"},
		"nginx@" + digest:              {"nginx@" + digest, "docker.io/library/nginx"},
		"nginx:1.25@" + digest:         {"nginx@" + digest, "docker.io/library/nginx"},
	} {
		if key, err := Parse(image); err != nil || [2]string{key.String(), key.Repository()} != want {
			t.Errorf("%s gives %s in %s, %v", image, key, key.Repository(), err)
		}
	}
	for _, image := range []string{"", "Nginx", "a:b:c", "a@sha256:short", " a"} {
		if _, err := Parse(image); err == nil || !strings.Contains(err.Error(), `"`+image+`"`) {
			t.Errorf("%q gives %v", image, err)
		}
	}
}
