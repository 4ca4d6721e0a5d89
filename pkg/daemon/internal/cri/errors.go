package cri

import (
	"regexp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

var errNotConnected = status.Error(codes.Unavailable, "the container runtime is not connected")

// Unavailable reports whether err may mean that the runtime itself has gone.
func Unavailable(err error) bool { return status.Code(err) == codes.Unavailable }

// Only containerd gives a registry's answer a gRPC code. The phrases have spaces, which no image name has.
var (
	denied = regexp.MustCompile(`(?i)40[13] (unauthorized|forbidden)|access denied|authorization failed|` +
		`authentication required|no basic auth|unauthorized: |denied: `)
	throttled = regexp.MustCompile(`(?i)too many requests|toomanyrequests: `)
	notFound  = regexp.MustCompile(`(?i)manifest unknown|name unknown|manifest for \S+ not found`)
)

// Explain says what kind of failure a pull's error is, and gives its text.
func Explain(err error) (v1alpha1.PullFailureReason, string) {
	s := status.Convert(err)
	switch text := s.Message(); {
	case throttled.MatchString(text):
		return v1alpha1.PullThrottled, text
	case s.Code() == codes.PermissionDenied, s.Code() == codes.Unauthenticated, denied.MatchString(text):
		return v1alpha1.PullDenied, text
	case s.Code() == codes.NotFound, notFound.MatchString(text):
		return v1alpha1.PullNotFound, text
	default:
		return v1alpha1.PullError, text
	}
}
