package main

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/test/cluster"
)

func (d demo) pullAhead(ctx context.Context) error {
	heading("Pulling an image onto the nodes")
	if err := d.showInContainerd(ctx, false); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"apply", "-f", "examples/imagepulljob.yaml"},
		{"wait", "--for=condition=Complete", "--timeout=2m", "imagepulljob/warm"},
		{"get", "imagepulljob", "warm"},
	} {
		if err := d.kubectl(ctx, args...); err != nil {
			return err
		}
	}
	return d.showInContainerd(ctx, true)
}

// showInContainerd asks the runtime itself, not Berth.
func (d demo) showInContainerd(ctx context.Context, want bool) error {
	if d.Simulated != nil {
		return nil
	}
	const image = "web:v3"
	version, id, err := askRuntime(ctx, image)
	if err != nil {
		return err
	}
	if id == "" {
		fmt.Printf("%s on %s does not have %s\n", version, cluster.RealNodeName, image)
	} else {
		fmt.Printf("%s on %s has %s (%.19s)\n", version, cluster.RealNodeName, image, id)
	}
	if (id != "") != want {
		return errors.New("that is not what the job says")
	}
	return nil
}

// askRuntime returns the real node's runtime, and its ID for the image; "" if it has none.
func askRuntime(ctx context.Context, image string) (version, id string, err error) {
	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	connection, err := grpc.NewClient("unix:"+cluster.RuntimeSocket, plaintext)
	if err != nil {
		return "", "", err
	}
	defer connection.Close()
	runtime, err := runtimeapi.NewRuntimeServiceClient(connection).Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		return "", "", err
	}
	request := &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: image}}
	status, err := runtimeapi.NewImageServiceClient(connection).ImageStatus(ctx, request)
	return runtime.RuntimeName + " " + runtime.RuntimeVersion, status.GetImage().GetId(), err
}
