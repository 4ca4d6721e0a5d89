// Package plugin is kubectl berth.
package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/internal/version"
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
		if err := s.connect(); err != nil {
			return err
		}
		return run(cmd.Context(), args)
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

// print writes value in the format asked for, or has text write its tab-separated lines.
func (s *session) print(value any, text func(line func(format string, args ...any))) error {
	if s.output == "" {
		table := tabwriter.NewWriter(s.Out, 0, 0, 3, ' ', 0)
		text(func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) })
		return table.Flush()
	}
	data, err := json.MarshalIndent(value, "", "  ")
	if data = append(data, '\n'); err == nil && s.output == "yaml" {
		data, err = yaml.JSONToYAML(data)
		data = append([]byte("---\n"), data...)
	}
	if err == nil {
		_, err = s.Out.Write(data)
	}
	return err
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

const red, green = 31, 32

func (s *session) coloured(colour int, text string) string {
	if !isTerminal(s.Out) || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, text)
}

func (s *session) bar(done, total int32) string {
	const width = 30
	filled := width
	if total > 0 {
		filled = int(min(int64(done)*width/int64(total), width))
	}
	return "[" + s.coloured(green, strings.Repeat("#", filled)) + strings.Repeat("-", width-filled) + "]"
}
