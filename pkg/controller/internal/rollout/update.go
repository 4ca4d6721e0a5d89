package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/inplace"
)

// startUpdates starts as many of the due updates as the gates let pass.
func (r *Rollout) startUpdates(b *Builder, queue Queue) {
	w := r.newWave(b, queue)
	w.start(queue.Due, r.Routes.Of, w.gatesForAnyRoute())
	restarts := slices.Concat(queue.Due.Filter(r.isInHookForRestart), queue.Restarts)
	w.start(restarts, r.Routes.OfRestart, w.gatesForStaying())
}

func (w *wave) start(pods Pods, routeOf func(*Pod) *Route, forAnyRoute Gates) {
	b, forDisruption := w.builder, w.gatesForDisruption()
	b.waits = slices.Grow(b.waits, len(pods)) // in a large rollout nearly all of them wait
	for _, pod := range b.Undecided(pods) {
		if b.StaysInHook(pod) {
			continue // it was stranded, and has had its share of the budget
		}
		route := routeOf(pod)
		if wait := forAnyRoute.FirstWait(pod, route); wait != nil {
			b.Wait(pod, *wait)
			continue
		}
		if route.Method != Metadata {
			if wait := forDisruption.FirstWait(pod, route); wait != nil {
				b.Wait(pod, *wait)
				w.someoneWaits = true
				continue
			}
			b.budget.charge(pod)
			b.budget.updates--
			w.targetTried = true
		}
		w.room--
		w.update(b, pod, route)
	}
}

// returnStrandedPods brings back the pods that an abandoned revision left out of service, once the
// template is reverted. A partition does not hold them.
func (r *Rollout) returnStrandedPods(b *Builder, pods Pods) {
	stranded := b.Undecided(pods.Filter(r.needsReturn))
	slices.SortStableFunc(stranded, func(a, b *Pod) int { return TrueFirst(a.charged(), b.charged()) })
	gates := slices.Concat(r.kind.Gates(), Gates{r.admissionGate})

	for _, pod := range stranded {
		route := r.Routes.Of(pod)
		if wait := gates.FirstWait(pod, route); wait != nil {
			b.Wait(pod, *wait)
			continue
		}
		// To redirect an update that is under way takes no further pod.
		redirects := pod.Updating() && route.InPlace()
		starts := route.Method != Blocked && b.budget.updates > 0 && !r.Goal.Paused
		if redirects || starts {
			b.budget.updates--
			r.update(b, pod, route)
		}
	}
}

// needsReturn reports whether a pod is stranded, and neither a pause nor a hook explains that.
func (r *Rollout) needsReturn(pod *Pod) bool {
	if !r.Goal.IsStranded(pod) {
		return false
	}
	// A pause does not hold a pod that has yet to restart.
	if r.Goal.Paused && pod.Progress.Phase != inplace.PhaseDraining {
		return false
	}
	// Under a hook that drains, only its containers tell whether a pod is broken.
	containersReady := podstate.Is(pod.Pod, corev1.ContainersReady, corev1.ConditionTrue)
	sound := r.kind.HookDrains() && !pod.Updating() && containersReady
	return !sound
}

// update starts an update that the budget has allowed, or the hook that comes before it.
func (r *Rollout) update(b *Builder, pod *Pod, route *Route) {
	if route.Method == Replace {
		b.Do(r.kind.Replace(pod, route.Cause))
		return
	}
	if route.Method == Restart && !pod.Updating() {
		first, wait := r.kind.BeforeRestart(pod)
		if first != nil {
			b.Do(first)
			return
		}
		if wait != nil {
			b.Wait(pod, *wait)
			return
		}
	}

	// A quota may have room to resize one pod and not the next.
	if route.resizes() && len(r.Routes.Effect(pod, route).Restarts) > 0 {
		r.Routes.proposeTrial(PodSubject(pod.Pod, r.Goal.Target.Name), pod, route)
	}
	target := r.workload.withNode(r.Routes.target(pod, route), pod)
	target.From = pod.Revision.Name
	b.Do(StartUpdate{Pod: pod.Pod, Target: target, Track: r.Goal.Tracks.OfStarting(target.Revision)})
}

// AdvancePods moves on what has begun: in-place updates, and containers that start in order. No pause, strategy
// or budget holds this back. For a pod with nothing of that sort to do, it plans what upkeep returns, unless nil.
func (r *Rollout) AdvancePods(b *Builder, upkeep func(*Pod) Action) {
	for _, pod := range b.Undecided(r.active) {
		if !pod.Progress.NextAt.IsZero() {
			b.Wait(pod, Wait{Reason: WaitForUpdate, Until: pod.Progress.NextAt})
		}
		if pod.Updating() && pod.Progress.Due {
			b.Do(AdvanceUpdate{Pod: pod.Pod, Target: r.workload.resumeTarget(pod), Track: r.Goal.Tracks.Of(pod)})
		} else if step := launchorder.Next(pod.Pod); step != nil {
			b.Do(Launch{Pod: pod.Pod, Step: step})
		} else if action := upkeep(pod); action != nil {
			b.Do(action)
		} else if refresh := r.refreshOf(pod); refresh != nil {
			b.Do(refresh)
		}
	}
}

// AwaitAvailability has the workload woken when a ready pod has been so for minReadySeconds.
func (r *Rollout) AwaitAvailability(b *Builder) {
	if r.Goal.Limits.MinReady <= 0 {
		return
	}
	for _, pod := range r.active {
		if pod.Health == Ready {
			b.Wait(pod, Wait{Reason: WaitForMinReady, Until: pod.readySince.Add(r.Goal.Limits.MinReady)})
		}
	}
}
