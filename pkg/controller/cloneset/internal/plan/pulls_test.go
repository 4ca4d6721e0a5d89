package plan

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// withDaemons gives the pods' nodes, in order, a daemon whose answer is the letter:
// s succeeded, p pulling, f not found, d denied; x is a node without a daemon.
func (w *world) withDaemons(answers string) *world {
	nodeImages := map[string]*v1alpha1.NodeImage{}
	w.Pulls = &rollout.Pulls{Node: func(name string) (*corev1.Node, *v1alpha1.NodeImage) { return nil, nodeImages[name] }}
	now := metav1.NewTime(w.now)
	for i, letter := range answers {
		if letter == 'x' {
			continue
		}
		result := map[rune]v1alpha1.PullResult{
			's': {Phase: "Succeeded"}, 'p': {Phase: "Pulling"}, 'd': {Phase: "Failed", Reason: v1alpha1.PullDenied},
			'f': {Phase: "Failed", Reason: v1alpha1.PullNotFound, Message: "no such tag"},
		}[letter]
		n := &v1alpha1.NodeImage{}
		n.Spec.Images = map[string]v1alpha1.ImageSpec{"new": {Tags: []v1alpha1.ImageTagSpec{{Tag: "latest", OwnerReferences: []corev1.ObjectReference{{UID: "job"}}}}}}
		n.Status.ImageStatuses = map[string]v1alpha1.ImageStatus{"new": {Tags: []v1alpha1.ImageTagStatus{{Tag: "latest", StartTime: &now, PullResult: result}}}}
		n.Status.Daemon = &v1alpha1.DaemonStatus{CanPull: true}
		nodeImages[w.Pods[i].Spec.NodeName] = n
	}
	for _, job := range w.plan().PullJobs.Create {
		job.UID, job.Status.StartTime = "job", &now
		w.Pulls.Jobs = append(w.Pulls.Jobs, job)
	}
	return w
}

func TestPullFirstChoosesPods(t *testing.T) {
	for name, c := range map[string]struct {
		spec, pods, answers string
		want                []string
	}{
		"waits for the pull":             {"U=2", "ooo", "ppp", nil},
		"takes whoever has the image":    {"U=2", "ooo", "spp", []string{"01"}},
		"also within a partition":        {"U=2 P=2", "ooo", "spp", []string{"01"}},
		"does not wait without a daemon": {"U=2", "ooo", "pxp", []string{"02"}},
		"not found touches nothing":      {"U=2", "ooO", "fff", nil},
		"not even beside a ready pod":    {"U=2", "oon", "ffx", nil},
		"denied lets one pod try":        {"U=3", "ooo", "ddd", []string{"03"}},
		"and no second meanwhile":        {"U=3", "ooN", "ddd", nil},
		"and all once it works":          {"U=3", "oon", "ddd", []string{"02", "01"}},
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, affected(newWorld(c.spec+inPlace, c.pods).withDaemons(c.answers).plan(), verbUpdateInPlace), c.want)
		})
	}
}

func TestSurgeWaitsForTheImageButServesATrial(t *testing.T) {
	for answers, want := range map[string]int{"pp": 0, "ff": 0, "dd": 1, "sp": 1} {
		expectEqual(t, len(newWorld("U=0 S=1"+inPlace, "oo").withDaemons(answers).plan().Creations), want)
	}
}

func TestNotFoundIsInconclusiveIfAdmissionRewritesNames(t *testing.T) {
	w := newWorld("U=2"+inPlace, "oo").withDaemons("ff")
	expectEqual(t, w.progressing(), "False ImageNotFound: pod web-02 is not updated because node node-web-02 cannot pull new: no such tag")
	for _, pod := range w.Pods {
		pod.Spec.Containers[0].Image = "mirror/old"
	}
	expectEqual(t, affected(w.plan(), verbUpdateInPlace), []string{"02"})
}

func TestPullsGoAheadOnlyOnceEnoughPodsAreReady(t *testing.T) {
	for pods, want := range map[string]int{"oooo": 1, "ooon": 3} {
		w := newWorld("U=1"+inPlace, pods)
		w.Set.Annotations = map[string]string{v1alpha1.ImagePreDownloadMinUpdatedReadyAnnotation: "25%"}
		expectEqual(t, len(w.withDaemons("pppp").Pulls.Jobs[0].Spec.Selector.Names), want)
	}
}

func TestRefusedJobDoesNotBlockTheRollout(t *testing.T) {
	w := newWorld("U=1"+inPlace, "oo").withDaemons("pp")
	w.Pulls.Jobs, w.Pulls.Refused = nil, true
	expectEqual(t, affected(w.plan(), verbUpdateInPlace), []string{"02"})
}

func TestAnotherJobsPullCountsUnlessThePolicyIsAlways(t *testing.T) {
	for policy, want := range map[corev1.PullPolicy][2]int{corev1.PullIfNotPresent: {1, 0}, corev1.PullAlways: {0, 1}} {
		w := newWorld("U=1"+inPlace, "oo").withDaemons("ss")
		w.Pulls.Jobs = nil
		w.old.Template.Spec.Containers[0].ImagePullPolicy, w.new.Template.Spec.Containers[0].ImagePullPolicy = policy, policy
		plan := w.plan()
		expectEqual(t, [2]int{len(affected(plan, verbUpdateInPlace)), len(plan.PullJobs.Create)}, want)
	}
}

// editPulls changes every node's entry and answer.
func (w *world) editPulls(edit func(*v1alpha1.ImageTagSpec, *v1alpha1.ImageTagStatus)) {
	for _, pod := range w.Pods {
		_, nodeImage := w.Pulls.Node(pod.Spec.NodeName)
		edit(&nodeImage.Spec.Images["new"].Tags[0], &nodeImage.Status.ImageStatuses["new"].Tags[0])
	}
}

func TestEveryWaitForAPullEnds(t *testing.T) {
	ago := func(w *world, d time.Duration) *metav1.Time { return new(metav1.NewTime(w.now.Add(-d))) }
	queuedFor := func(d time.Duration) func(*world) {
		return func(w *world) {
			w.editPulls(func(tag *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus) {
				tag.CreatedAt, answer.Phase, answer.StartTime = ago(w, d), v1alpha1.ImagePhaseWaiting, nil
			})
		}
	}
	behindAnotherJob := func(lastError string) func(*world) {
		return func(w *world) {
			w.editPulls(func(tag *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus) {
				tag.Claims = []v1alpha1.PullClaim{{UID: "job", Since: *ago(w, time.Minute), Waiting: true}}
				answer.Message = lastError
			})
		}
	}
	neverAsked := func(w *world) {
		w.editPulls(func(tag *v1alpha1.ImageTagSpec, _ *v1alpha1.ImageTagStatus) { tag.OwnerReferences = nil })
	}
	cases := map[string]struct {
		edit        func(*world)
		wantUpdates int
		wantReason  string
	}{
		"a queued pull is named":                {edit: queuedFor(time.Minute), wantReason: "still in the daemon's queue"},
		"and waited for no longer than a pull":  {edit: queuedFor(6 * time.Minute), wantUpdates: 1},
		"another job's pull is named":           {edit: behindAnotherJob(""), wantReason: "another job's pull"},
		"and not waited for once it is failing": {edit: behindAnotherJob("denied"), wantUpdates: 1},
		"the job has ended": {wantUpdates: 1, edit: func(w *world) {
			neverAsked(w)
			w.Pulls.Jobs[0].Status.CompletionTime = ago(w, 0)
		}},
		"a finalizer holds the deleted job": {wantUpdates: 1, edit: func(w *world) {
			w.Pulls.Jobs[0].DeletionTimestamp = ago(w, time.Minute)
		}},
		"the job cannot be given the nodes": {wantUpdates: 2, edit: func(w *world) {
			neverAsked(w)
			w.Pulls.Jobs[0].Spec.Selector.Names, w.Pulls.Refused = []string{}, true
		}},
		"not found is unconfirmed": {wantUpdates: 1, edit: func(w *world) {
			w.editPulls(func(_ *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus) {
				answer.PullResult = v1alpha1.PullResult{Phase: "Failed", Reason: v1alpha1.PullNotFound, Unconfirmed: true}
			})
		}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("U=2"+inPlace, "ooo").withDaemons("ppp")
			c.edit(w)
			expectEqual(t, len(affected(w.plan(), verbUpdateInPlace)), c.wantUpdates)
			if got := w.progressing(); !strings.Contains(got, c.wantReason) {
				t.Errorf("%q lacks %q", got, c.wantReason)
			}
		})
	}
}
