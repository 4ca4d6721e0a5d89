package promise

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// startNode gives node0 the startup taint, under a job that never ends.
func (s *story) startNode() *corev1.Node {
	s.editJob(func(job *v1alpha1.ImagePullJob) { job.Spec.CompletionPolicy.Type = v1alpha1.Never })
	node := s.checker.nodes["node0"].DeepCopy()
	node.CreationTimestamp = metav1.NewTime(s.now)
	node.Spec.Taints = []corev1.Taint{{Key: v1alpha1.StartupTaint}}
	s.store(node, byOthers)
	return node.DeepCopy()
}

func TestStartupTaintAndRegistryLimit(t *testing.T) {
	expectVerdicts(t, map[string]plot{
		"a node is let go without its image": {Startup, func(s *story, planted bool) {
			node := s.startNode()
			s.setPull(0, either(planted, v1alpha1.ImagePhasePulling, v1alpha1.ImagePhaseSucceeded))
			node.Spec.Taints = nil
			s.store(node, byBerth)
		}},
		"a node is let go before its time": {Startup, func(s *story, planted bool) {
			node := s.startNode()
			s.wait(either(planted, startupTimeout-time.Second, startupTimeout))
			node.Spec.Taints = nil
			s.store(node, byBerth)
		}},
		"Berth adds the taint": {Startup, func(s *story, planted bool) {
			node := s.checker.nodes["node0"].DeepCopy()
			node.Spec.Taints = []corev1.Taint{{Key: v1alpha1.StartupTaint}}
			s.store(node, either(planted, byBerth, byOthers))
		}},
		"a node keeps the taint for good": {Startup, func(s *story, planted bool) {
			node := s.startNode()
			node.Spec.Taints = either(planted, node.Spec.Taints, nil)
			s.store(node, byOthers)
			s.judge(s.checker.startupAtRest())
		}},
		"a pull beyond the registry's limit": {RegistryLimit, func(s *story, planted bool) {
			s.checker.cluster.RegistryLimit = either(planted, 1, 2)
			s.setParallelism(2)
			s.setPull(0, v1alpha1.ImagePhasePulling)
			s.setPull(1, v1alpha1.ImagePhasePulling)
		}},
	})
}
