package promise

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// Configuration is how a pod stands to the ConfigMaps and Secrets that it uses.
type Configuration struct {
	// Edited says that the content has changed at some time.
	Edited bool
	// Stale says that a container has read other content than the present, and that Berth could know.
	Stale bool
	// Bad says that a container has read a value which keeps it from getting ready.
	Bad bool
	// Missing says that an object which it needs in order to start is gone.
	Missing bool
}

func restartRequested(pod *corev1.Pod) bool {
	return pod.Annotations[berthv1alpha1.RestartRequestAnnotation] != ""
}

// mayOweRestart reports whether something other than its revision may call for a restart of the pod.
func (c *Checker) mayOweRestart(w write) bool {
	follows := w.allowed(func(t terms) bool { return t.followsConfig })
	return w.mayHaveSeen(restartRequested) || (follows && c.cluster.Configuration(w.before).Edited)
}

// keepsRevision reports whether the write begins a restart that Berth says is no update.
func (w write) keepsRevision() bool {
	record := w.after.Annotations[v1alpha1.InPlaceUpdateStateAnnotation]
	parked := w.after.Annotations[v1alpha1.InPlaceUpdateGraceAnnotation]
	parks := parked != "" && parked != w.before.Annotations[v1alpha1.InPlaceUpdateGraceAnnotation]
	return w.closesGate() && parks && strings.Contains(record, `"restartOnly":true`)
}

// checkRestartOnly judges a write that takes a pod for a restart, and reports whether it is one.
// Partitions and pulls do not concern those.
func (c *Checker) checkRestartOnly(w write) (isOne bool, err error) {
	if w.keepsRevision() && !c.mayOweRestart(w) {
		return true, Broken(SameAsNew, "%s is restarted, though nothing that it uses has changed", w.after.Name)
	}
	leadsToOne := w.removes() || w.enters(v1alpha1.LifecycleStatePreparingUpdate)
	return w.keepsRevision() || (leadsToOne && c.mayOweRestart(w)), nil
}

// withConfiguration adds the obstacles that configuration makes.
func (c *Checker) withConfiguration(o obstacles, s *set, pods []*corev1.Pod) obstacles {
	follows := s.latestTerms().followsConfig
	missing := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return c.cluster.Configuration(pod).Missing })
	o.lacksConfiguration = follows && c.cluster.Configuration(&corev1.Pod{Spec: s.latestTerms().template.Spec}).Missing
	o.updatesHeld = o.updatesHeld || (follows && missing) || o.lacksConfiguration
	repairs := follows && !o.updatesHeld && !o.badTarget && !o.unreadable

	o.misconfigured = map[string]bool{}
	for _, pod := range pods {
		config := c.cluster.Configuration(pod)
		getsRepaired := config.Stale && repairs
		if config.Missing || (config.Bad && !getsRepaired) {
			o.misconfigured[pod.Name] = true
		}
	}
	return o
}

// restartGapsOf returns none unless some pod has yet to restart for its configuration or on request.
func (c *Checker) restartGapsOf(s *set, pods []*corev1.Pod, o obstacles) []gap {
	t := s.latestTerms()
	isStale := func(pod *corev1.Pod) bool { return t.followsConfig && c.cluster.Configuration(pod).Stale }
	stale := count(pods, isStale)
	if stale > s.report.stalePods {
		return []gap{{Truthful, "more of its pods have stale configuration than it counts", false}}
	}
	if s.report.stalePods == 0 && !slices.ContainsFunc(pods, restartRequested) {
		return nil
	}
	noBudget := o.exhaustBudget() || (t.unavailable == 0 && s.report.says(berthv1alpha1.ReasonInvalidBudget))
	return []gap{{SameAsNew, "some pod has yet to restart", noBudget || o.updatesHeld}}
}

func stalePodsIn(status *berthv1alpha1.ConfigurationStatus) int {
	if status == nil {
		return 0
	}
	return int(status.StalePods)
}
