package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// listEntry is what status prints for one of many rollouts.
type listEntry struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	progress
}

// listRollouts passes over a kind that the cluster lacks, and warns of one that the user may not list.
// It fails if that leaves none.
func (s *session) listRollouts(ctx context.Context, namespace string) error {
	lists := []func(context.Context, string) ([]listEntry, error){s.listCloneSets, s.listStates}
	entries := []listEntry{}
	var refusals []error
	listed := false
	for _, list := range lists {
		found, err := list(ctx, namespace)
		switch {
		case err == nil:
			listed = true
			entries = append(entries, found...)
		case apierrors.IsForbidden(err):
			refusals = append(refusals, err)
		case !apierrors.IsNotFound(err):
			return err
		}
	}
	if !listed {
		noCRD := errors.New("the cluster has neither the CloneSet nor the RolloutState CRD")
		return cmp.Or[error](utilerrors.NewAggregate(refusals), noCRD)
	}

	slices.SortFunc(entries, func(a, b listEntry) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	if err := s.printList(entries, namespace == metav1.NamespaceAll); err != nil {
		return err
	}
	return printText(s.ErrOut, func(out *textWriter) {
		for _, refusal := range refusals {
			out.linef("warning: the list is incomplete: %v", refusal)
		}
	})
}

func (s *session) listCloneSets(ctx context.Context, namespace string) ([]listEntry, error) {
	list, err := s.berth.AppsV1alpha1().CloneSets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var entries []listEntry
	for _, set := range list.Items {
		entries = append(entries, listEntry{
			Namespace: set.Namespace,
			Kind:      cloneSetKind.Kind,
			Name:      set.Name,
			progress:  cloneSet{&set}.progress(),
		})
	}
	return entries, nil
}

func (s *session) listStates(ctx context.Context, namespace string) ([]listEntry, error) {
	list, err := s.rollouts.BerthV1alpha1().RolloutStates(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	generations := s.generationsOfWorkloads(ctx, namespace, list.Items)
	var entries []listEntry
	for _, state := range list.Items {
		if state.Spec.Workload.Kind == cloneSetKind.Kind {
			continue // the set is listed itself
		}
		generation := state.Status.WorkloadGeneration
		if owner := metav1.GetControllerOf(&state); owner != nil {
			generation = max(generation, generations[owner.UID])
		}
		entries = append(entries, listEntry{
			Namespace: state.Namespace,
			Kind:      state.Spec.Workload.Kind,
			Name:      state.Spec.Workload.Name,
			progress:  progressOfState(&state.Status, generation),
		})
	}
	return entries, nil
}

// generationsOfWorkloads tells a state that is out of date: while Berth is down, that of a held Deployment still says
// Complete. It leaves out the kinds that cannot be listed.
func (s *session) generationsOfWorkloads(
	ctx context.Context, namespace string, states []berthv1alpha1.RolloutState,
) map[types.UID]int64 {
	generations := map[types.UID]int64{}
	for _, k := range kinds {
		isOfKind := func(state berthv1alpha1.RolloutState) bool { return state.Spec.Workload.Kind == k.Kind }
		if !k.isBuiltIn() || !slices.ContainsFunc(states, isOfKind) {
			continue
		}
		list, err := s.metadata.Resource(k.resource()).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, object := range list.Items {
			generations[object.UID] = object.Generation
		}
	}
	return generations
}

// printList uses no colour, whose codes would shift the columns.
func (s *session) printList(entries []listEntry, withNamespaces bool) error {
	return s.print(entries, func(out *textWriter) {
		namespaceCell := func(text string) styled {
			if !withNamespaces {
				return ""
			}
			return styled(escape(text) + "\t")
		}
		out.linef("%sNAME\tUPDATED\tREADY\tREASON\tMESSAGE", namespaceCell("NAMESPACE"))
		for _, e := range entries {
			out.linef("%s%s/%s\t%d/%d\t%d/%d\t%s\t%s", namespaceCell(e.Namespace), strings.ToLower(e.Kind), e.Name,
				e.UpdatedAvailable, e.Desired, e.Ready, e.Replicas, e.Reason, e.Message)
		}
	})
}
