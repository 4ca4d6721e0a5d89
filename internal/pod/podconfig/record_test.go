package podconfig

import (
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	level = Source{Object{Secret, "web"}, "level"}
)

func at(minute int) time.Time { return epoch.Add(time.Duration(minute) * time.Minute) }

// story is a workload that has followed one key since minute 0.
type story struct {
	record Record
	survey Survey
	key    string
}

func newStory() *story {
	return &story{
		record: RecordIn(nil, epoch),
		survey: Survey{Namespace: "shop", Uses: []Use{{Source: level}}},
		key:    "first key",
	}
}

func secretWith(value string) *corev1.Secret {
	return &corev1.Secret{StringData: map[string]string{"level": value, "unused": strconv.Itoa(len(value))}}
}

func (s *story) see(minute int, reading Reading) *story {
	s.survey.Now = at(minute)
	s.survey.Read = func(Object) Reading { return reading }
	s.record = RecordIn(s.record.After(s.survey).Status(0), at(minute))
	return s
}

func (s *story) seeObject(minute int, secret *corev1.Secret) *story {
	return s.see(minute, Reading{Known: true, Content: OfSecret(secret).KeyedWith([]byte(s.key))})
}

func (s *story) seeValue(minute int, value string) *story {
	return s.seeObject(minute, secretWith(value))
}

func editedAt(minute int) *corev1.Secret {
	secret := secretWith("a")
	secret.CreationTimestamp.Time = at(1)
	secret.ManagedFields = []metav1.ManagedFieldsEntry{{Time: new(metav1.NewTime(at(minute)))}}
	return secret
}

func expectStale(t *testing.T, timeline Timeline, minutes []int, want bool) {
	t.Helper()
	for _, minute := range minutes {
		if others := timeline.Others(Span{at(minute), at(minute)}); (len(others) > 0) != want {
			t.Errorf("a container from minute %d may have %v", minute, others)
		}
	}
}

func TestWhoIsStale(t *testing.T) {
	gone := Reading{Known: true, Content: Content{}.KeyedWith([]byte(newStory().key))}
	cases := map[string]struct {
		tell func(*story)
		// stale and current are minutes at which a container has read.
		stale, current []int
	}{
		"nobody when the feature is turned on": {
			tell:    func(s *story) { s.seeValue(0, "a") },
			current: []int{-60, 1},
		},
		"those from before an edit": {
			tell:  func(s *story) { s.seeValue(0, "a").seeValue(10, "b") },
			stale: []int{-60, 9, 10}, current: []int{11},
		},
		"after a revert, only those from in between": {
			tell:  func(s *story) { s.seeValue(0, "a").seeValue(10, "b").seeValue(20, "a") },
			stale: []int{15}, current: []int{-60, 9, 21},
		},
		"nobody if a required object comes back as it was": {
			tell:    func(s *story) { s.seeValue(0, "a").see(10, gone).seeValue(20, "a") },
			current: []int{9, 15},
		},
		"those from before an optional object vanished": {
			tell: func(s *story) {
				s.survey.Uses[0].Optional = true
				s.seeValue(0, "a").see(10, gone)
			},
			stale: []int{9}, current: []int{11},
		},
		"nobody if the object comes after its workload": {
			tell:    func(s *story) { s.see(0, gone).seeObject(10, editedAt(9)) },
			current: []int{0},
		},
		"those from before the last edit of an object that a new template has brought": {
			tell:  func(s *story) { s.seeObject(10, editedAt(5)) },
			stale: []int{4}, current: []int{6},
		},
		"nobody if that object was never edited": {
			tell:    func(s *story) { s.seeObject(10, editedAt(1)) },
			current: []int{0},
		},
		"nobody when a Secret is first granted": {
			tell:    func(s *story) { s.see(0, Reading{Refusal: "no"}).seeObject(10, editedAt(5)) },
			current: []int{4},
		},
		"those from before an edit that was made while it could not be read": {
			tell: func(s *story) {
				s.seeValue(0, "a").see(5, Reading{Refusal: "no"}).see(6, Reading{}).seeValue(10, "b")
			},
			stale: []int{4},
		},
		"nobody if it is ignored": {
			tell: func(s *story) {
				s.seeValue(0, "a").seeValue(10, "b")
				s.survey.Ignored = sets.New(level.Object)
				s.seeValue(20, "c")
			},
			current: []int{9, 19},
		},
		"nobody more after Berth's key is lost": {
			tell: func(s *story) {
				s.seeValue(0, "a").seeValue(10, "b").seeValue(20, "a")
				s.key = "second key"
				s.seeValue(30, "a")
			},
			stale: []int{15}, current: []int{9, 25},
		},
		"not the oldest, if many edits end where they began": {
			tell: func(s *story) {
				for i := range 30 {
					s.seeValue(i, strconv.Itoa(i))
				}
				s.seeValue(40, "0")
			},
			stale: []int{2, 15, 29}, current: []int{-60, 41},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			c.tell(s)
			timeline := s.record.Timelines[level]
			if len(timeline) > mostVersions {
				t.Errorf("there are %d versions", len(timeline))
			}
			expectStale(t, timeline, c.stale, true)
			expectStale(t, timeline, c.current, false)
		})
	}
}

func TestASecretsDigestTestsNoGuess(t *testing.T) {
	content := OfSecret(secretWith("hunter2"))
	stored := content.KeyedWith([]byte("Berth's key")).Digest("shop", level)
	elsewhere := Source{Object{Secret, "mine"}, "level"}
	for attempt, digest := range map[string]string{
		"without the key":      content.Digest("shop", level),
		"with another key":     content.KeyedWith([]byte("a guess")).Digest("shop", level),
		"in another namespace": content.KeyedWith([]byte("Berth's key")).Digest("mine", level),
		"in another Secret":    content.KeyedWith([]byte("Berth's key")).Digest("shop", elsewhere),
	} {
		if digest[len(digest)-16:] == stored[len(stored)-16:] {
			t.Errorf("a right guess shows %s", attempt)
		}
	}
}

func TestWhenAContainerHasRead(t *testing.T) {
	pod := &corev1.Pod{}
	pod.CreationTimestamp.Time = at(0)
	start := func(id string, minute int) {
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(at(minute))}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", ContainerID: id, State: running}}
	}
	var restarts Restarts
	expect := func(when string, from, to int) {
		t.Helper()
		if span, _ := restarts.SpanOf(pod, "app"); !span.From.Equal(at(from)) || !span.To.Equal(at(to)) {
			t.Errorf("%s, the span is %v", when, span)
		}
	}
	start("first", 1)
	expect("at the first start", 0, 1)
	start("second", 10)
	expect("after a crash, which may find old files", 8, 10)
	restarts = restarts.With(pod, "app", at(20))
	expect("until Berth's restart has happened", 8, 10)
	start("third", 21)
	expect("after it", 20, 21)
	start("third", 19)
	expect("on a node whose clock is behind", 20, 20)
}
