package cri

import (
	"errors"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestExplainTellsDeniedFromNotFound(t *testing.T) {
	const (
		denied   = v1alpha1.PullDenied
		notFound = v1alpha1.PullNotFound
		other    = v1alpha1.PullError
	)
	for name, c := range map[string]struct {
		code codes.Code
		text string
		want v1alpha1.PullFailureReason
	}{
		"the code PermissionDenied":    {codes.PermissionDenied, "no", denied},
		"the code Unauthenticated":     {codes.Unauthenticated, "no", denied},
		"the code NotFound":            {codes.NotFound, "no", notFound},
		"HTTP 401":                     {codes.Unknown, "unexpected status: 401 Unauthorized", denied},
		"HTTP 429":                     {codes.Unknown, "status: 429 Too Many Requests", v1alpha1.PullThrottled},
		"Docker Hub's limit":           {codes.Unknown, "toomanyrequests: pull rate limit", v1alpha1.PullThrottled},
		"HTTP 403":                     {codes.Unknown, "unexpected status: 403 Forbidden", denied},
		"access denied":                {codes.Unknown, "pull access denied for app", denied},
		"a refused token":              {codes.Unknown, "authorization failed", denied},
		"a login is required":          {codes.Unknown, "authentication required", denied},
		"no login was sent":            {codes.Unknown, "no basic auth credentials", denied},
		"the registry's UNAUTHORIZED":  {codes.Unknown, "unauthorized: bad password", denied},
		"the registry's DENIED":        {codes.Unknown, "denied: no access", denied},
		"an unknown tag":               {codes.Unknown, "reading v9: manifest unknown", notFound},
		"an unknown repository":        {codes.Unknown, "name unknown: no such repository", notFound},
		"a missing manifest":           {codes.Unknown, "manifest for app:v9 not found", notFound},
		"a denial under NotFound":      {codes.NotFound, "pull access denied", denied},
		"a broken connection":          {codes.Unknown, "connection reset by peer", other},
		"a missing helper program":     {codes.Unknown, "executable file not found", other},
		"an image named like a denial": {codes.Unknown, "pulling unauthorized:v1 and denied:v1: EOF", other},
	} {
		t.Run(name, func(t *testing.T) {
			reason, text := Explain(status.Error(c.code, c.text))
			if reason != c.want || text != c.text {
				t.Errorf("got %s: %q, want %s: %q", reason, text, c.want, c.text)
			}
		})
	}
}

func TestExplainTakesAnErrorThatIsNotTheRuntimes(t *testing.T) {
	if reason, text := Explain(errors.New("EOF")); reason != v1alpha1.PullError || text != "EOF" {
		t.Errorf("got %s: %q", reason, text)
	}
}
