package plan

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// daemon is what a node's daemon says of the new image.
type daemon *v1alpha1.PullResult

var (
	noDaemon daemon
	hasImage daemon = &v1alpha1.PullResult{Phase: "Succeeded"}
	pulling  daemon = &v1alpha1.PullResult{Phase: "Pulling"}
	denied   daemon = &v1alpha1.PullResult{Phase: "Failed", Reason: v1alpha1.PullDenied}
	notFound daemon = &v1alpha1.PullResult{Phase: "Failed", Reason: v1alpha1.PullNotFound, Message: "no such tag"}
)

const pullJobUID = "job"

// startDaemons gives the pods' nodes their daemons, in order, and starts the pull jobs that the next plan asks for.
func (w *world) startDaemons(daemons ...daemon) {
	nodeImages := map[string]*v1alpha1.NodeImage{}
	for i, answer := range daemons {
		if answer != noDaemon {
			nodeImages[w.Pods[i].Spec.NodeName] = nodeImageWith(*answer, w.ago(0))
		}
	}
	w.Pulls = &rollout.Pulls{
		Node: func(name string) (*corev1.Node, *v1alpha1.NodeImage) { return nil, nodeImages[name] },
	}
	for _, job := range w.plan().PullJobs.Create {
		job.UID = pullJobUID
		job.Status.StartTime = w.ago(0)
		w.Pulls.Jobs = append(w.Pulls.Jobs, job)
	}
}

func nodeImageWith(result v1alpha1.PullResult, started *metav1.Time) *v1alpha1.NodeImage {
	request := v1alpha1.ImageTagSpec{Tag: "latest", OwnerReferences: []corev1.ObjectReference{{UID: pullJobUID}}}
	answer := v1alpha1.ImageTagStatus{Tag: "latest", StartTime: started, PullResult: result}
	nodeImage := &v1alpha1.NodeImage{}
	nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{"new": {Tags: []v1alpha1.ImageTagSpec{request}}}
	nodeImage.Status.ImageStatuses = map[string]v1alpha1.ImageStatus{"new": {Tags: []v1alpha1.ImageTagStatus{answer}}}
	nodeImage.Status.Daemon = &v1alpha1.DaemonStatus{CanPull: true}
	return nodeImage
}

func (w *world) ago(d time.Duration) *metav1.Time { return new(metav1.NewTime(w.now.Add(-d))) }

// editPulls changes every node's request and answer.
func (w *world) editPulls(edit func(*v1alpha1.ImageTagSpec, *v1alpha1.ImageTagStatus)) {
	for _, pod := range w.Pods {
		_, nodeImage := w.Pulls.Node(pod.Spec.NodeName)
		edit(&nodeImage.Spec.Images["new"].Tags[0], &nodeImage.Status.ImageStatuses["new"].Tags[0])
	}
}

func TestPullFirstChoosesPods(t *testing.T) {
	for name, c := range map[string]struct {
		set     setBuilder
		pods    podsBuilder
		daemons []daemon
		want    []string
	}{
		"all pods wait for their pulls": {
			set:     cloneSet().MaxUnavailable(2),
			pods:    readyPods(3, oldRevision),
			daemons: []daemon{pulling, pulling, pulling},
		},
		"a pod whose node has the image goes first": {
			set:     cloneSet().MaxUnavailable(2),
			pods:    readyPods(3, oldRevision),
			daemons: []daemon{hasImage, pulling, pulling},
			want:    []string{"web-01"},
		},
		"the one pod beyond a partition is the one whose node has the image": {
			set:     cloneSet().MaxUnavailable(2).Partition(2),
			pods:    readyPods(3, oldRevision),
			daemons: []daemon{hasImage, pulling, pulling},
			want:    []string{"web-01"},
		},
		"a pod whose node has no daemon does not wait": {
			set:     cloneSet().MaxUnavailable(2),
			pods:    readyPods(3, oldRevision),
			daemons: []daemon{pulling, noDaemon, pulling},
			want:    []string{"web-02"},
		},
		"an image that is not found reaches no pod, not even an unready one": {
			set:     cloneSet().MaxUnavailable(2),
			pods:    readyPods(2, oldRevision).And(unreadyPods(1, oldRevision)),
			daemons: []daemon{notFound, notFound, notFound},
		},
		"an image that is not found reaches no pod, although another pod runs it": {
			set:     cloneSet().MaxUnavailable(2),
			pods:    readyPods(2, oldRevision).And(readyPods(1, newRevision)),
			daemons: []daemon{notFound, notFound, noDaemon},
		},
		"a denied pull lets one pod try": {
			set:     cloneSet().MaxUnavailable(3),
			pods:    readyPods(3, oldRevision),
			daemons: []daemon{denied, denied, denied},
			want:    []string{"web-03"},
		},
		"a denied pull lets no second pod try meanwhile": {
			set:     cloneSet().MaxUnavailable(3),
			pods:    readyPods(2, oldRevision).And(unreadyPods(1, newRevision)),
			daemons: []daemon{denied, denied, denied},
		},
		"a denied pull holds no pod once one is ready": {
			set:     cloneSet().MaxUnavailable(3),
			pods:    readyPods(2, oldRevision).And(readyPods(1, newRevision)),
			daemons: []daemon{denied, denied, denied},
			want:    []string{"web-02", "web-01"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.set.InPlace(), c.pods)
			w.startDaemons(c.daemons...)
			expectEqual(t, podsWith[rollout.StartUpdate](w.plan()), c.want)
		})
	}
}

func TestSurgeWaitsForTheImageButServesATrial(t *testing.T) {
	for name, c := range map[string]struct {
		daemons       []daemon
		wantSurgePods int
	}{
		"no node has the image yet":          {daemons: []daemon{pulling, pulling}},
		"the image is not found":             {daemons: []daemon{notFound, notFound}},
		"the pull is denied, so a pod tries": {daemons: []daemon{denied, denied}, wantSurgePods: 1},
		"one node has the image":             {daemons: []daemon{hasImage, pulling}, wantSurgePods: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(cloneSet().MaxUnavailable(0).MaxSurge(1).InPlace(), readyPods(2, oldRevision))
			w.startDaemons(c.daemons...)
			expectEqual(t, len(w.plan().Creations), c.wantSurgePods)
		})
	}
}

func TestNotFoundIsInconclusiveIfAdmissionRewritesNames(t *testing.T) {
	w := newWorld(cloneSet().MaxUnavailable(2).InPlace(), readyPods(2, oldRevision))
	w.startDaemons(notFound, notFound)
	expectEqual(t, describeCondition(w.progressing()),
		"False ImageNotFound: pod web-02 is not updated because node node-web-02 cannot pull new: no such tag")

	for _, pod := range w.Pods {
		pod.Spec.Containers[0].Image = "mirror/old"
	}
	expectEqual(t, podsWith[rollout.StartUpdate](w.plan()), []string{"web-02"})
}

func TestPullsGoAheadOnlyOnceEnoughPodsAreReady(t *testing.T) {
	set := cloneSet().MaxUnavailable(1).InPlace().Annotation(v1alpha1.ImagePreDownloadMinUpdatedReadyAnnotation, "25%")
	for name, c := range map[string]struct {
		pods      podsBuilder
		wantNodes int
	}{
		"until then, only the next wave's nodes pull": {pods: readyPods(4, oldRevision), wantNodes: 1},
		"from then on, all old pods' nodes pull": {
			pods:      readyPods(3, oldRevision).And(readyPods(1, newRevision)),
			wantNodes: 3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(set, c.pods)
			w.startDaemons(pulling, pulling, pulling, pulling)
			expectEqual(t, len(w.Pulls.Jobs[0].Spec.Selector.Names), c.wantNodes)
		})
	}
}

func TestRefusedJobDoesNotBlockTheRollout(t *testing.T) {
	w := newWorld(cloneSet().MaxUnavailable(1).InPlace(), readyPods(2, oldRevision))
	w.startDaemons(pulling, pulling)
	w.Pulls.Jobs = nil
	w.Pulls.Refused = true
	expectEqual(t, podsWith[rollout.StartUpdate](w.plan()), []string{"web-02"})
}

func TestAnotherJobsPullCountsUnlessThePolicyIsAlways(t *testing.T) {
	for policy, want := range map[corev1.PullPolicy]struct{ updates, jobs int }{
		corev1.PullIfNotPresent: {updates: 1},
		corev1.PullAlways:       {jobs: 1},
	} {
		t.Run(string(policy), func(t *testing.T) {
			w := newWorld(cloneSet().MaxUnavailable(1).InPlace(), readyPods(2, oldRevision))
			w.startDaemons(hasImage, hasImage)
			w.Pulls.Jobs = nil
			w.old.Template.Spec.Containers[0].ImagePullPolicy = policy
			w.new.Template.Spec.Containers[0].ImagePullPolicy = policy

			plan := w.plan()
			expectEqual(t, len(podsWith[rollout.StartUpdate](plan)), want.updates)
			expectEqual(t, len(plan.PullJobs.Create), want.jobs)
		})
	}
}

func TestEveryWaitForAPullEnds(t *testing.T) {
	queuedFor := func(d time.Duration) func(*world) {
		return func(w *world) {
			w.editPulls(func(request *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus) {
				request.CreatedAt = w.ago(d)
				answer.Phase = v1alpha1.ImagePhaseWaiting
				answer.StartTime = nil
			})
		}
	}
	behindAnotherJob := func(lastError string) func(*world) {
		return func(w *world) {
			w.editPulls(func(request *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus) {
				request.Claims = []v1alpha1.PullClaim{{UID: pullJobUID, Since: *w.ago(time.Minute), Waiting: true}}
				answer.Message = lastError
			})
		}
	}
	neverAsked := func(request *v1alpha1.ImageTagSpec, _ *v1alpha1.ImageTagStatus) { request.OwnerReferences = nil }

	for name, c := range map[string]struct {
		given       func(*world)
		wantUpdates int
		wantMessage string
	}{
		"a queued pull is named": {
			given:       queuedFor(time.Minute),
			wantMessage: "still in the daemon's queue",
		},
		"a queued pull is waited for no longer than a running one": {
			given:       queuedFor(6 * time.Minute),
			wantUpdates: 1,
		},
		"another job's pull is named": {
			given:       behindAnotherJob(""),
			wantMessage: "another job's pull",
		},
		"another job's pull is not waited for once it is failing": {
			given:       behindAnotherJob("denied"),
			wantUpdates: 1,
		},
		"the job has ended": {
			given: func(w *world) {
				w.editPulls(neverAsked)
				w.Pulls.Jobs[0].Status.CompletionTime = w.ago(0)
			},
			wantUpdates: 1,
		},
		"a finalizer holds the deleted job": {
			given:       func(w *world) { w.Pulls.Jobs[0].DeletionTimestamp = w.ago(time.Minute) },
			wantUpdates: 1,
		},
		"the job cannot be given the nodes": {
			given: func(w *world) {
				w.editPulls(neverAsked)
				w.Pulls.Jobs[0].Spec.Selector.Names = []string{}
				w.Pulls.Refused = true
			},
			wantUpdates: 2,
		},
		"not found is unconfirmed": {
			given: func(w *world) {
				w.editPulls(func(_ *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus) {
					answer.Phase = v1alpha1.ImagePhaseFailed
					answer.Reason = v1alpha1.PullNotFound
					answer.Unconfirmed = true
				})
			},
			wantUpdates: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(cloneSet().MaxUnavailable(2).InPlace(), readyPods(3, oldRevision))
			w.startDaemons(pulling, pulling, pulling)
			c.given(w)
			expectEqual(t, len(podsWith[rollout.StartUpdate](w.plan())), c.wantUpdates)
			expectContains(t, w.progressing().Message, c.wantMessage)
		})
	}
}

func TestEveryImageOfANewPodIsPulledFirst(t *testing.T) {
	w := newWorld(cloneSet(), readyPods(1, oldRevision))
	spec := &w.Update.Template.Spec
	spec.InitContainers = []corev1.Container{{Name: "setup", Image: "setup"}}
	model := corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: "model:2"}}
	spec.Volumes = []corev1.Volume{{Name: "model", VolumeSource: model}}
	w.startDaemons(pulling)
	var images []string
	for _, job := range w.Pulls.Jobs {
		images = append(images, job.Spec.Image)
	}
	if want := []string{"model:2", "setup", "new"}; !slices.Equal(images, want) || len(w.plan().Actions) > 0 {
		t.Errorf("the jobs are for %v, and the actions are %v", images, w.plan().Actions)
	}
}
