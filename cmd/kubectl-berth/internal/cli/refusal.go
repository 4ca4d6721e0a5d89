package cli

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// longestEchoedValue is the most bytes of a refused value that help to find it.
const longestEchoedValue = 80

// withCauseFirst shortens the API server's refusal of an object to its causes. The server repeats the value before it
// says what is wrong with that, and the value may be the whole object.
func withCauseFirst(err error) error {
	var refusal *apierrors.StatusError
	if !apierrors.IsInvalid(err) || !errors.As(err, &refusal) || refusal.ErrStatus.Details == nil {
		return err
	}
	var causes []string
	for _, cause := range refusal.ErrStatus.Details.Causes {
		message := withoutLongValue(cause.Message)
		// These name no field of the user's.
		if cause.Field != "" && cause.Field != "patch" && cause.Field != "<nil>" {
			message = cause.Field + ": " + message
		}
		causes = append(causes, message)
	}
	if len(causes) == 0 {
		return err
	}
	return errors.New(strings.Join(causes, "; "))
}

// withoutLongValue turns `Invalid value: "{…}": unknown field` into `unknown field`.
func withoutLongValue(message string) string {
	rest, echoes := strings.CutPrefix(message, "Invalid value: ")
	value := leadingValue(rest)
	cause, hasCause := strings.CutPrefix(rest[len(value):], ": ")
	if !echoes || !hasCause || len(value) <= longestEchoedValue {
		return message
	}
	return cause
}

// leadingValue returns the Go string or the JSON that a text begins with, or "".
func leadingValue(text string) string {
	if quoted, err := strconv.QuotedPrefix(text); err == nil {
		return quoted
	}
	var value json.RawMessage
	_ = json.NewDecoder(strings.NewReader(text)).Decode(&value) // or none
	return string(value)
}
