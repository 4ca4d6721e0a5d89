// Package cli is kubectl berth.
package cli

import (
	"context"
	"fmt"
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
	flags  *genericclioptions.ConfigFlags
	output string

	kube      kubernetes.Interface
	berth     versioned.Interface
	namespace string
	// namespaceGiven says that --namespace was passed.
	namespaceGiven bool
	// following says that what is listed is also watched.
	following bool
	nodeImage func(name string) *v1alpha1.NodeImage
}

// New returns the root command.
func New(streams genericiooptions.IOStreams) *cobra.Command {
	s := &session{IOStreams: streams, flags: genericclioptions.NewConfigFlags(true)}
	root := &cobra.Command{
		Use: "kubectl-berth", Short: "Drive and watch CloneSet rollouts and image pulls", Version: version.String(), SilenceUsage: true,
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl berth"},
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetErrPrefix("error:")
	s.flags.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringVarP(&s.output, "output", "o", "", "json or yaml instead of text.")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))

	set := &cobra.Command{Use: "set", Short: "Change a CloneSet's template"}
	set.AddCommand(s.setImageCommand())
	root.AddCommand(s.statusCommand(), s.planCommand(), s.historyCommand(), s.undoCommand(),
		s.pauseCommand(true), s.pauseCommand(false), s.restartCommand(), set, s.pullCommand())
	return root
}

func (s *session) connect() error {
	if s.output != "" && s.output != "json" && s.output != "yaml" {
		return fmt.Errorf("--output is %q, not json or yaml", s.output)
	}
	config, err := s.flags.ToRESTConfig()
	if err != nil {
		return err
	}
	config.QPS = -1
	// The API server takes the field manager from this. By default it is the name of the program's file.
	config.UserAgent = fieldManager + "/" + version.String()
	if s.namespace, s.namespaceGiven, err = s.flags.ToRawKubeConfigLoader().Namespace(); err != nil {
		return err
	}
	if s.kube, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	s.berth, err = versioned.NewForConfig(config)
	return err
}

// connected wraps a command's work.
func (s *session) connected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		err := s.connect()
		if err == nil {
			s.nodeImage = s.nodeImageLookup(ctx)
			err = run(ctx, args)
		}
		if err != nil {
			return escapedError{err}
		}
		return nil
	}
}

// onSet makes a command whose first argument is a CloneSet, as NAME or as kubectl prints it.
func (s *session) onSet(use, short string, run func(ctx context.Context, set *v1alpha1.CloneSet, rest []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: s.completeSets,
		RunE: s.connected(func(ctx context.Context, args []string) error {
			name := args[0]
			if kind, rest, found := strings.Cut(name, "/"); found && strings.HasPrefix(strings.ToLower(kind), "clone") {
				name = rest
			}
			set, err := s.berth.AppsV1alpha1().CloneSets(s.namespace).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return run(ctx, set, args[1:])
		}),
	}
}

func (s *session) completeSets(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 || s.connect() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if list, err := s.berth.AppsV1alpha1().CloneSets(s.namespace).List(cmd.Context(), metav1.ListOptions{}); err == nil {
		for _, set := range list.Items {
			if strings.HasPrefix(set.Name, prefix) {
				names = append(names, set.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
