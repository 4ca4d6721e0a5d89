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
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/process/version"
)

// ErrInterrupted ends a task that a signal has cut short. Any other error that follows a signal is a clean shutdown.
var ErrInterrupted = errors.New("interrupted by a signal")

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
	c.Flags.StringVar(&c.kubeconfig, "kubeconfig", "",
		"Path of a kubeconfig. Default: $KUBECONFIG, then ~/.kube/config, then the pod's service account.")
	c.Flags.StringVar(&c.Endpoints.metricsAddress, "metrics-bind-address", metricsAddress,
		"Address of /metrics; 0 turns it off.")
	c.Flags.StringVar(&c.Endpoints.healthAddress, "health-probe-bind-address", healthAddress,
		"Address of /healthz and /readyz; 0 turns them off.")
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
	err := c.parse(os.Args[1:], format)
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
	shutDown := ctx.Err() != nil && !errors.Is(err, ErrInterrupted)
	if err == nil || shutDown {
		return
	}
	if *format == "json" {
		klog.Background().Error(err, "Exiting")
	} else {
		fmt.Fprintf(os.Stderr, "%s: %v\n", c.Name, err)
	}
	os.Exit(1)
}

// parse reads the flags, and sets up logging in the format that they leave in *loggingFormat.
func (c *Command) parse(args []string, loggingFormat *string) error {
	if err := c.Flags.Parse(args); err != nil {
		return err
	}
	if err := c.setLogging(*loggingFormat); err != nil {
		return err
	}
	if c.Flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", c.Flags.Arg(0))
	}
	return nil
}

func (c *Command) setLogging(format string) error {
	switch format {
	case "text":
		return nil
	case "json":
		verbosity, _ := strconv.Atoi(c.Flags.Lookup("v").Value.String())
		handler := slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-verbosity)})
		klog.SetSlogLogger(slog.New(handler))
		return nil
	default:
		return fmt.Errorf("--logging-format is %q, not text or json", format)
	}
}
