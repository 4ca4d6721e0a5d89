package rollout

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// Method is the way in which an old pod reaches the target revision.
type Method int

const (
	// Metadata is in place, with no container touched.
	Metadata Method = iota
	// Restart is in place, with a container restarted or resized.
	Restart
	// Replace is by a new pod.
	Replace
	// Blocked would be by a new pod, which the strategy forbids.
	Blocked
)

// Route is how one pod reaches the target revision.
type Route struct {
	Method Method
	// Change is set for a route in place. Cause says why any other is not.
	Change inplace.Change
	Cause  string
	// Stays says that the pod keeps its revision, and only makes the restart that it owes.
	Stays bool

	// subject is that of the dry run which covers the route, and objection one that may pass.
	subject   string
	objection Objection
}

// InPlace reports whether the pod stays.
func (r *Route) InPlace() bool { return r.Method == Metadata || r.Method == Restart }

func (r *Route) resizes() bool { return len(r.Change.Resources) > 0 || r.Change.HasPodResources() }

// Router finds pods' routes. It does so on first use, since most plans need none, and each costs dry runs.
type Router struct {
	workload *Workload
	goal     *Goal
	// targetImages are those that admission puts in the place of the target's, by container.
	targetImages map[string]string

	byRevision map[*revision.Revision]*Route
	byPod      []*Route
}

func newRouter(workload *Workload, goal *Goal, pods int) *Router {
	return &Router{
		workload:     workload,
		goal:         goal,
		targetImages: workload.Inquiry.admittedImages(goal.Target),
		byRevision:   map[*revision.Revision]*Route{},
		byPod:        make([]*Route, pods),
	}
}

// Of returns an old pod's route. It compares each pair of revisions once, and then fits the change to the pod.
func (r *Router) Of(pod *Pod) *Route {
	if route := r.byPod[pod.index]; route != nil {
		return route
	}
	route, known := r.byRevision[pod.Revision]
	if !known {
		route = r.fromRevision(pod.Revision)
		r.byRevision[pod.Revision] = route
	}
	if route.Method == Restart {
		route = r.fitToPod(*route, pod)
	}
	r.byPod[pod.index] = route
	return route
}

// Effect is what a route in place does to the pod's containers.
func (r *Router) Effect(pod *Pod, route *Route) inplace.Effect {
	return r.target(pod, route).EffectOn(pod.Pod)
}

func (r *Router) target(pod *Pod, route *Route) inplace.Target {
	target := r.workload.target(pod, r.destination(pod, route), route.Change)
	if route.Stays {
		target.AdmittedImages = inplace.AdmittedImages(pod.Pod)
	}
	return withConfigurationRecord(withOwedRestart(target, pod), pod)
}

// destination is the revision at the end of the route.
func (r *Router) destination(pod *Pod, route *Route) *revision.Revision {
	if route.Stays {
		return pod.Revision
	}
	return r.goal.Target
}

// fromRevision returns the route of a revision's pods, before any of them is looked at.
func (r *Router) fromRevision(from *revision.Revision) *Route {
	to := r.goal.Target
	if !hasTemplate(from) {
		return r.notInPlace("its revision is missing or unreadable")
	}
	if r.goal.Strategy == ReCreate {
		field := cmp.Or(podtemplate.FirstDifference(&from.Template.Spec, &to.Template.Spec), "metadata")
		return r.notInPlace(field + " changed and updateStrategy.type is ReCreate")
	}
	if _, err := r.workload.Diffs.between(from.Template, to.Template); err != nil {
		return r.notInPlace(err.Error())
	}
	change, err := r.workload.changeBetween(from, to)
	if err != nil {
		return r.notAsAdmitted(err)
	}
	if field := r.staleVariable(change); field != "" {
		return r.notInPlace(field + " reads a label or annotation that changes, and its container cannot be restarted")
	}

	route := &Route{
		Method:  Restart,
		Change:  change,
		subject: from.Name + " to " + to.Name,
	}
	if objection := r.workload.Inquiry.answers.Creations[from.Name]; !objection.Final {
		route.objection = objection
	}
	return route
}

// staleVariable finds a variable that the change feeds, in a run-once or an injected container.
func (r *Router) staleVariable(change inplace.Change) string {
	template := r.goal.Target.Template
	spec := &cmp.Or(r.workload.Inquiry.askNewPod(r.goal.Target), template).Spec
	restartable := podstate.LongRunning(&template.Spec)
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if slices.ContainsFunc(restartable, func(c *corev1.Container) bool { return c.Name == container.Name }) {
			continue
		}
		for i, env := range container.Env {
			if podtemplate.ReadsKey(env, change.Labels, change.Annotations) {
				return fmt.Sprintf("%s.env[%d]", podstate.FieldOf(spec, container.Name), i)
			}
		}
	}
	return ""
}

// fitToPod turns the route between two revisions into that of one pod.
func (r *Router) fitToPod(route Route, pod *Pod) *Route {
	if cause := AbandonedCause(pod.Pod, r.goal.Target); cause != "" {
		return r.notInPlace(cause)
	}
	if pod.Owed != nil && pod.Owed.NewPod != "" {
		return r.notInPlace(pod.Owed.NewPod)
	}
	effect := r.Effect(pod, &route)
	// A draining pod has yet to get what its label says, and the record of that may be lost.
	disturbs := effect.Disturbs() || pod.Progress.Phase == inplace.PhaseDraining
	change, widened, err := r.fitToLivePod(route.Change, pod, disturbs)
	if err != nil {
		return r.notAsAdmitted(err)
	}
	if widened {
		route.Change = change
		effect = r.Effect(pod, &route)
	}

	// An update that ended as it was may have left the new resources in the pod's spec alone.
	hasThemInSpec := route.resizes() && !effect.Resizes && !pod.Updating()
	if hasThemInSpec && podstate.Is(pod.Pod, corev1.PodResizePending, corev1.ConditionTrue) {
		return r.notInPlace("its node has not made an earlier resize")
	}
	if !effect.Disturbs() {
		route.Method = Metadata
	} else if cause := r.obstacleTo(pod, &route); cause != "" {
		return r.notInPlace(cause)
	}
	objection := r.askAboutUpdate(pod, &route)
	if objection.Final {
		return r.notInPlace(objection.Cause)
	}
	route.objection = cmp.Or(route.objection, objection)
	return &route
}

// obstacleTo says why a change that disturbs the pod should not be made in place, or "".
func (r *Router) obstacleTo(pod *Pod, route *Route) string {
	to, target := r.destination(pod, route), r.target(pod, route)
	effect := target.EffectOn(pod.Pod)
	if len(effect.Restarts) > 0 && r.workload.goesUndrained(pod) && r.newPodHasGate(to) {
		return "it has no readiness gate to be drained by, and a new pod gets one"
	}
	return r.restartObstacle(pod, target, effect)
}

func (r *Router) newPodHasGate(of *revision.Revision) bool {
	newPod := cmp.Or(r.workload.Inquiry.askNewPod(of), of.Template)
	return podstate.HasGate(&corev1.Pod{Spec: newPod.Spec}, v1alpha1.InPlaceUpdateReady)
}

// restartObstacle says why the pod's containers should not be restarted or resized where they are, or "".
func (r *Router) restartObstacle(pod *Pod, target inplace.Target, effect inplace.Effect) string {
	if err := inplace.Check(pod.Pod, target); err != nil {
		return err.Error()
	}
	newPod := r.workload.Inquiry.askNewPod(r.goal.Target)
	if newPod != nil && effect.RestartAnnotation != "" {
		if field := podtemplate.ConfigurationReadOnce(&newPod.Spec); field != "" {
			return fmt.Sprintf("%s, which admission adds, reads configuration once, so %s needs a new pod",
				field, effect.RestartAnnotation)
		}
	}
	if effect.NeedsDaemon == "" || pod.Spec.NodeName == "" {
		return ""
	}
	if daemon := r.workload.Pulls.daemonOn(pod.Spec.NodeName); daemon == nil || !daemon.RestartsContainers {
		return effect.NeedsDaemon + " needs a container restart, and the pod's node has no daemon to make it"
	}
	// Speed is no reason to stop an InPlaceOnly rollout, or to delete a pod's claims.
	if r.goal.Strategy == InPlaceOnly || r.workload.ReplacingLosesData {
		return ""
	}
	if name := inplace.WouldBackOff(pod.Pod, target, r.workload.Now); name != "" {
		return "container " + name + " has restarted in the last ten minutes, " +
			"so the kubelet would back off from starting it again"
	}
	return ""
}

// askAboutUpdate returns what stands against this pod's update. A pod that has met an objection is tried on its own.
func (r *Router) askAboutUpdate(pod *Pod, route *Route) Objection {
	// The admission gate waits for that answer. Without it, a trial could take a sound update for an unsound one.
	to := r.destination(pod, route)
	if r.workload.Inquiry.answers.Unanswered(to) != "" {
		return Objection{}
	}
	r.proposeTrial(route.subject, pod, route)
	objections := r.workload.Inquiry.answers.Updates
	if len(objections) == 0 {
		return Objection{}
	}
	subject := PodSubject(pod.Pod, to.Name)
	own, objected := objections[subject]
	if objected {
		r.proposeTrial(subject, pod, route)
	}
	return cmp.Or(own, objections[route.subject])
}

// proposeTrial offers the pod for a dry run of its update.
func (r *Router) proposeTrial(subject string, pod *Pod, route *Route) {
	inquiry := r.workload.Inquiry
	if !inquiry.wantsTrial(subject, pod) {
		return
	}
	isRewritten := func(written *corev1.Container) bool {
		_, changes := route.Change.Images[written.Name]
		live := podstate.Container(&pod.Spec, written.Name)
		return changes && live != nil && live.Image != written.Image
	}
	written := podstate.LongRunning(&pod.Revision.Template.Spec)
	inquiry.trials[subject] = Trial{
		Subject:         subject,
		RevisionSubject: route.subject,
		Pod:             pod.Pod,
		Target:          r.target(pod, route),
		NewPodKnown:     inquiry.answers.NewPods[r.destination(pod, route).Name] != nil,
		Rewritten:       !pod.Updating() && slices.ContainsFunc(written, isRewritten),
	}
}

func (r *Router) notInPlace(cause string) *Route {
	if r.goal.Strategy == InPlaceOnly {
		return &Route{Method: Blocked, Cause: cause}
	}
	return &Route{Method: Replace, Cause: cause}
}

// notAsAdmitted rests on dry runs, so they are repeated for as long as it blocks the rollout.
func (r *Router) notAsAdmitted(difference error) *Route {
	if r.goal.Strategy == InPlaceOnly {
		r.workload.Inquiry.insist()
	}
	return r.notInPlace("admission would build a different pod: " + difference.Error())
}
