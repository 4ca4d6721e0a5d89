// Command kubectl-berth is the kubectl plugin: kubectl berth.
package main

import (
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-project/berth/cmd/kubectl-berth/internal/cli"
)

func main() {
	streams := genericiooptions.IOStreams{
		In:     os.Stdin,
		Out:    os.Stdout,
		ErrOut: os.Stderr,
	}
	// An interrupt is not caught: there is nothing to clean up, and neither a forecast nor a read would heed it.
	err := cli.New(streams).Execute()
	os.Exit(cli.ExitCode(err))
}
