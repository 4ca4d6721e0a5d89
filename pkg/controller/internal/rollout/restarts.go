package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// renewalTime is how long after ConfigRefreshedAnnotation, which is rounded down, a pod may be drained. The kubelet
// renews the files in the background, and reports nothing. It does so again for each write of the restart.
const renewalTime = 3 * time.Second

// queueRestarts returns the pods that owe a restart and are not due for an update, which would include it.
func (r *Rollout) queueRestarts(queue Queue) (restarts Pods, strict bool) {
	restarts = queue.All.Filter(func(pod *Pod) bool { return pod.Owed != nil })
	if len(restarts) == 0 {
		return nil, false
	}
	restarts = slices.DeleteFunc(restarts, sets.New(queue.Due...).Has)
	slices.SortFunc(restarts, LeastEstablishedFirst)
	restarts, strict = r.kind.Reorder(restarts, queue.All)
	slices.SortStableFunc(restarts, func(a, b *Pod) int { return TrueFirst(a.charged(), b.charged()) })
	return r.withinStep(restarts, queue), strict
}

// withinStep leaves out the restarts for configuration that a canary step holds back.
//
// With ten pods, nine to keep stale and all ten stale, there is room for one restart. Once that has begun, or has taken
// its pod away to be replaced, nine are stale and there is none.
func (r *Rollout) withinStep(restarts Pods, queue Queue) (allowed Pods) {
	if r.Goal.KeepStale == 0 {
		return restarts
	}
	behind := queue.All.Count(func(pod *Pod) bool { return r.Goal.IsOld(pod) || !pod.HasConfiguration() })
	room := behind - len(queue.Due) - r.Goal.KeepStale
	for _, pod := range restarts {
		if restartsBeyondStep(pod) || (room > 0 && r.Goal.IsUpdated(pod)) {
			allowed = append(allowed, pod)
			if !pod.HasConfiguration() {
				room--
			}
		}
	}
	return allowed
}

// restartsBeyondStep reports whether the pod needs no room in a step. One that is down loses nothing by its restart,
// and a user's request is met in any case.
func restartsBeyondStep(pod *Pod) bool {
	broken := !podstate.Is(pod.Pod, corev1.ContainersReady, corev1.ConditionTrue)
	return broken || pod.Updating() || pod.Owed.requested
}

// isInHookForRestart reports whether a pod that is due for an update should restart instead, if the update is held.
// A pod that enters its hook for a restart thereby comes first in the queue of updates. Were it turned away there, it
// would leave the hook and enter it again without end.
func (r *Rollout) isInHookForRestart(pod *Pod) bool {
	inHook := pod.charged() && !pod.Updating()
	return inHook && pod.Owed != nil && (r.Goal.KeepStale == 0 || restartsBeyondStep(pod))
}

// stepGate keeps a restart from taking the place of a canary that this plan deletes. That deletion may yet fail.
func (w *wave) stepGate(pod *Pod, _ *Route) *Wait {
	if w.Goal.KeepStale == 0 || !w.losesCanary || restartsBeyondStep(pod) {
		return nil
	}
	return &Wait{Reason: WaitForPartition}
}

// OfRestart returns the route of a pod that owes a restart, and stays on its revision.
func (r *Router) OfRestart(pod *Pod) *Route {
	route := &Route{Method: Restart, Stays: true, subject: "restart of " + pod.Revision.Name}
	r.workload.Inquiry.restOn(pod.Revision)
	cause := cmp.Or(pod.Owed.NewPod, AbandonedCause(pod.Pod, pod.Revision))
	if r.goal.Strategy == ReCreate {
		cause = pod.Owed.Cause + " needs a restart, and updateStrategy.type is ReCreate"
	}
	if cause == "" {
		cause = r.obstacleTo(pod, route)
	}
	if cause == "" {
		route.objection = r.askAboutUpdate(pod, route)
	}
	if route.objection.Final {
		cause = route.objection.Cause
	}
	if cause != "" {
		route = r.notInPlace(cause)
		route.Stays = true
	}
	return route
}

// withOwedRestart adds to an update what the pod owes in any case, so that it is drained only once.
func withOwedRestart(target inplace.Target, pod *Pod) inplace.Target {
	if pod.Owed == nil {
		return target
	}
	target.Restart = pod.Owed.Containers
	target.RestartCause = pod.Owed.Cause
	if pod.Owed.requested {
		return withAnnotation(target, berthv1alpha1.RestartRequestAnnotation, nil)
	}
	return target
}

// withConfigurationRecord has an update note the restarts of the containers that need it.
func withConfigurationRecord(target inplace.Target, pod *Pod) inplace.Target {
	if len(pod.record.asOf) == 0 {
		return target
	}
	restarts := podconfig.RestartsOf(pod.Pod)
	for _, name := range slices.Concat(target.Restart, target.EffectOn(pod.Pod).Restarts) {
		if asOf, needed := pod.record.asOf[name]; needed {
			restarts = restarts.With(pod.Pod, name, asOf)
			target = withAnnotation(target, berthv1alpha1.ConfigRestartsAnnotation, new(restarts.Annotation()))
		}
	}
	return target
}

// withAnnotation leaves the target's own map alone, since the pods of a revision share it. A nil value removes the key.
func withAnnotation(target inplace.Target, key string, value *string) inplace.Target {
	annotations := map[string]*string{}
	maps.Copy(annotations, target.Change.Annotations)
	annotations[key] = value
	target.Change.Annotations = annotations
	return target
}

// withoutOwedRestart has an abandonment take back the records of a restart that is parked on the pod.
func withoutOwedRestart(target inplace.Target, pod *Pod) inplace.Target {
	_, requested := pod.Annotations[berthv1alpha1.RestartRequestAnnotation]
	if !requested && !pod.AwaitsRestart() && !pod.Progress.RestartOnly {
		return target
	}
	for _, key := range []string{berthv1alpha1.ConfigRestartsAnnotation, berthv1alpha1.RestartRequestAnnotation} {
		var present *string
		if value, found := pod.Annotations[key]; found {
			present = &value
		}
		target = withAnnotation(target, key, present)
	}
	return target
}

// configurationGate lets a container start only once it would get all its configuration, and the latest.
func (r *Rollout) configurationGate(pod *Pod, route *Route) *Wait {
	if pod.Updating() && pod.Owed == nil {
		return nil // a pod that is out of service gains nothing by waiting
	}
	if wait := r.ConfigurationWait(pod, r.Routes.destination(pod, route)); wait != nil {
		return wait
	}
	if !route.InPlace() || !pod.record.readsFiles {
		return nil
	}
	if r.needsRefresh(pod) {
		return &Wait{Reason: WaitForConfiguration, KeepsHook: true}
	}
	if until := podconfig.RefreshedAt(pod.Pod).Add(renewalTime); r.workload.Now.Before(until) {
		return &Wait{Reason: WaitForConfiguration, Until: until, KeepsHook: true}
	}
	return nil
}

// ConfigurationWait says why the pod should not start anew on that revision now, or returns nil.
// One that does not serve waits for no further edit.
func (r *Rollout) ConfigurationWait(pod *Pod, to *revision.Revision) *Wait {
	return r.workload.Configuration.WaitBefore(to.Template, !pod.IsReady())
}

// needsRefresh reports whether the kubelet has not been asked for the pod's files since it could know their last edit.
func (r *Rollout) needsRefresh(pod *Pod) bool {
	mayRestart := pod.Owed != nil || r.Goal.IsOld(pod)
	if !mayRestart || !pod.record.readsFiles {
		return false
	}
	_, changedAt := r.workload.Configuration.lastChange(pod.Revision.Template)
	refreshedAt := podconfig.RefreshedAt(pod.Pod)
	isFuture := refreshedAt.After(r.workload.Now.Add(time.Minute)) // and so not Berth's
	return refreshedAt.Before(changedAt.Add(podconfig.KubeletLag)) || isFuture
}

// refreshOf returns the RefreshFiles that is due for a pod, or nil. All pods get theirs ahead of their turn.
func (r *Rollout) refreshOf(pod *Pod) Action {
	if !r.needsRefresh(pod) || !r.Goal.CanUpdate() || r.Goal.Paused {
		return nil
	}
	if r.ConfigurationWait(pod, pod.Revision) != nil {
		return nil
	}
	return RefreshFiles{Pod: pod.Pod}
}

// surgeGate names the one case in which no budget will ever come: surge pods stand in only for pods of the target.
func (r *Rollout) surgeGate(pod *Pod, _ *Route) *Wait {
	if r.Goal.IsUpdated(pod) || r.Goal.Limits.MaxUnavailable > 0 || !pod.IsReady() {
		return nil
	}
	message := fmt.Sprintf("pod %s is within the partition and is not restarted for %s, since maxUnavailable is 0",
		pod.Name, pod.Owed.Cause)
	return failure(berthv1alpha1.ReasonInvalidBudget, message)
}

// ReportRestarts tells of the pods that have yet to restart. It comes last, so that any other wait says more.
func ReportRestarts(b *Builder, staying Pods) {
	if pod := staying.FirstByName(func(pod *Pod) bool { return pod.stuckWith != podconfig.Object{} }); pod != nil {
		message := fmt.Sprintf("pod %s has the earlier content of %s, which was immutable. A kubelet does not read "+
			"such an object again, so give the new content another name", pod.Name, pod.stuckWith)
		b.Wait(pod, *failure(berthv1alpha1.ReasonImmutableConfiguration, message))
	}
	first := staying.FirstByName(func(pod *Pod) bool { return pod.Owed != nil })
	if first == nil {
		return
	}
	message := fmt.Sprintf("%d of %d pods to restart for %s",
		staying.Count((*Pod).AwaitsRestart), len(staying), first.Owed.Cause)
	b.Record(Wait{Reason: WaitForConfiguration, Message: message})
}

// RefreshFiles has the kubelet renew a pod's volumes, as it does after any change of an annotation.
type RefreshFiles struct {
	Pod *corev1.Pod
}

// Subject implements Action.
func (a RefreshFiles) Subject() *corev1.Pod { return a.Pod }
