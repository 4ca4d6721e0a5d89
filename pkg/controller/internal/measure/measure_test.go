package measure

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/api"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

// echo answers each query with itself, as the data of a success, unless the query names a fault.
type echo struct{}

func (echo) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	switch query := request.FormValue("query"); query {
	case "hang":
		<-request.Context().Done()
		return nil, request.Context().Err()
	case "flood":
		_, _ = response.WriteString(strings.Repeat(" ", largestAnswer+1))
	case "redirect":
		http.Redirect(response, request, "/elsewhere", http.StatusFound)
	case "refuse":
		response.WriteHeader(http.StatusBadRequest)
		_, _ = response.WriteString(`{"status": "error", "errorType": "bad_data", "error": "parse error"}`)
	default:
		_, _ = fmt.Fprintf(response, `{"status": "success", "data": %s}`, query)
	}
	return response.Result(), nil
}

const one = `{"resultType": "scalar", "result": [0, "1"]}`

// start must be called in a bubble.
func start(t *testing.T) *Queries {
	q, err := New("test", api.Config{Address: "http://test", RoundTripper: echo{}}, clock.RealClock{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	q.Connect(func(cache.ObjectName) {})
	go func() {
		_ = q.Alongside(t.Context(), func(context.Context) error { return nil })
	}()
	return q
}

func ask(q *Queries, namespace, name, promQL string) cache.ObjectName {
	asker := cache.NewObjectName(namespace, name)
	q.Ask(asker, []steps.Query{{Check: "c", ID: "1", PromQL: promQL}})
	return asker
}

func TestAnswers(t *testing.T) {
	const vector = `{"resultType": "vector", "result": [{"value": [0, "1"]}, {"value": [0, "2"]}]}`
	cases := map[string]struct {
		query, problem string
		values         []float64
	}{
		"a scalar":           {query: one, values: []float64{1}},
		"a vector":           {query: vector, values: []float64{1, 2}},
		"no data":            {query: `{"resultType": "vector", "result": []}`},
		"a hint":             {query: one + `, "warnings": ["PromQL info: a hint"]`, values: []float64{1}},
		"a partial response": {query: one + `, "warnings": ["a store is down"]`, problem: "a store is down"},
		"a range":            {query: `{"resultType": "matrix", "result": []}`, problem: "neither an instant vector"},
		"a bad query":        {query: "refuse", problem: "parse error"},
		"no answer":          {query: "hang", problem: "has not answered in 10s"},
		"an endless answer":  {query: "flood", problem: "the answer is over 1024 KiB"},
		"an endless query":   {query: strings.Repeat("a", largestQuery+1), problem: "over 256 KiB"},
		"a redirect":         {query: "redirect", problem: "302"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := start(t)
				asker := ask(q, "shop", "web", c.query)
				time.Sleep(time.Minute)
				got := q.Answers(asker)["c"]
				explains := strings.Contains(got.Problem, c.problem) && (got.Problem == "") == (c.problem == "")
				if got.ID != "1" || !explains || !slices.Equal(got.Values, c.values) {
					t.Errorf("got %+v", got)
				}
			})
		})
	}
}

func TestSlowQueriesHoldUpOnlyTheirNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := start(t)
		for i := range 50 {
			ask(q, "slow", fmt.Sprint(i), "hang")
		}
		other := ask(q, "shop", "web", one)
		synctest.Wait()
		if len(q.Answers(other)) == 0 {
			t.Error("the other namespace waits")
		}
	})
}

func TestTheRateIsCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := start(t)
		var askers []cache.ObjectName
		for i := range 100 {
			askers = append(askers, ask(q, fmt.Sprint(i%20), fmt.Sprint(i), one))
		}
		unanswered := func() int {
			isAnswered := func(asker cache.ObjectName) bool { return len(q.Answers(asker)) > 0 }
			return len(slices.DeleteFunc(slices.Clone(askers), isAnswered))
		}
		time.Sleep(2050 * time.Millisecond)
		if got := unanswered(); got != 70 {
			t.Errorf("after a burst of 10 and two seconds, %d of 100 are left", got)
		}
		time.Sleep(8 * time.Second)
		if got := unanswered(); got != 0 {
			t.Errorf("%d are never answered", got)
		}
	})
}
