package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-project/berth/internal/process/version"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
)

// session is one run of the plugin.
type session struct {
	genericiooptions.IOStreams
	flags *genericclioptions.ConfigFlags
	// output is the value of --output.
	output string

	// connect sets the rest, once the flags are parsed.
	kube      kubernetes.Interface
	berth     versioned.Interface
	namespace string
	// namespaceGiven says that --namespace was passed.
	namespaceGiven bool
}

func (s *session) connect() error {
	if !slices.Contains([]string{formatText, formatJSON, formatYAML}, s.output) {
		return fmt.Errorf("--output is %q, not json or yaml", s.output)
	}
	config, err := s.flags.ToRESTConfig()
	if err != nil {
		return err
	}
	config.QPS = -1
	// The API server takes the field manager from the user agent. By default that is the name of the program's file.
	config.UserAgent = fieldManager + "/" + version.String()

	s.namespace, s.namespaceGiven, err = s.flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	s.kube, err = kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	s.berth, err = versioned.NewForConfig(config)
	return err
}

// connected returns a command's RunE. It connects first, ends the watches that run has started, and escapes the error.
func (s *session) connected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		if err := s.connect(); err != nil {
			return escapedError{err}
		}
		if err := run(ctx, args); err != nil {
			return escapedError{err}
		}
		return nil
	}
}

// setAction is what a command does with a CloneSet. The args are those that follow the set's name.
type setAction func(ctx context.Context, set *v1alpha1.CloneSet, args []string) error

// commandOnSet makes a command whose first argument names a CloneSet.
func (s *session) commandOnSet(use, short string, run setAction) *cobra.Command {
	return &cobra.Command{
		Use:               use,
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.completeSetName,
		RunE: s.connected(func(ctx context.Context, args []string) error {
			set, err := s.berth.AppsV1alpha1().CloneSets(s.namespace).Get(ctx, setName(args[0]), metav1.GetOptions{})
			if err != nil {
				return err
			}
			return run(ctx, set, args[1:])
		}),
	}
}

// setName takes "web", and also "clone/web" or "cloneset.apps.kruise.io/web", as kubectl prints it.
func setName(arg string) string {
	kind, name, found := strings.Cut(arg, "/")
	if found && strings.HasPrefix(strings.ToLower(kind), "clone") {
		return name
	}
	return arg
}

func (s *session) completeSetName(
	cmd *cobra.Command, args []string, prefix string,
) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	// A shell has no place to show an error while it completes.
	names, _ := s.setNamesWithPrefix(cmd.Context(), prefix)
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (s *session) setNamesWithPrefix(ctx context.Context, prefix string) ([]string, error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	list, err := s.berth.AppsV1alpha1().CloneSets(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, set := range list.Items {
		if strings.HasPrefix(set.Name, prefix) {
			names = append(names, set.Name)
		}
	}
	return names, nil
}
