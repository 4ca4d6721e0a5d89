package cli

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

var errNoMoreReads = errors.New("the set cannot be read")

// scriptedClient answers each read and each watch of a set with the next of its script.
type scriptedClient struct {
	// reads are resource versions. When they run out, a read fails with errNoMoreReads.
	reads []string
	// watches stay open after their events, and so do the silent ones that follow them.
	watches [][]watch.Event
	// watchErr, if set, answers every watch.
	watchErr error

	watchRequests int
}

func setAt(version string) *v1alpha1.CloneSet {
	return &v1alpha1.CloneSet{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}
}

func event(eventType watch.EventType, version string) watch.Event {
	return watch.Event{
		Type:   eventType,
		Object: setAt(version),
	}
}

func (c *scriptedClient) Get(context.Context, string, metav1.GetOptions) (*v1alpha1.CloneSet, error) {
	if len(c.reads) == 0 {
		return nil, errNoMoreReads
	}
	set := setAt(c.reads[0])
	c.reads = c.reads[1:]
	return set, nil
}

func (c *scriptedClient) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	c.watchRequests++
	if c.watchErr != nil {
		return nil, c.watchErr
	}
	watcher := watch.NewRaceFreeFake()
	if c.watchRequests <= len(c.watches) {
		for _, event := range c.watches[c.watchRequests-1] {
			watcher.Action(event.Type, event.Object)
		}
	}
	return watcher, nil
}

// followUntil follows the set for up to an hour of fake time, or until it is at the last version.
func followUntil(t *testing.T, client *scriptedClient, last string) (versions []string, err error) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		err = follow(ctx, client, "web", func(set *v1alpha1.CloneSet) (done bool) {
			versions = append(versions, set.ResourceVersion)
			return set.ResourceVersion == last
		})
	})
	return versions, err
}

func TestFollowHandlesEachVersion(t *testing.T) {
	expired := watch.Event{
		Type:   watch.Error,
		Object: &metav1.Status{Code: http.StatusGone},
	}
	tests := map[string]struct {
		client  scriptedClient
		want    []string
		wantErr error
	}{
		"one read is enough while the watch lasts": {
			client: scriptedClient{
				reads:   []string{"1"},
				watches: [][]watch.Event{{event(watch.Modified, "2"), event(watch.Modified, "9")}},
			},
			want: []string{"1", "2", "9"},
		},
		"a version from before the read is passed over": {
			client: scriptedClient{
				reads:   []string{"5"},
				watches: [][]watch.Event{{event(watch.Added, "4"), event(watch.Modified, "9")}},
			},
			want: []string{"5", "9"},
		},
		"a watch that fails is followed by another read and watch": {
			client: scriptedClient{
				reads:   []string{"1", "2"},
				watches: [][]watch.Event{{expired}, {event(watch.Modified, "9")}},
			},
			want: []string{"1", "2", "9"},
		},
		"a deletion ends with the error of the next read": {
			client: scriptedClient{
				reads:   []string{"1"},
				watches: [][]watch.Event{{event(watch.Deleted, "2")}},
			},
			want:    []string{"1"},
			wantErr: errNoMoreReads,
		},
		"a set that never changes is followed until the context ends": {
			client:  scriptedClient{reads: []string{"1"}},
			want:    []string{"1"},
			wantErr: context.DeadlineExceeded,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			versions, err := followUntil(t, &test.client, "9")
			if !slices.Equal(versions, test.want) || !errors.Is(err, test.wantErr) {
				t.Errorf("got %v and %v, want %v and %v", versions, err, test.want, test.wantErr)
			}
		})
	}
}

func TestFollowReadsAgainIfItCannotWatch(t *testing.T) {
	tests := map[string]struct {
		watchErr          error
		wantWatchRequests int
	}{
		"a user who may not watch asks once": {
			watchErr:          apierrors.NewForbidden(v1alpha1.Resource("clonesets"), "web", errors.New("no right")),
			wantWatchRequests: 1,
		},
		"a busy API server is asked with each read": {
			watchErr:          apierrors.NewServiceUnavailable("busy"),
			wantWatchRequests: 3,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			client := &scriptedClient{
				reads:    []string{"1", "2", "3"},
				watchErr: test.watchErr,
			}
			versions, err := followUntil(t, client, "3")
			sawAll := slices.Equal(versions, []string{"1", "2", "3"})
			if err != nil || !sawAll || client.watchRequests != test.wantWatchRequests {
				t.Errorf("got %v and %v, with %d requests to watch", versions, err, client.watchRequests)
			}
		})
	}
}
