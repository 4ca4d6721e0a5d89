package rollout

// Kind is what one kind of workload adds to a rollout.
type Kind interface {
	// Gates are the kind's own checks. They come before the shared ones.
	Gates() Gates
	// Reorder applies the user's or the kind's order to the old pods, which come in the default order.
	// A strict order lets no serving pod overtake one that has to wait.
	Reorder(old, all Pods) (ordered Pods, strict bool)

	// BeforeRestart is asked once the budget has allowed a restart. It returns an action that must come first,
	// or a wait for a hook, or neither.
	BeforeRestart(pod *Pod) (Action, *Wait)
	// HookDrains reports whether a pod that waits for that hook is held out of service.
	HookDrains() bool
	// Replace returns the action that has the pod replaced: a Recreate, or a step toward one.
	Replace(pod *Pod, cause string) Action
}

// Rollout takes a workload's pods to a goal, in one plan.
type Rollout struct {
	Goal   *Goal
	Routes *Router
	Images *Images

	workload *Workload
	kind     Kind
	active   Pods
}

// New takes all the pods that the workload has classified.
func New(workload Workload, kind Kind, goal *Goal, active Pods) *Rollout {
	routes := newRouter(&workload, goal, len(active))
	return &Rollout{
		Goal:     goal,
		Routes:   routes,
		Images:   newImages(&workload, goal, routes, active),
		workload: &workload,
		kind:     kind,
		active:   active,
	}
}

// UpdatePods plans the updates of the pods that stay, in order of precedence. The queue must be theirs.
func (r *Rollout) UpdatePods(b *Builder, queue Queue) {
	// Even with no old pod, the kind may be about to create one of the target.
	r.workload.Inquiry.restOn(r.Goal.Target)

	r.returnStrandedPods(b, queue.All)
	r.startUpdates(b, queue)
	r.resolveObstacles(b, queue.All)
}

// Configuration is nil unless the workload follows its own.
func (r *Rollout) Configuration() *Configuration { return r.workload.Configuration }
