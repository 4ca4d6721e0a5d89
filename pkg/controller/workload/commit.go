package workload

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
)

// refusedCommit remembers that the API server will not let a ReplicaSet have a template.
type refusedCommit struct {
	template *corev1.PodTemplateSpec
	cause    string
}

// causeFor returns "" unless the Deployment is still held with that template.
func (r refusedCommit) causeFor(w plan.Workload) string {
	if r.template == nil || !w.Held() || !plan.SameTemplate(r.template, w.Template) {
		return ""
	}
	return r.cause
}

// commit carries out a Deployment's commit, if there is one. If that is refused, the next plan hands over.
func (s *workloadSync) commit(ctx context.Context, commit *plan.Commit, result *podwriter.Outcome) {
	if commit == nil {
		return
	}
	err := s.writeCommit(ctx, commit)
	if err == nil {
		return
	}
	if apierror.Final(err) {
		s.memory.refusedCommit = refusedCommit{template: s.workload.Template, cause: err.Error()}
	}
	result.FailedToUpdate(v1alpha1.ReasonFailedUpdate, err.Error(), err)
}

func (s *workloadSync) writeCommit(ctx context.Context, commit *plan.Commit) error {
	if len(commit.Clashes) > 0 {
		return s.deleteReplicaSets(ctx, commit.Clashes)
	}
	if err := s.keepHistory(ctx, commit.History); err != nil {
		return fmt.Errorf("creating ReplicaSet %s: %w", commit.History.Name, err)
	}
	if err := s.markSuperseded(ctx, commit.Superseded); err != nil {
		return fmt.Errorf("marking revision %s: %w", commit.Superseded.Name, err)
	}
	if err := s.patchReplicaSet(ctx, commit.Before, commit.After); err != nil {
		return fmt.Errorf("giving ReplicaSet %s the template: %w", commit.Before.Name, err)
	}
	message := "All pods were updated in place, and ReplicaSet " + commit.Before.Name + " now has their template"
	s.events.Normal(s.workload.Object, "UpdatedInPlace", message)
	return nil
}

func (s *workloadSync) deleteReplicaSets(ctx context.Context, replicaSets []*appsv1.ReplicaSet) error {
	for _, rs := range replicaSets {
		err := s.replicaSetClient().Delete(ctx, rs, apiobject.IfUnchanged(rs))
		if apierror.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting the empty ReplicaSet %s: %w", rs.Name, err)
		}
	}
	return nil
}

// keepHistory goes on without the ReplicaSet if it is refused. A rolling update could not create one either.
func (s *workloadSync) keepHistory(ctx context.Context, history *appsv1.ReplicaSet) error {
	if history == nil {
		return nil
	}
	_, err := s.replicaSetClient().Create(ctx, history)
	if apierror.Final(err) || apierror.ExceedsQuota(err) || apierrors.IsAlreadyExists(err) {
		message := "The previous template will be missing from the rollout history: " + err.Error()
		s.events.Warning(s.workload.Object, "FailedKeepHistory", message)
		return nil
	}
	return err
}

// markSuperseded records until when the ReplicaSet may make pods of its old template.
func (s *workloadSync) markSuperseded(ctx context.Context, old *revision.Revision) error {
	if old == nil {
		return nil
	}
	meta := old.ObjectMeta.DeepCopy()
	metav1.SetMetaDataAnnotation(meta, berthv1alpha1.SupersededAtAnnotation, s.clock.Now().UTC().Format(time.RFC3339))
	patch := jsonpatch.For(old).AtVersion(old.ResourceVersion).Add("/metadata/annotations", meta.Annotations)
	_, err := jsonpatch.Send(ctx, s.revisionClient(), patch)
	return err
}

// patchReplicaSet sends only what differs, so that the fields of a newer Kubernetes stay.
func (s *workloadSync) patchReplicaSet(ctx context.Context, before, after *appsv1.ReplicaSet) error {
	data, err := jsonpatch.StrategicAtVersion(before.DeepCopy(), after)
	if err != nil {
		return err
	}
	client := s.replicaSetClient()
	patched, err := client.Patch(ctx, before.Name, types.StrategicMergePatchType, data, metav1.PatchOptions{})
	if err == nil && !plan.SameTemplate(&patched.Spec.Template, &after.Spec.Template) {
		return apierror.Overruled("admission changes it")
	}
	return err
}
