package metrics

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
)

// InstrumentREST makes clients built from config count and time their requests. It wraps
// the transport because client-go's own hook is global and takes only its first caller.
func InstrumentREST(config *rest.Config, registerer prometheus.Registerer) error {
	r := &Registration{Registerer: registerer}
	requests := r.Counter("rest_client_requests_total", "Requests to the API server.", "method", "code")
	duration := r.Seconds("rest_client_request_duration_seconds",
		"Time until the API server's answer began.", "method")
	if r.Err != nil {
		return r.Err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return measuredTransport{next: next, requests: requests, duration: duration}
	})
	return nil
}

type measuredTransport struct {
	next     http.RoundTripper
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func (t measuredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := t.next.RoundTrip(request)
	code := "error"
	if err == nil {
		code = strconv.Itoa(response.StatusCode)
	}
	t.requests.WithLabelValues(request.Method, code).Inc()
	t.duration.WithLabelValues(request.Method).Observe(time.Since(start).Seconds())
	return response, err
}

// WrappedRoundTripper lets client-go reach the real transport to close its connections.
func (t measuredTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
