package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podconfig"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// configEdits are what a file does to the ConfigMaps and Secrets that workloads follow, by namespace.
type configEdits map[string][]podconfig.Edit

// dependent is a workload that follows its configuration.
type dependent struct {
	kind            *kind
	namespace, name string
	status          *berthv1alpha1.ConfigurationStatus
}

func (f dependent) follows(object podconfig.Object) bool {
	return slices.ContainsFunc(f.status.Sources, func(source berthv1alpha1.ConfigurationSource) bool {
		return source.Kind == object.Kind && source.Name == object.Name && len(source.Versions) > 0
	})
}

// findConfigEdits returns the edits, and the workloads that follow any of the objects. It reads no other object, so
// whoever follows nothing needs no right to ConfigMaps or Secrets.
func (s *session) findConfigEdits(ctx context.Context, documents []document) (configEdits, []dependent, error) {
	edits := configEdits{}
	listed := map[string][]dependent{}
	var affected []dependent
	for _, doc := range documents {
		namespace := cmp.Or(doc.namespace, s.namespace)
		if _, done := listed[namespace]; !done {
			found, err := s.listFollowers(ctx, namespace)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: looking for the workloads that follow it: %w", doc.place, err)
			}
			listed[namespace] = found
		}
		object := podconfig.Object{Kind: doc.kind.Kind, Name: doc.name}
		others := func(f dependent) bool { return !f.follows(object) }
		followers := slices.DeleteFunc(slices.Clone(listed[namespace]), others)
		if len(followers) == 0 {
			continue
		}
		live, applied, err := s.dryRunApply(ctx, doc)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", doc.place, err)
		}
		edits[namespace] = append(edits[namespace], podconfig.Edit{
			Object: object,
			Before: contentOf(live),
			After:  contentOf(applied),
		})
		affected = append(affected, followers...)
	}
	return edits, affected, nil
}

// contentOf takes a ConfigMap, a Secret or nil.
func contentOf(object apiobject.Object) podconfig.Content {
	switch object := object.(type) {
	case *corev1.ConfigMap:
		return podconfig.OfConfigMap(object)
	case *corev1.Secret:
		return podconfig.OfSecret(object)
	default:
		return podconfig.Content{}
	}
}

// listFollowers passes over a kind that the cluster lacks, and warns of one that the user may not list.
func (s *session) listFollowers(ctx context.Context, namespace string) (followers []dependent, err error) {
	add := func(k *kind, name string, status *berthv1alpha1.ConfigurationStatus) {
		if k != nil && status != nil {
			followers = append(followers, dependent{k, namespace, name, status})
		}
	}
	sets, err := s.berth.AppsV1alpha1().CloneSets(namespace).List(ctx, metav1.ListOptions{})
	if err := s.warnIfForbidden(err); err != nil {
		return nil, err
	}
	for _, set := range sets.Items {
		add(cloneSetKind, set.Name, set.Status.Configuration)
	}
	states, err := s.rollouts.BerthV1alpha1().RolloutStates(namespace).List(ctx, metav1.ListOptions{})
	if err := s.warnIfForbidden(err); err != nil {
		return nil, err
	}
	for _, state := range states.Items {
		add(kindCalled(state.Spec.Workload.Kind), state.Spec.Workload.Name, state.Status.Configuration)
	}
	return followers, nil
}

func (s *session) warnIfForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return printText(s.ErrOut, func(out *textWriter) {
			out.linef("warning: the plan may lack workloads that follow the file's configuration: %v", err)
		})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// supposedIn returns a workload's record of its configuration as it would be after the edits.
func (e configEdits) supposedIn(
	w metav1.Object, template *corev1.PodTemplateSpec, stored *berthv1alpha1.ConfigurationStatus,
) *berthv1alpha1.ConfigurationStatus {
	return podconfig.Supposing(stored, podconfig.UsesOf(&template.Spec), e[w.GetNamespace()], time.Now())
}
