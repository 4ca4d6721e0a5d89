package plan

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
)

func TestCurrentRevisionIsOneThatPodsRun(t *testing.T) {
	for name, c := range map[string]struct {
		pods          podsBuilder
		thirdTemplate bool
		stored, want  string
	}{
		"it stays while an old pod remains": {
			pods:   readyPods(2, newRevision).And(readyPods(1, oldRevision)),
			stored: oldRevision,
			want:   oldRevision,
		},
		"it moves on when all pods are updated": {
			pods:   readyPods(3, newRevision),
			stored: oldRevision,
			want:   newRevision,
		},
		"it moves on although an updated pod is not ready": {
			pods:   readyPods(2, newRevision).And(unreadyPods(1, newRevision)),
			stored: oldRevision,
			want:   newRevision,
		},
		"it follows its pods to a template that has been superseded": {
			pods:          readyPods(1, newRevision).And(unreadyPods(1, newRevision)),
			thirdTemplate: true,
			stored:        oldRevision,
			want:          newRevision,
		},
		"a revision that is gone gives way to that of the old pods": {
			pods:   readyPods(1, oldRevision).And(readyPods(2, newRevision)),
			stored: "web-gone",
			want:   oldRevision,
		},
		"it is not the template's while no pod runs that": {
			pods:   readyPods(2, oldRevision),
			stored: newRevision,
			want:   oldRevision,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(cloneSet().Paused(), c.pods)
			w.Set.Status.CurrentRevision = c.stored
			if c.thirdTemplate {
				w.useThirdTemplate()
			}
			expectEqual(t, w.status().CurrentRevision, c.want)
		})
	}
}

// newBrokenWorld has two pods that have both left the last available revision for one that never gets ready.
func newBrokenWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(cloneSet().MaxUnavailable(2).InPlace(), readyPods(2, oldRevision))
	w.syncAfter(0)
	w.syncAfter(0)
	expectEqual(t, w.Set.Status.CurrentRevision, newRevision)
	expectEqual(t, w.Set.Status.LastAvailableRevision, oldRevision)
	return w
}

func TestTheWayBackOutlivesTheLastOldPod(t *testing.T) {
	t.Run("a revert brings back broken pods within the partition", func(t *testing.T) {
		w := newBrokenWorld(t)
		w.editSet(cloneSet().Partition(2))
		w.revertTemplate()
		expectEqual(t, w.allWaves(t), []wave{{Update: 2}})
		expectEqual(t, w.status().CurrentRevision, oldRevision)
	})
	t.Run("raising the partition rolls back", func(t *testing.T) {
		w := newBrokenWorld(t)
		w.editSet(cloneSet().Partition(1).PartitionRollback())
		expectEqual(t, w.allWaves(t), []wave{{Update: 1}})
		expectEqual(t, w.status().CurrentRevision, oldRevision)
	})
	t.Run("new pods within the partition are old", func(t *testing.T) {
		w := newBrokenWorld(t)
		w.editSet(cloneSet().Replicas(3).Partition(1))
		expectEqual(t, w.nextWave(t), wave{CreateOld: 1})
	})
	t.Run("new pods are old while a third template is refused", func(t *testing.T) {
		w := newBrokenWorld(t)
		w.editSet(cloneSet().Replicas(3))
		w.useThirdTemplate()
		w.Refusal = "refused"
		expectEqual(t, w.nextWave(t), wave{CreateOld: 1})
	})
}

func TestNewPodsGetARevisionThatWorks(t *testing.T) {
	for name, c := range map[string]struct {
		set     setBuilder
		daemons []daemon
		want    wave
	}{
		"the image is not found": {
			set:     cloneSet().Replicas(4),
			daemons: []daemon{notFound, notFound},
			want:    wave{CreateOld: 2},
		},
		"one node has not found the image": {
			set:     cloneSet().Replicas(3),
			daemons: []daemon{pulling, notFound},
			want:    wave{CreateOld: 1},
		},
		"no node has answered": {
			set:     cloneSet().Replicas(4),
			daemons: []daemon{pulling, pulling},
			want:    wave{CreateOld: 2},
		},
		"a node has the image": {
			set:     cloneSet().Replicas(3).MaxUnavailable(0),
			daemons: []daemon{hasImage, pulling},
			want:    wave{CreateNew: 1},
		},
		"the set is paused, and the image is not found": {
			set:     cloneSet().Replicas(3).Paused(),
			daemons: []daemon{notFound, notFound},
			want:    wave{CreateOld: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.set.InPlace(), readyPods(2, oldRevision))
			w.startDaemons(c.daemons...)
			expectEqual(t, w.apply(), c.want)
		})
	}
}

func TestAPodWithNoNodeWaitsForTheImageLikeTheOthers(t *testing.T) {
	for name, c := range map[string]struct {
		daemon daemon
		want   string
	}{
		"the image is not found":    {daemon: notFound, want: "Failed ImageNotFound"},
		"the image is being pulled": {daemon: pulling, want: "InProgress CloneSetUpdated"},
	} {
		t.Run(name, func(t *testing.T) {
			set := cloneSet().Replicas(3).MaxUnavailable(1).MaxSurge(1).Partition(2).InPlace()
			w := newWorld(set, readyPods(2, oldRevision))
			w.startDaemons(c.daemon, c.daemon)
			w.create(Creation{Revision: w.old})
			expectEqual(t, w.storeStatusAfter(0), c.want)
			expectEqual(t, w.apply(), wave{})
		})
	}
}

func TestAPodIsNotReplacedForAnImageThatIsNotFound(t *testing.T) {
	w := newWorld(cloneSet().MaxUnavailable(1).InPlace(), readyPods(3, oldRevision))
	w.startDaemons(notFound, notFound, notFound)
	// With its revision gone, the pod cannot be updated in place.
	w.pod("web-03").Labels[appsv1.ControllerRevisionHashLabelKey] = "web-gone"
	expectEqual(t, w.apply(), wave{})
}

func TestARevisionThatFailsGetsNoMoreNewPodsThanTheBudget(t *testing.T) {
	w := newWorld(
		cloneSet().Replicas(6).MaxUnavailable(2).ReCreate(),
		readyPods(1, oldRevision).And(unreadyPods(1, newRevision)),
	)
	failing := w.pod("web-02")
	keepWaiting(failing, "ImagePullBackOff")
	expectEqual(t, w.nextWave(t), wave{CreateOld: 3, CreateNew: 1})

	// One pod that gets ready ends the limit.
	w.editSet(cloneSet().Replicas(7))
	failing.Status.ContainerStatuses = nil
	w.setReady(failing, true)
	expectEqual(t, w.plan().Creations[0].Revision.Name, newRevision)
}

func TestNoNewPodGetsAnAbandonedRevision(t *testing.T) {
	w := newWorld(
		cloneSet().Replicas(3).MaxUnavailable(1).ReCreate(),
		unreadyPods(1, oldRevision).And(readyPods(1, newRevision)),
	)
	w.revertTemplate()
	keepWaiting(w.pod("web-01"), "CrashLoopBackOff")
	expectEqual(t, w.plan().Creations[0].Revision.Name, oldRevision)
}
