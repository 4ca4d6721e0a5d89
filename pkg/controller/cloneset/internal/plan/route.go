package plan

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// method is how an old pod reaches the update revision.
type method int

const (
	relabel method = iota // in place, with no container touched
	restart               // in place, with a container restarted or resized
	replace
	blocked // it would have to be replaced, which the strategy forbids
)

type route struct {
	method method
	change inplace.Change
	cause  string // why not in place
	// containers are the update revision's that get new images, by name.
	containers []*corev1.Container
	// subject is that of the dry run which covers the route, and hold an objection to it that may pass.
	subject string
	hold    Objection
}

// Diffs holds the change between pairs of templates, or why there is none.
type Diffs map[[2]*corev1.PodTemplateSpec]diff

type diff struct {
	change inplace.Change
	err    error
}

func (d Diffs) between(from, to *corev1.PodTemplateSpec) (inplace.Change, error) {
	pair := [2]*corev1.PodTemplateSpec{from, to}
	if _, known := d[pair]; !known {
		change, err := inplace.DefaultChange(from, to)
		d[pair] = diff{change, err}
	}
	return d[pair].change, d[pair].err
}

// routeOf compares each pair of revisions once, and then sees what the change does to this pod.
func (p *planner) routeOf(m *member) *route {
	if m.route == nil {
		r, known := p.routes[m.revision]
		if !known {
			r = new(p.routeFrom(m.revision))
			p.routes[m.revision] = r
		}
		if r.method == restart {
			r = new(p.fit(*r, m))
		}
		m.route = r
	}
	return m.route
}

// fit turns the route between two revisions into that of one pod.
func (p *planner) fit(r route, m *member) route {
	if cause := abandonedCause(m.Pod, p.Update); cause != "" {
		return p.notInPlace(cause)
	}
	target := p.target(p.Update, r.change)
	effect := target.EffectOn(m.Pod)
	change, widened, err := p.fitToLivePod(r.change, m, effect.Disturbs())
	if err != nil {
		return p.notAsAdmitted(err)
	}
	if widened {
		r.change, r.containers = change, p.containersOf(change)
		target.Change = change
		effect = target.EffectOn(m.Pod)
	}
	if !effect.Disturbs() {
		r.method = relabel
	} else if cause := p.restartObstacle(m, target, effect); cause != "" {
		return p.notInPlace(cause)
	}
	objection := p.objectionTo(m, &r)
	if objection.Final {
		return p.notInPlace(objection.Cause)
	}
	r.hold = cmp.Or(r.hold, objection)
	return r
}

// restartObstacle says why the pod's containers should not be restarted or resized where they are, or "".
func (p *planner) restartObstacle(m *member, target inplace.Target, effect inplace.Effect) string {
	if err := inplace.Check(m.Pod, target); err != nil {
		return err.Error()
	}
	if newPod := p.newPodOf(p.Update); newPod != nil && effect.RestartAnnotation != "" {
		if field := podtemplate.ConfigurationReadOnce(&newPod.Spec); field != "" {
			return fmt.Sprintf("%s, which admission adds, reads configuration once, so %s needs a new pod", field, effect.RestartAnnotation)
		}
	}
	if effect.NeedsDaemon == "" || m.Spec.NodeName == "" {
		return ""
	}
	if !p.hasDaemon(m.Spec.NodeName) {
		return effect.NeedsDaemon + " needs a container restart, and the pod's node has no daemon to make it"
	}
	// Speed is no reason to stop an InPlaceOnly rollout, or to delete a pod's claims.
	mayPreferNewPod := !p.inPlaceOnly() && (len(p.Set.Spec.VolumeClaimTemplates) == 0 || p.options.retainClaims)
	if name := inplace.WouldBackOff(m.Pod, target, p.now); name != "" && mayPreferNewPod {
		return fmt.Sprintf("container %s has restarted in the last ten minutes, so the kubelet would back off from starting it again", name)
	}
	return ""
}

func (p *planner) hasDaemon(node string) bool {
	if p.Pulls == nil {
		return false
	}
	_, nodeImage := p.Pulls.Node(node)
	return nodeImage != nil && nodeImage.Status.Daemon != nil && nodeImage.Status.Daemon.RestartsContainers
}

func (p *planner) routeFrom(from *revision.Revision) route {
	if from == nil || from.Template == nil {
		return p.notInPlace("its revision is missing or unreadable")
	}
	if t := p.Set.Spec.UpdateStrategy.Type; t == v1alpha1.RecreateCloneSetUpdateStrategyType || t == "" {
		field := podtemplate.FirstDifference(&from.Template.Spec, &p.Update.Template.Spec)
		if field == "" {
			field = "metadata"
		}
		return route{method: replace, cause: fmt.Sprintf("%s changed and updateStrategy.type is ReCreate", field)}
	}
	if _, err := p.Diffs.between(from.Template, p.Update.Template); err != nil {
		return p.notInPlace(err.Error())
	}
	change, err := p.changeBetween(from, p.Update)
	if err != nil {
		return p.notAsAdmitted(err)
	}
	if field := p.staleVariable(change); field != "" {
		return p.notInPlace(field + " reads a label or annotation that changes, and its container cannot be restarted")
	}
	r := route{method: restart, change: change, containers: p.containersOf(change), subject: from.Name + " to " + p.Update.Name}
	if objection := p.Admission.Creations[from.Name]; !objection.Final {
		r.hold = objection
	}
	return r
}

// steersInjector matches keys such as sidecar.istio.io/inject. It stands in when no dry run can show their effect.
var steersInjector = regexp.MustCompile(`(?i)inject|sidecar`)

// changeBetween compares the pods that admission builds from two revisions, as far as those are known.
func (p *planner) changeBetween(from, to *revision.Revision) (inplace.Change, error) {
	before, after := p.newPodOf(from), p.newPodOf(to)
	if before != nil && after != nil && !p.Admission.Unsteady {
		change, err := p.Diffs.between(before, after)
		for _, name := range slices.Sorted(maps.Keys(change.Images)) {
			if podstate.Container(&to.Template.Spec, name) == nil {
				return change, fmt.Errorf("container %s would have the image %s", name, change.Images[name])
			}
		}
		return change, err
	}

	change, err := p.Diffs.between(from.Template, to.Template)
	if err != nil {
		return change, err
	}
	if after == nil {
		keys := slices.Concat(slices.Sorted(maps.Keys(change.Labels)), slices.Sorted(maps.Keys(change.Annotations)))
		if i := slices.IndexFunc(keys, steersInjector.MatchString); i >= 0 {
			return change, fmt.Errorf("%s may steer an injector, and no dry run can tell", keys[i])
		}
		return change, nil
	}
	change.Images = maps.Clone(change.Images)
	for name, image := range change.Images {
		change.Images[name] = cmp.Or(imageIn(after, name), image)
	}
	return change, nil
}

// staleVariable finds a variable that the change feeds, in a run-once or an injected container.
func (p *planner) staleVariable(change inplace.Change) string {
	spec := &cmp.Or(p.newPodOf(p.Update), p.Update.Template).Spec
	restartable := podstate.LongRunning(&p.Update.Template.Spec)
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

func (p *planner) containersOf(change inplace.Change) (containers []*corev1.Container) {
	for _, name := range slices.Sorted(maps.Keys(change.Images)) {
		containers = append(containers, podstate.Container(&p.Update.Template.Spec, name))
	}
	return containers
}

func (p *planner) inPlaceOnly() bool {
	return p.Set.Spec.UpdateStrategy.Type == v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType
}

func (p *planner) notInPlace(cause string) route {
	if p.inPlaceOnly() {
		return route{method: blocked, cause: cause}
	}
	return route{method: replace, cause: cause}
}

// notAsAdmitted rests on dry runs, so they are repeated for as long as it blocks the rollout.
func (p *planner) notAsAdmitted(difference error) route {
	p.plan.inquiry.due = p.plan.inquiry.due || p.inPlaceOnly()
	return p.notInPlace("admission would build a different pod: " + difference.Error())
}

func (p *planner) target(to *revision.Revision, change inplace.Change) inplace.Target {
	hooks, now, keepManagedFields := p.hooks, p.now, p.options.keepManagedFields || !p.ClearManagedFields
	return inplace.Target{
		Revision: to.Name, Template: to.Template, Change: change, GracePeriod: p.limits.grace, NoDrain: p.options.noDrain,
		AdmittedImages: p.admittedImagesOf(to), RestartOn: p.options.restartOn,
		Decorate: func(pod *corev1.Pod, phase inplace.Phase) {
			// The state changes together with the revision. A label in a write before that would keep the kubelet busy.
			if phase != inplace.PhaseDraining || pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == revision.Hash(to.Name) {
				hooks.followUpdate(pod, phase, now)
			}
			if phase == inplace.PhaseRestarting && !keepManagedFields {
				clearRoutineManagers(pod)
			}
		},
	}
}

// ownTarget is the revision that the pod's label names.
func (p *planner) ownTarget(m *member) inplace.Target {
	if m.revision != nil {
		return p.target(m.revision, inplace.Change{})
	}
	missing := &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: m.Labels[appsv1.ControllerRevisionHashLabelKey]}}
	return p.target(&revision.Revision{ControllerRevision: missing}, inplace.Change{})
}

// resumeTarget adds what a pod whose annotations were lost was most likely doing: the
// change from its previous revision, or at least its metadata.
func (p *planner) resumeTarget(m *member) inplace.Target {
	target := p.ownTarget(m)
	target.Abandon = m.progress.Abandoned
	previous := p.previousRevisionOf(m)
	if target.Template == nil || !decoded(previous) {
		return target
	}
	var err error
	target.Change, err = p.Diffs.between(previous.Template, target.Template)
	if err != nil {
		from := &corev1.PodTemplateSpec{ObjectMeta: previous.Template.ObjectMeta}
		target.Change, _ = inplace.DefaultChange(from, &corev1.PodTemplateSpec{ObjectMeta: target.Template.ObjectMeta})
	}
	return target
}
