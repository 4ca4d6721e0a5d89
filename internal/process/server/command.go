// Package server is what Berth's long-running commands share: flags, signals, the
// connection to the API server, the HTTP endpoints and leader election.
package server

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/process/version"
)

// Command is a server's command line.
type Command struct {
	Name  string
	Flags *pflag.FlagSet

	Endpoints  Endpoints
	kubeconfig string
}

// NewCommand defines the common flags. The addresses are their defaults.
func NewCommand(name, metricsAddress, healthAddress string) *Command {
	c := &Command{Name: name, Flags: pflag.NewFlagSet(name, pflag.ContinueOnError)}
	c.Flags.StringVar(&c.kubeconfig, "kubeconfig", "", "Path of a kubeconfig. Default: $KUBECONFIG, then ~/.kube/config, then the pod's service account.")
	c.Flags.StringVar(&c.Endpoints.metricsAddress, "metrics-bind-address", metricsAddress, "Address of /metrics; 0 turns it off.")
	c.Flags.StringVar(&c.Endpoints.healthAddress, "health-probe-bind-address", healthAddress, "Address of /healthz and /readyz; 0 turns them off.")
	c.Flags.StringVar(&c.Endpoints.pprofAddress, "pprof-bind-address", off, "Address of /debug/pprof/; 0 turns it off.")

	logging := flag.NewFlagSet("", flag.ContinueOnError)
	klog.InitFlags(logging)
	c.Flags.AddGoFlag(logging.Lookup("v"))
	return c
}

// Main parses the command line, calls run with a context that a signal ends, and exits.
func (c *Command) Main(run func(context.Context) error) {
	showVersion := c.Flags.Bool("version", false, "Print the version and exit.")
	format := c.Flags.String("logging-format", "text", "text or json.")
	err := c.Flags.Parse(os.Args[1:])
	if err == nil {
		err = c.setLogging(*format)
	}
	if err == nil && c.Flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", c.Flags.Arg(0))
	}
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return
	case err != nil:
		fmt.Fprintf(os.Stderr, "%s: %v; see --help\n", c.Name, err)
		os.Exit(2)
	case *showVersion:
		fmt.Println(c.Name, version.String())
		return
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err = run(ctx)
	klog.Flush()
	if err != nil && ctx.Err() == nil {
		if *format == "json" {
			klog.Background().Error(err, "Exiting")
		} else {
			fmt.Fprintf(os.Stderr, "%s: %v\n", c.Name, err)
		}
		os.Exit(1)
	}
}

func (c *Command) setLogging(format string) error {
	if format == "json" {
		verbosity, _ := strconv.Atoi(c.Flags.Lookup("v").Value.String())
		klog.SetSlogLogger(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-verbosity)})))
	} else if format != "text" {
		return fmt.Errorf("--logging-format is %q, not text or json", format)
	}
	return nil
}

// RESTConfig returns the way to the API server, and the namespace that it defaults to.
func (c *Command) RESTConfig() (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	if config, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: pass --kubeconfig, set $KUBECONFIG or run in a pod")
	} else if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent = c.Name + "/" + version.String()
	namespace, _, err = loader.Namespace()
	return config, namespace, err
}

// Limited returns a copy of config whose clients share one rate limit, or have none if qps is not positive.
func Limited(config *rest.Config, qps float32, burst int) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS = -1
	if qps > 0 {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(qps, burst)
	}
	return config
}
