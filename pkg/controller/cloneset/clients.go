package cloneset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

func (p *pass) podClient() ownwrites.Client[*corev1.Pod] {
	return ownwrites.Client[*corev1.Pod]{API: p.kube.CoreV1().Pods(p.set.Namespace), Ledger: p.memory.pods}
}

func (p *pass) claimClient() ownwrites.Client[*claim] {
	return ownwrites.Client[*claim]{API: p.kube.CoreV1().PersistentVolumeClaims(p.set.Namespace), Ledger: p.memory.claims}
}

func (p *pass) revisionClient() ownwrites.Client[*appsv1.ControllerRevision] {
	return ownwrites.Client[*appsv1.ControllerRevision]{API: p.kube.AppsV1().ControllerRevisions(p.set.Namespace), Ledger: p.memory.revisions}
}
