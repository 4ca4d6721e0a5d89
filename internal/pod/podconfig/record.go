package podconfig

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/kube/apiobject"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// MostSources bounds a workload's status, and its watches.
const MostSources = 256

// Record is the timelines of one workload's sources. A source with an empty timeline is known, and not followed.
type Record struct {
	since     time.Time
	Timelines map[Source]Timeline
}

// RecordIn reads a status. If that is nil, the workload is followed from now on.
func RecordIn(status *berthv1alpha1.ConfigurationStatus, now time.Time) Record {
	record := Record{since: apiobject.Timestamp(now).Time, Timelines: map[Source]Timeline{}}
	if status == nil || status.Since == nil {
		return record
	}
	record.since = status.Since.Time
	for _, source := range status.Sources {
		record.Timelines[Source{Object{source.Kind, source.Name}, source.Key}] = source.Versions
	}
	return record
}

// Status returns the record as a workload stores it.
func (r Record) Status(stalePods int) *berthv1alpha1.ConfigurationStatus {
	status := &berthv1alpha1.ConfigurationStatus{StalePods: int32(stalePods), Since: new(apiobject.Timestamp(r.since))}
	for _, source := range slices.SortedFunc(maps.Keys(r.Timelines), compareSources) {
		status.Sources = append(status.Sources, berthv1alpha1.ConfigurationSource{
			Kind:     source.Kind,
			Name:     source.Name,
			Key:      source.Key,
			Versions: r.Timelines[source],
		})
	}
	return status
}

// Survey is one look at a workload's configuration.
type Survey struct {
	Namespace string
	Uses      []Use
	// Ignored are the objects that the user has left out.
	Ignored sets.Set[Object]
	Read    Reader
	Now     time.Time
	// EarliestRead is when the longest-running of the containers may have read its configuration.
	EarliestRead time.Time
}

// After returns the record with what the survey shows, and without the sources that are no longer used.
func (r Record) After(s Survey) Record {
	next := Record{since: r.since, Timelines: map[Source]Timeline{}}
	for source, required := range s.sources() {
		if timeline, known := r.timelineAfter(s, source, required); known {
			next.Timelines[source] = timeline
		}
	}
	return next
}

// sources says of each source that some container reads whether any needs it to start.
func (s Survey) sources() map[Source]bool {
	required := map[Source]bool{}
	for _, use := range s.Uses {
		if !use.Unread {
			required[use.Source] = required[use.Source] || !use.Optional
		}
	}
	return required
}

func (r Record) timelineAfter(s Survey, source Source, required bool) (timeline Timeline, known bool) {
	if s.Ignored.Has(source.Object) {
		return nil, true
	}
	timeline, known = r.Timelines[source]
	reading := s.Read(source.Object)
	if !reading.Known {
		return timeline, known || reading.Refusal != ""
	}
	content := reading.Content
	digest := content.Digest(s.Namespace, source)
	switch {
	// No container can start like this. If the content comes back as it was, nothing has changed.
	case required && !content.Has(source.Key):
		return timeline, true
	case len(timeline) > 0:
		return timeline.With(digest, content.Immutable, s.Now, s.EarliestRead), true
	// A new template has brought this source while Berth was down, and pods may have started before its last edit.
	case !known && content.editedAt.After(r.since):
		return Timeline{{Digest: digest, Since: roundedUp(content.editedAt), Immutable: content.Immutable}}, true
	default:
		return Timeline{{Digest: digest, Immutable: content.Immutable}}, true
	}
}
