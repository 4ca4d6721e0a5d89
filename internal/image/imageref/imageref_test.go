package imageref

import (
	"strconv"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	cases := map[string]struct {
		image          string
		wantShort      string
		wantRepository string
	}{
		"no tag means latest": {
			image:          "nginx",
			wantShort:      "nginx:latest",
			wantRepository: "docker.io/library/nginx",
		},
		"an official image loses its registry and library": {
			image:          "docker.io/library/nginx:1.25",
			wantShort:      "nginx:1.25",
			wantRepository: "docker.io/library/nginx",
		},
		"a user's image loses only the default registry": {
			image:          "docker.io/acme/app:v1",
			wantShort:      "acme/app:v1",
			wantRepository: "docker.io/acme/app",
		},
		"another registry stays, with its port": {
			image:          "reg.example:5000/a/b:v1",
			wantShort:      "reg.example:5000/a/b:v1",
			wantRepository: "reg.example:5000/a/b",
		},
		"a digest takes the place of the tag": {
			image:          "nginx@" + digest,
			wantShort:      "nginx@" + digest,
			wantRepository: "docker.io/library/nginx",
		},
		"a digest wins over a tag": {
			image:          "nginx:1.25@" + digest,
			wantShort:      "nginx@" + digest,
			wantRepository: "docker.io/library/nginx",
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			key, err := Parse(c.image)
			if err != nil {
				t.Fatal(err)
			}
			if key.String() != c.wantShort || key.Repository() != c.wantRepository {
				t.Errorf("got %s in %s, want %s in %s", key, key.Repository(), c.wantShort, c.wantRepository)
			}
		})
	}
}

func TestParseQuotesTheReferenceThatItRefuses(t *testing.T) {
	for _, image := range []string{"", "Nginx", "a:b:c", "a@sha256:short", " a"} {
		if _, err := Parse(image); err == nil || !strings.Contains(err.Error(), strconv.Quote(image)) {
			t.Errorf("%q gives %v", image, err)
		}
	}
}
