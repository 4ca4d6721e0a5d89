package measure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

const (
	timeout       = 10 * time.Second
	largestQuery  = 256 << 10
	largestAnswer = 1 << 20
)

// server is a Prometheus, or anything with its HTTP API.
type server struct{ api prometheusv1.API }

func newServer(config api.Config) (server, error) {
	client := http.Client{Transport: config.RoundTripper}
	if config.Client != nil {
		client = *config.Client
	}
	if client.Transport == nil {
		client.Transport = api.DefaultRoundTripper
	}
	client.Transport = cappedTransport{client.Transport}
	// The transport would take the login along, wherever the redirect led.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	connection, err := api.NewClient(api.Config{Address: config.Address, Client: &client})
	if err != nil {
		return server{}, fmt.Errorf("the address of Prometheus: %w", err)
	}
	return server{prometheusv1.NewAPI(connection)}, nil
}

type cappedTransport struct{ http.RoundTripper }

func (t cappedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, largestAnswer)
	}
	return response, err
}

// query returns the values of an instant query. Its errors are for a tenant to read.
func (s server) query(ctx context.Context, promQL string) ([]float64, error) {
	if len(promQL) > largestQuery {
		return nil, fmt.Errorf("with its variables the query is over %d KiB; use the label berth.dev/track instead",
			largestQuery>>10)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// With no time given, the server takes its own.
	result, warnings, _, err := s.api.Query(ctx, promQL, time.Time{}, prometheusv1.WithTimeout(timeout))
	if err != nil {
		return nil, explained(err)
	}
	for _, warning := range warnings {
		// Some versions give mere hints as warnings. Any other may say that a part of the data is missing.
		if !strings.HasPrefix(warning, "PromQL info") {
			return nil, errors.New("the server warns: " + warning)
		}
	}
	return valuesOf(result)
}

func explained(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fmt.Errorf("the answer is over %d KiB", largestAnswer>>10)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the server has not answered in %v", timeout)
	}
	// The whole URL is the operator's business.
	if failed, isRequest := errors.AsType[*url.Error](err); isRequest {
		return fmt.Errorf("the server cannot be reached: %w", failed.Err)
	}
	return fmt.Errorf("the query failed: %w", err)
}

func valuesOf(result model.Value) (values []float64, err error) {
	switch result := result.(type) {
	case *model.Scalar:
		return []float64{float64(result.Value)}, nil
	case model.Vector:
		for _, sample := range result {
			if sample.Histogram != nil {
				return nil, errors.New("the query gives a histogram, not a number")
			}
			values = append(values, float64(sample.Value))
		}
		return values, nil
	default:
		return nil, errors.New("the query gives neither an instant vector nor a scalar")
	}
}
