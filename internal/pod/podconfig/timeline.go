package podconfig

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

const (
	// KubeletLag is how much later than Berth a kubelet is assumed to see an edit.
	KubeletLag = time.Second
	// sightLag is how long before its recorded time a version may have begun. That time is rounded up, a container's
	// start is rounded down, and Berth takes a moment to see an edit.
	sightLag = 3 * time.Second

	mostVersions = 8
)

type version = berthv1alpha1.ConfigurationVersion

// Timeline has the versions of one source, oldest first. Each lasts until the next begins.
type Timeline []version

// ChangedAt is when the last version began; zero if there has been no other.
func (t Timeline) ChangedAt() time.Time {
	if len(t) == 0 {
		return time.Time{}
	}
	return beginning(t[len(t)-1])
}

func beginning(v version) time.Time {
	if v.Since == nil {
		return time.Time{}
	}
	return v.Since.Time
}

// roundedUp is a time as the API can store it, and no earlier.
func roundedUp(t time.Time) *metav1.Time {
	return new(apiobject.Timestamp(t.Add(time.Second)))
}

// Span is the time in which a container read its configuration, or the kubelet did on its behalf.
type Span struct{ From, To time.Time }

// ChangedBy reports whether the last change had come by the end of the span.
func (t Timeline) ChangedBy(span Span) bool {
	return !t.ChangedAt().IsZero() && !span.To.Before(t.ChangedAt())
}

// Others returns the versions with other content than the last that a container may have read in the span.
//
// With A until 10:00, B until 10:05 and A again since, a container that started at 9:00 has no other. One that started
// at 10:02 has B. One that started at 10:06 has B too if its span reaches back to 10:04, as that of a volume may.
func (t Timeline) Others(span Span) (others []version) {
	if len(t) == 0 {
		return nil
	}
	// Nothing is known of the time before the first.
	all := slices.Concat(Timeline{{}}, t)
	for i, v := range all[:len(t)] {
		hadBegun := !span.To.Before(beginning(v).Add(-sightLag))
		hadEnded := !span.From.Before(beginning(all[i+1]).Add(KubeletLag))
		if hadBegun && !hadEnded && v.Digest != t[len(t)-1].Digest {
			others = append(others, v)
		}
	}
	return others
}

// With returns the timeline of a source that now has the given digest. No container has read before earliestRead.
func (t Timeline) With(digest string, immutable bool, now, earliestRead time.Time) Timeline {
	last := t[len(t)-1]
	next := slices.Clone(t)
	// After the loss of Berth's key, the content is taken to be what it was. Otherwise every pod would restart.
	if last.Digest == digest || !haveSameKey(last.Digest, digest) {
		for i := range next {
			if next[i].Digest == last.Digest {
				next[i].Digest = digest
			}
		}
		next[len(next)-1].Immutable = last.Immutable || immutable
		return next
	}

	since := roundedUp(now)
	if since.Time.Before(beginning(last)) {
		since = last.Since // the previous leader's clock was ahead
	}
	next = append(next, version{Digest: digest, Since: since, Immutable: immutable})
	return next.shortened(earliestRead)
}

// shortened drops the versions that no container can have. If too many remain, it forgets what came after the oldest,
// which most pods are likely to run. Whoever read in that time counts as stale.
func (t Timeline) shortened(earliestRead time.Time) Timeline {
	for len(t) > 2 && !earliestRead.Before(beginning(t[1]).Add(KubeletLag)) {
		t = t[1:]
	}
	for len(t) > mostVersions {
		t[1] = version{Since: t[1].Since, Immutable: t[1].Immutable || t[2].Immutable}
		t = slices.Delete(t, 2, 3)
	}
	return t
}
