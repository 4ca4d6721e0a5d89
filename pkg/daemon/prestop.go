package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/image/pulltask"
)

// runPreStopHook returns when the hook has ended, or ctx has.
func (r *restarter) runPreStopHook(ctx context.Context, pod *corev1.Pod, container *corev1.Container, id string) error {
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
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, hookURL(pod, container, action), nil)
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

func hookURL(pod *corev1.Pod, container *corev1.Container, action *corev1.HTTPGetAction) string {
	scheme := strings.ToLower(cmp.Or(string(action.Scheme), "http"))
	host := cmp.Or(action.Host, pod.Status.PodIP)
	address := net.JoinHostPort(host, strconv.Itoa(portNumber(container, action.Port)))
	return fmt.Sprintf("%s://%s/%s", scheme, address, strings.TrimPrefix(action.Path, "/"))
}

// portNumber resolves the name of one of the container's ports.
func portNumber(container *corev1.Container, port intstr.IntOrString) int {
	for _, declared := range container.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return int(declared.ContainerPort)
		}
	}
	return port.IntValue()
}
