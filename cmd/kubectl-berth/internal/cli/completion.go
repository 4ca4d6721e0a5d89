package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// completeWorkload offers the kinds and the CloneSets, and after a kind its objects.
func (s *session) completeWorkload(
	cmd *cobra.Command, args []string, typed string,
) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	// A shell has no place to show an error while it completes.
	names, _ := s.argumentsBeginningWith(cmd.Context(), typed)

	var kindNames []string
	for _, k := range kinds {
		if name := k.singular() + "/"; strings.HasPrefix(name, typed) && name != typed {
			kindNames = append(kindNames, name)
		}
	}
	if len(kindNames) == 0 {
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return slices.Concat(names, kindNames), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// argumentsBeginningWith keeps the kind as it was typed: "deploy/w" gives "deploy/web".
func (s *session) argumentsBeginningWith(ctx context.Context, typed string) ([]string, error) {
	k, prefix, err := parseArgument(typed)
	if err != nil {
		return nil, err
	}
	if err := s.connect(); err != nil {
		return nil, err
	}
	list, err := s.metadata.Resource(k.resource()).Namespace(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var arguments []string
	for _, object := range list.Items {
		if rest, matches := strings.CutPrefix(object.Name, prefix); matches {
			arguments = append(arguments, typed+rest)
		}
	}
	return arguments, nil
}

// candidates lists what a flag or an argument can be, given the arguments so far. A tab precedes a description.
type candidates func(ctx context.Context, args []string) ([]string, error)

// completing completes the last item of a comma-separated list.
func (s *session) completing(list candidates) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if err := s.connect(); err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		all, _ := list(cmd.Context(), args) // a shell has no place for an error
		earlier := typed[:strings.LastIndexByte(typed, ',')+1]
		var offers []string
		for _, candidate := range all {
			if offer := earlier + candidate; strings.HasPrefix(offer, typed) {
				offers = append(offers, offer)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeSetImage offers a workload, and then CONTAINER= for each of its containers.
func (s *session) completeSetImage(
	cmd *cobra.Command, args []string, typed string,
) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return s.completeWorkload(cmd, args, typed)
	}
	offers, directive := s.completing(s.containerNames)(cmd, args, typed)
	for i := range offers {
		offers[i] += "="
	}
	return offers, directive | cobra.ShellCompDirectiveNoSpace
}

func (s *session) workloadNamedFirst(ctx context.Context, args []string) (workload, error) {
	if len(args) == 0 {
		return nil, errors.New("no workload is named yet")
	}
	return s.readWorkload(ctx, args[0])
}

func (s *session) containerNames(ctx context.Context, args []string) (names []string, err error) {
	w, err := s.workloadNamedFirst(ctx, args)
	if err != nil {
		return nil, err
	}
	template, err := w.template()
	if err != nil {
		return nil, err
	}
	for _, container := range slices.Concat(template.Spec.Containers, template.Spec.InitContainers) {
		names = append(names, escape(container.Name))
	}
	return names, nil
}

func (s *session) podNames(ctx context.Context, args []string) (names []string, err error) {
	w, err := s.workloadNamedFirst(ctx, args)
	if err != nil {
		return nil, err
	}
	report, _, err := s.readStatus(ctx, w)
	if err != nil {
		return nil, err
	}
	for _, pod := range report.Pods {
		names = append(names, pod.Name)
	}
	return names, nil
}

func (s *session) revisionNumbers(ctx context.Context, args []string) (numbers []string, err error) {
	w, err := s.workloadNamedFirst(ctx, args)
	if err != nil {
		return nil, err
	}
	h, err := w.history(ctx, s)
	if err != nil {
		return nil, err
	}
	for _, r := range decodable(h.revisions) {
		images := strings.Join(h.entryFor(r).Images, ",")
		numbers = append(numbers, fmt.Sprint(r.Revision, "\t", escape(images)))
	}
	return numbers, nil
}

func (s *session) nodeNames(ctx context.Context, _ []string) (names []string, err error) {
	nodes, err := s.metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, node := range nodes.Items {
		names = append(names, node.Name)
	}
	return names, nil
}
