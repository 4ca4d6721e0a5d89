package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"time"
)

const (
	auditLog    = "audit.log"
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- level: Metadata
  users: [berth-controller, berth-daemon]
`
)

// Request is one of Berth's requests, as the API server logged it.
type Request struct {
	User User
	Verb string
	// Resource includes the subresource, as in pods/status.
	Resource        string
	Namespace, Name string
	URI             string
	Code            int
	DryRun          bool
	// At is when it arrived, and DoneAt when it was answered.
	At, DoneAt time.Time
}

// Writes reports whether the request tried to change something.
func (r Request) Writes() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// Requests returns Berth's finished requests in a namespace, or in all if it is "".
func (c *Cluster) Requests(namespace string) ([]Request, error) {
	log, err := os.ReadFile(c.path(auditLog))
	if err != nil {
		return nil, err
	}
	var requests []Request
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) || !bytes.Contains(line, []byte(namespace)) {
			continue
		}
		var event struct {
			Verb, RequestURI                         string
			User                                     struct{ Username User }
			ObjectRef                                struct{ Resource, Subresource, Namespace, Name string }
			RequestReceivedTimestamp, StageTimestamp time.Time
			ResponseStatus                           struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		if object := event.ObjectRef; namespace == "" || object.Namespace == namespace {
			requests = append(requests, Request{
				User:      event.User.Username,
				Verb:      event.Verb,
				Resource:  strings.TrimSuffix(object.Resource+"/"+object.Subresource, "/"),
				Namespace: object.Namespace,
				Name:      object.Name,
				URI:       event.RequestURI,
				Code:      event.ResponseStatus.Code,
				DryRun:    strings.Contains(event.RequestURI, "dryRun="),
				At:        event.RequestReceivedTimestamp,
				DoneAt:    event.StageTimestamp,
			})
		}
	}
	return requests, nil
}
