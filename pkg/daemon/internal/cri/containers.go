package cri

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// containers takes an ID as a pod's status has it, and returns it as the runtime does.
func (r *Runtime) containers(statusID string) (runtimeapi.RuntimeServiceClient, string, error) {
	connection := r.current()
	if connection == nil {
		return nil, "", errNotConnected
	}
	_, id, _ := strings.Cut(statusID, "://")
	return runtimeapi.NewRuntimeServiceClient(connection), id, nil
}

// Runs reports whether a container is running and, whatever a pod's status says, belongs to that pod.
func (r *Runtime) Runs(ctx context.Context, containerID string, pod types.UID) (bool, error) {
	state, err := r.stateOf(ctx, containerID, pod)
	return state == runtimeapi.ContainerState_CONTAINER_RUNNING, err
}

// HasExited reports whether a container of that pod is known to have exited.
func (r *Runtime) HasExited(ctx context.Context, containerID string, pod types.UID) (bool, error) {
	state, err := r.stateOf(ctx, containerID, pod)
	return state == runtimeapi.ContainerState_CONTAINER_EXITED, err
}

// stateOf is unknown for a container that the runtime lacks, or that is another pod's.
func (r *Runtime) stateOf(ctx context.Context, containerID string, pod types.UID) (runtimeapi.ContainerState, error) {
	const unknown = runtimeapi.ContainerState_CONTAINER_UNKNOWN
	client, id, err := r.containers(containerID)
	if err != nil {
		return unknown, err
	}
	response, err := client.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
	if status.Code(err) == codes.NotFound {
		return unknown, nil
	}
	container := response.GetStatus()
	if container.GetLabels()["io.kubernetes.pod.uid"] != string(pod) {
		return unknown, err
	}
	return container.GetState(), err
}

// Exec runs a command in a container until it ends or ctx does.
func (r *Runtime) Exec(ctx context.Context, containerID string, command []string) error {
	client, id, err := r.containers(containerID)
	if err != nil {
		return err
	}
	response, err := client.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: command})
	if code := response.GetExitCode(); code != 0 {
		return fmt.Errorf("it exited with %d", code)
	}
	return err
}

// Stop signals a container, and kills it after the timeout.
func (r *Runtime) Stop(ctx context.Context, containerID string, timeout time.Duration) error {
	client, id, err := r.containers(containerID)
	if err != nil {
		return err
	}
	seconds := int64(math.Ceil(timeout.Seconds()))
	_, err = client.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: id, Timeout: seconds})
	return err
}
