package plan

import "github.com/berth-project/berth/pkg/controller/internal/rollout"

// surge is how many pods beyond replicas the rollout should have.
type surge struct {
	// replacements run ahead of the old pods that they replace, and stay.
	replacements int
	// extras stand in for pods that restart in place or hand on their claims, and go afterwards.
	extras int
}

// surgeFor shares out maxSurge, to replacements first.
//
// With maxSurge=3, one pod to replace and four to restart, there is one replacement and room for two extras. If only
// one of the four nodes has the image yet, one extra is enough. An extra that exists stays for as long as it covers
// for a pod that is unavailable, missing or yet to restart.
func surgeFor(r *rollout.Rollout, groups groups, claims *claims) surge {
	limits := r.Goal.Limits
	if limits.MaxSurge == 0 {
		return surge{}
	}
	need := countSurgeNeed(r, r.Queue(groups.core), claims)

	// Old pods beyond replicas are scaled in, not restarted or replaced.
	scaledIn := max(len(groups.core)-limits.Replicas, 0)
	restarting := max(need.restarting-scaledIn, 0)
	uncovered := groups.core.Count((*rollout.Pod).IsUnavailable) + claims.vacancies(len(groups.core)) + restarting
	stillNeeded := min(len(groups.extras), uncovered)
	neededNow := min(restarting, need.readyToRestart)

	// A pull that begins anew, or a ConfigMap that is deleted, takes no replacement away that is there already.
	present := min(scaledIn, groups.core.Count(r.Goal.IsUpdated), need.replacing+need.replacingLater)
	replacements := min(limits.MaxSurge, max(need.replacing, present), limits.Replicas)
	return surge{replacements: replacements, extras: min(limits.MaxSurge-replacements, max(neededNow, stillNeeded))}
}

// missing is how many pods other than extras to create. This plan's deletions may yet fail, and so make no room.
func (s surge) missing(goal *rollout.Goal, groups groups) int {
	return max(goal.Limits.Replicas+s.replacements-len(groups.core), 0)
}

// surgeNeed counts the pods that are due for an update, by the kind of surge pod that they call for.
type surgeNeed struct {
	replacing, restarting int
	// readyToRestart are those of the restarting that wait for no image.
	readyToRestart int
	// replacingLater wait for some node's answer, or for their configuration to exist. They call for no new pod yet.
	replacingLater int
}

func countSurgeNeed(r *rollout.Rollout, queue rollout.Queue, claims *claims) (need surgeNeed) {
	for _, pod := range queue.Due {
		method := r.Routes.Of(pod).Method
		image := r.Images.StateOf(pod)
		switch {
		case queue.ImageHold.Holds(pod):
			if method == rollout.Replace && !queue.ImageHold.ForMissingImage() {
				need.replacingLater++
			}
		case image == rollout.ImageMissing:
			continue // a rollback has no hold, and its new pod would not start either
		// Its replacement takes over its name, and so cannot run ahead of it.
		case method == rollout.Replace && claims.areHandedOnBy(pod.Pod):
			need.restarting++
			need.readyToRestart++
		case method == rollout.Replace && r.Configuration().IsMissingFor(r.Goal.Target.Template):
			need.replacingLater++
		case method == rollout.Replace:
			need.replacing++
		case method == rollout.Restart && !pod.Updating() && image == rollout.ImagePending:
			need.restarting++
		case method == rollout.Restart && !pod.Updating():
			need.restarting++
			need.readyToRestart++
		}
	}
	replacing, restarting := countSurgeForRestarts(r, queue, claims)
	need.replacing += replacing
	need.restarting += restarting
	need.readyToRestart += restarting
	return need
}

// countSurgeForRestarts counts the pods that are due for a restart on their own revision.
func countSurgeForRestarts(r *rollout.Rollout, queue rollout.Queue, claims *claims) (replacing, restarting int) {
	// A surge pod has the target revision, so it must not stand in for a pod within the partition.
	for _, pod := range queue.Restarts.Filter(r.Goal.IsUpdated) {
		if r.ConfigurationWait(pod, pod.Revision) != nil {
			continue // a new pod would not get the final content either
		}
		// A canary's replacement that ran ahead of it would be one more than its step has.
		runsAhead := !claims.areHandedOnBy(pod.Pod) && r.Goal.StandIn() == r.Goal.Target
		switch method := r.Routes.OfRestart(pod).Method; {
		case method == rollout.Replace && runsAhead:
			replacing++
		case method != rollout.Blocked && !pod.Updating():
			restarting++
		}
	}
	return replacing, restarting
}
