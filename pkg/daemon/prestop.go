package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/image/pulltask"
)

func (r *restarter) preStop(ctx context.Context, pod *corev1.Pod, container *corev1.Container, id string) error {
	switch hook := container.Lifecycle.PreStop; {
	case hook.Exec != nil:
		return r.runtime.Exec(ctx, id, hook.Exec.Command)
	case hook.HTTPGet != nil:
		return httpHook(ctx, pod, container, hook.HTTPGet)
	case hook.Sleep != nil:
		sleep(ctx, pulltask.Seconds(hook.Sleep.Seconds))
	}
	return nil
}

func httpHook(ctx context.Context, pod *corev1.Pod, container *corev1.Container, action *corev1.HTTPGetAction) error {
	port := action.Port.IntValue()
	if action.Port.Type == intstr.String {
		if i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == action.Port.StrVal }); i >= 0 {
			port = int(container.Ports[i].ContainerPort)
		}
	}
	address := net.JoinHostPort(cmp.Or(action.Host, pod.Status.PodIP), strconv.Itoa(port))
	url := fmt.Sprintf("%s://%s/%s", strings.ToLower(cmp.Or(string(action.Scheme), "http")), address, strings.TrimPrefix(action.Path, "/"))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	// Like the kubelet, it has no way to verify a pod's certificate.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
