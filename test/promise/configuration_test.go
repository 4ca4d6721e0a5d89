package promise

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func (s *story) follow(configuration Configuration) {
	s.annotate(berthv1alpha1.FollowConfigAnnotation, "true")
	s.checker.cluster.Configuration = func(pod *corev1.Pod) Configuration {
		if pod.Name != s.pods[0].Name {
			return Configuration{}
		}
		return configuration
	}
}

func parksRestart(pod *corev1.Pod) {
	pod.Annotations = map[string]string{
		v1alpha1.InPlaceUpdateStateAnnotation: `{"restartOnly":true}`,
		v1alpha1.InPlaceUpdateGraceAnnotation: "{}",
	}
}

func TestConfiguration(t *testing.T) {
	expectVerdicts(t, map[string]plot{
		"a pod restarts though nothing has changed": {SameAsNew, func(s *story, planted bool) {
			s.follow(Configuration{Edited: !planted})
			s.editPod(0, byBerth, gate(false), ready(false), parksRestart)
		}},
		"a stale pod is not counted": {Truthful, func(s *story, planted bool) {
			s.follow(Configuration{Edited: true, Stale: planted})
			s.rest()
		}},
		"a stale pod is counted, and never restarted": {SameAsNew, func(s *story, planted bool) {
			s.follow(Configuration{Edited: true, Stale: true})
			s.editSpec(func(spec *v1alpha1.CloneSetSpec) { spec.UpdateStrategy.Paused = !planted })
			s.report(func(status *v1alpha1.CloneSetStatus) {
				status.Configuration = &berthv1alpha1.ConfigurationStatus{StalePods: 1}
				status.Conditions[0].Message = "waiting for a restart"
			})
			s.judge(s.checker.AtRest(func(string) bool { return false }))
		}},
	})
}
