package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// pull is a daemon's work on one version of an entry.
type pull struct {
	version  int64
	endsAt   time.Time
	loggedIn bool
}

func (n *node) daemonRuns() bool { return n != nil && !n.down && n.daemonOutages == 0 }

func (w *world) wakeDaemon(n *node) {
	if !n.daemonRuns() || n.daemonDue {
		return
	}
	n.daemonDue = true
	w.after(w.upTo(n.reaction), func() {
		n.daemonDue = false
		if nodeImage := find[*v1alpha1.NodeImage](w.store, "", n.name); nodeImage != nil && n.daemonRuns() {
			edit(w.store, nodeImage, func(next *v1alpha1.NodeImage) { w.report(n, next) })
		}
	})
}

func (w *world) report(n *node, nodeImage *v1alpha1.NodeImage) {
	now := new(metav1.NewTime(w.now).Rfc3339Copy())
	if nodeImage.Status.Daemon == nil {
		nodeImage.Status.Daemon = &v1alpha1.DaemonStatus{
			CanPull:            true,
			RestartsContainers: true,
			LastTransitionTime: *now,
			LastReportTime:     *now,
		}
	}
	running := map[imageref.Key]*pull{}
	answerTo := func(key imageref.Key, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		answer := pulltask.Answer(nodeImage, key.Name, tag)
		if pulltask.Finished(answer) {
			return answer
		}
		p := n.pulls[key]
		if p == nil || p.version != tag.Version || answer == nil {
			secrets, _ := pulltask.Credentials(nodeImage.Spec.Images[key.Name], tag)
			p = w.startPull(n, tag.Version, secrets)
			answer = &v1alpha1.ImageTagStatus{
				Tag:        tag.Tag,
				Version:    tag.Version,
				StartTime:  now,
				PullResult: v1alpha1.PullResult{Phase: v1alpha1.ImagePhasePulling},
			}
		}
		if w.now.Before(p.endsAt) {
			running[key] = p
		} else {
			answer.PullResult = p.result(key.Tag, now)
		}
		return answer
	}
	nodeImage.Status = pulltask.BuildStatus(nodeImage, answerTo)
	n.pulls = running
	exited := w.exitedOn(n)
	if !sets.New(nodeImage.Status.ExitedContainers...).HasAll(exited...) {
		nodeImage.Status.ExitedContainers = exited
	}
}

// watchExits wakes the daemon if a pod, which may be nil, waits for it to report an exit.
func (w *world) watchExits(n *node, pod *corev1.Pod) {
	if pod != nil && len(awaitedExits(pod)) > 0 {
		w.wakeDaemon(n)
	}
}

func awaitedExits(pod *corev1.Pod) []string {
	if !metav1.HasLabel(pod.ObjectMeta, v1alpha1.RestartingLabel) {
		return nil
	}
	return inplace.AwaitedExits(pod)
}

// exitedOn returns the IDs of the containers that some pod waits for, and that no longer run.
func (w *world) exitedOn(n *node) (exited []string) {
	for _, pod := range w.podsOn(n) {
		for _, id := range awaitedExits(pod) {
			isRunning := func(container *corev1.Container) bool {
				current, _, running := w.workloads[pod.UID].Instance(container.Name)
				return running && current == id
			}
			if !slices.ContainsFunc(podstate.LongRunning(&pod.Spec), isRunning) {
				exited = append(exited, id)
			}
		}
	}
	return exited
}

// startPull decides how long a pull takes, and wakes the daemon at its end.
func (w *world) startPull(n *node, version int64, secrets []v1alpha1.ReferenceObject) *pull {
	exists := func(ref v1alpha1.ReferenceObject) bool {
		return find[*corev1.Secret](w.store, ref.Namespace, ref.Name) != nil
	}
	takes := n.pullTime/2 + w.upTo(n.pullTime/2)
	w.after(takes, func() { w.wakeDaemon(n) })
	return &pull{version: version, endsAt: w.now.Add(takes), loggedIn: slices.ContainsFunc(secrets, exists)}
}

// result is how the pull of a tag ends.
func (p *pull) result(tag string, now *metav1.Time) v1alpha1.PullResult {
	failed := v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseFailed, CompletionTime: now}
	switch {
	case tag == missing || tag == invalid:
		failed.Reason = v1alpha1.PullNotFound
		failed.Message = "not found"
		return failed
	case tag == private && !p.loggedIn:
		failed.Reason = v1alpha1.PullDenied
		failed.Message = "denied"
		return failed
	default:
		return v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseSucceeded, CompletionTime: now}
	}
}

// stopForDaemon gives the kubelet a head start, as the daemon does.
func (w *world) stopForDaemon(n *node, pod *corev1.Pod, container string) {
	id := podstate.ContainerStatus(pod, container).ContainerID
	w.after(time.Second, func() {
		load := w.workloads[pod.UID]
		pod := w.current(pod)
		if pod == nil || !n.daemonRuns() {
			return
		}
		current, _, running := load.Instance(container)
		if running && current == id && slices.Contains(inplace.ContainersToStop(pod), container) {
			w.judge(w.checker.Restarting(pod, container, w.now))
			load.Stop(container, w.now)
			w.wakeKubelet(pod)
		}
	})
}

func (w *world) stopDaemon(n *node, outage time.Duration) {
	n.daemonOutages++
	n.pulls = nil
	w.checker.Impaired(n.name, w.now)
	w.after(outage, func() {
		w.checker.Impaired(n.name, w.now)
		n.daemonOutages--
		w.resume(n)
	})
}

// removeImages is the kubelet's image garbage collection, as the daemon reports it.
func (w *world) removeImages(n *node) {
	if nodeImage := find[*v1alpha1.NodeImage](w.store, "", n.name); nodeImage != nil {
		edit(w.store, nodeImage, func(next *v1alpha1.NodeImage) {
			for key := range pulltask.Entries(next) {
				if answer := pulltask.StatusOf(next, key); answer != nil {
					answer.Missing = answer.Phase == v1alpha1.ImagePhaseSucceeded
				}
			}
		})
	}
}
