package apiobject

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Timestamp rounds down to the second, as the API server does. A status then equals its stored copy.
func Timestamp(t time.Time) metav1.Time {
	return metav1.NewTime(t).Rfc3339Copy()
}
