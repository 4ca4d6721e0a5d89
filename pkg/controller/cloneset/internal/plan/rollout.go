package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// canUpdate reports whether there is a revision to update to, and a strategy that does so.
func (p *planner) canUpdate() bool {
	return p.Update != nil && p.Refusal == "" && p.Set.Spec.UpdateStrategy.Type != v1alpha1.OnDeleteCloneSetUpdateStrategyType
}

// due returns the old pods beyond the partition, in update order.
func (p *planner) due(core []*member) []*member {
	if !p.canUpdate() || p.Set.Spec.UpdateStrategy.Paused || count(core, isOld) <= p.limits.partition {
		return nil
	}
	old := p.inUpdateOrder(filter(core, isOld), core)
	return old[:len(old)-p.limits.partition]
}

// surge is how many pods beyond replicas the rollout should have.
type surge struct {
	// replacements run ahead of the old pods that they replace, and stay.
	replacements int
	// extras stand in for pods that restart in place or hand on their claims, and go afterwards.
	extras int
}

func (p *planner) surgeFor(core, extras []*member) surge {
	if p.limits.maxSurge == 0 {
		return surge{}
	}
	var replacing, restarting, cleared int
	hold := p.findImageHold(core)
	for _, m := range p.due(core) {
		switch method := p.routeOf(m).method; {
		case p.heldBy(hold, m):
		case method == replace && p.handsOnClaims(m):
			restarting, cleared = restarting+1, cleared+1
		case method == replace:
			replacing++
		case method == restart && !m.updating() && p.clearanceOf(m).state != imageMissing:
			if restarting++; p.clearanceOf(m).state != imagePending {
				cleared++
			}
		}
	}
	// Old pods beyond replicas are scaled in, not restarted.
	restarting = max(restarting-max(len(core)-p.limits.replicas, 0), 0)
	standingIn := min(len(extras), count(core, isUnavailable)+p.vacancies(len(core))+restarting)

	s := surge{replacements: min(p.limits.maxSurge, replacing)}
	s.extras = min(p.limits.maxSurge-s.replacements, max(min(restarting, cleared), standingIn))
	return s
}

// rollOut starts as many updates as the budget allows.
func (p *planner) rollOut(core []*member) {
	p.rescue(core)
	p.imagesProven = slices.ContainsFunc(p.active, func(m *member) bool { return m.updated && m.ready })
	p.trialRunning = slices.ContainsFunc(core, isUpdated)
	room := p.limits.replicas - p.limits.partition - count(core, isUpdated)
	// In an order of the user's, no serving pod overtakes one that has to wait.
	ordered, queueing := p.Set.Spec.UpdateStrategy.PriorityStrategy != nil || len(p.Set.Spec.UpdateStrategy.ScatterStrategy) > 0, false
	halted := p.haltedBy(core)
	hold := p.findImageHold(core)
	for _, m := range p.due(core) {
		p.plan.conditions.outstanding = true
		r := p.routeOf(m)
		rescued := m.preparing
		m.preparing = rescued || (r.method == restart && p.clearanceOf(m).state != imageMissing)
		switch {
		case m.hasAction, rescued, p.awaitsRevision(m):
		case r.method == blocked:
			p.blockInPlaceOnly(m, cmp.Or(m.progress.Obstacle, r.cause))
		case p.waitsForAdmission(r):
			m.preparing = false
		case halted != nil && r.method == restart && !m.updating():
			// The pod that stopped the rollout may be within the partition, and so not say so itself.
			p.blockInPlaceOnly(halted, cmp.Or(halted.progress.Obstacle, abandonedCause(halted.Pod, p.Update)))
			m.preparing = false
		case p.heldBy(hold, m):
			m.preparing = false
			p.reportHold(hold)
		case r.method != replace && room <= 0:
			m.preparing = false
		case r.method == relabel:
			room--
			p.update(m, r)
		case queueing && m.ready && !m.charged():
		case (r.method != restart || p.mayRestart(m)) && p.budget.updates > 0 && p.budget.take(m):
			room--
			p.trialRunning = true
			p.budget.updates--
			p.update(m, r)
		default:
			queueing = ordered
		}
	}
}

// haltedBy returns the pod that stops an InPlaceOnly rollout, or nil. What stopped one pod
// on its node may stop the next, and no new pod can make up for it.
func (p *planner) haltedBy(core []*member) *member {
	if !p.inPlaceOnly() {
		return nil
	}
	stopped := filter(core, func(m *member) bool {
		return m.progress.Obstacle != "" || abandonedCause(m.Pod, p.Update) != ""
	})
	if len(stopped) == 0 {
		return nil
	}
	return slices.MinFunc(stopped, func(a, b *member) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *planner) blockInPlaceOnly(m *member, cause string) {
	p.block(v1alpha1.ReasonInPlaceUpdateNotPossible, fmt.Sprintf("pod %s cannot be updated and updateStrategy.type is InPlaceOnly: %s", m.Name, cause))
}

// rescue brings back the pods that an abandoned revision left out of service, once the
// template is reverted. A partition does not hold them, and a pause does not either if
// they have yet to restart.
func (p *planner) rescue(core []*member) {
	stranded := filter(core, func(m *member) bool { return p.isStranded(m) && !m.hasAction })
	slices.SortStableFunc(stranded, func(a, b *member) int { return trueFirst(a.charged(), b.charged()) })
	for _, m := range stranded {
		held := p.Set.Spec.UpdateStrategy.Paused && m.progress.Phase != inplace.PhaseDraining
		// Under such a hook, only its containers tell whether a pod is broken.
		sound := marksNotReady(p.hooks.InPlaceUpdate) && !m.updating() && podstate.Is(m.Pod, corev1.ContainersReady, corev1.ConditionTrue)
		if held || sound {
			continue
		}
		r := p.routeOf(m)
		if p.awaitsRevision(m) || p.waitsForAdmission(r) {
			continue
		}
		if m.updating() && slices.Contains([]method{relabel, restart}, r.method) {
			p.budget.updates--
			p.update(m, r)
		} else if r.method != blocked && p.budget.updates > 0 && !p.Set.Spec.UpdateStrategy.Paused {
			p.budget.updates--
			p.update(m, r)
		}
	}
}

// isStranded reports whether the pod is out of service on a revision that the set has turned back from.
func (p *planner) isStranded(m *member) bool {
	turnedBack := p.direction == abandoning || (p.direction == forward && p.Update == p.current)
	return turnedBack && !m.updated && !m.ready && p.canUpdate()
}

// update starts an update that the budget has allowed, or the hook that comes before it.
func (p *planner) update(m *member, r *route) {
	hook, state := p.hooks.InPlaceUpdate, m.state()
	switch hooked := r.method == restart && !m.updating(); {
	case r.method == replace:
		p.retire(m, Recreate, r.cause)
	case hooked && holds(hook, m.Pod) && state == v1alpha1.LifecycleStatePreparingUpdate:
		m.preparing = true
	// The hook's controller has not finished with the last update, so it must see this one begin.
	case hooked && (holds(hook, m.Pod) || (state == v1alpha1.LifecycleStateUpdated && !armed(hook, m.Pod))):
		upkeep := p.upkeep(m.Pod, v1alpha1.LifecycleStatePreparingUpdate)
		upkeep.Arm = state == v1alpha1.LifecycleStateUpdated
		p.act(m, Action{Verb: Maintain, Upkeep: upkeep, OnlyIfUnchanged: !m.serving})
	default:
		target := p.target(p.Update, r.change)
		target.From = m.revision.Name
		// A quota may have room to resize one pod and not the next.
		if len(r.change.Resources) > 0 && len(target.EffectOn(m.Pod).Restarts) > 0 {
			p.proposeTrial(PodSubject(m.Pod, p.Update.Name), m, r)
		}
		p.act(m, Action{Verb: UpdateInPlace, Target: target})
	}
}

// block keeps the first cause, in update order.
func (p *planner) block(reason, message string) {
	p.plan.conditions.blocked = cmp.Or(p.plan.conditions.blocked, Failure{reason, message})
}
