package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/process/version"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthscheme "github.com/berth-project/berth/pkg/client/clientset/versioned/scheme"
	rolloutsversioned "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	rolloutsscheme "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned/scheme"
)

// session is one run of the plugin.
type session struct {
	genericiooptions.IOStreams
	flags *genericclioptions.ConfigFlags
	// output is the value of --output.
	output string

	// connect sets the rest, once the flags are parsed.
	clients
	namespace string
	// namespaceGiven says that --namespace was passed.
	namespaceGiven bool
}

// clients reach the API server. None of them needs its CRDs until it is used.
type clients struct {
	kube     kubernetes.Interface
	metadata metadata.Interface
	berth    versioned.Interface
	rollouts rolloutsversioned.Interface
}

func newClients(config *rest.Config) (c clients, err error) {
	c.kube, err = kubernetes.NewForConfig(config)
	if err != nil {
		return c, err
	}
	c.metadata, err = metadata.NewForConfig(config)
	if err != nil {
		return c, err
	}
	c.berth, err = versioned.NewForConfig(config)
	if err != nil {
		return c, err
	}
	c.rollouts, err = rolloutsversioned.NewForConfig(config)
	return c, err
}

// clientFor returns a client whose objects have the kind's Go type.
func (c *clients) clientFor(k *kind, namespace string) *gentype.Client[apiobject.Object] {
	resource := k.resource().Resource
	if k.isConfig() {
		return gentype.NewClient(resource, c.kube.CoreV1().RESTClient(), scheme.ParameterCodec, namespace, k.newObject)
	}
	if k.isBuiltIn() {
		return gentype.NewClient(resource, c.kube.AppsV1().RESTClient(), scheme.ParameterCodec, namespace, k.newObject)
	}
	if k == policyKind {
		client := c.rollouts.BerthV1alpha1().RESTClient()
		return gentype.NewClient(resource, client, rolloutsscheme.ParameterCodec, namespace, k.newObject)
	}
	client := c.berth.AppsV1alpha1().RESTClient()
	return gentype.NewClient(resource, client, berthscheme.ParameterCodec, namespace, k.newObject)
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
	s.clients, err = newClients(config)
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
