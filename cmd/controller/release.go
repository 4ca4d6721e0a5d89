package main

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/process/preflight"
	"github.com/berth-project/berth/internal/process/server"
	"github.com/berth-project/berth/pkg/controller/workload"
)

// release carries out --release-workloads. It takes no lease, since the controller's may outlast the controller.
func (p *process) release(ctx context.Context, restConfig *rest.Config) error {
	client, err := kubernetes.NewForConfig(server.Limited(restConfig, p.qps, p.burst))
	if err != nil {
		return err
	}
	err = preflight.Check(ctx, restConfig, preflight.ForRelease())
	if err == nil {
		err = workload.Release(ctx, client)
	}
	switch {
	case err == nil:
		klog.FromContext(ctx).Info("Released all workloads")
		return nil
	case ctx.Err() != nil:
		// A Job must not count this run as a success.
		return fmt.Errorf("releasing workloads: %w", server.ErrInterrupted)
	default:
		return fmt.Errorf("releasing workloads: %w", err)
	}
}
