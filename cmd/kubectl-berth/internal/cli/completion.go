package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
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
