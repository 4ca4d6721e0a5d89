package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

const (
	// mostDiagnosedPods bounds the requests for logs. More pods of one workload seldom fail in other ways.
	mostDiagnosedPods = 5
	longestLogLine    = 300
	logTimeout        = 2 * time.Second
)

// problem is why a container is not ready, in its own words or its probe's.
type problem struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	// ExitCode is set if the container has exited by itself, and Reason is then the kubelet's, such as OOMKilled.
	ExitCode *int32 `json:"exitCode,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// Message is its termination message, or else the last line of its log.
	Message string `json:"message,omitempty"`
	// Probe is the latest error of one of its probes.
	Probe string `json:"probe,omitempty"`
}

func (p problem) String() string {
	var parts []string
	if p.ExitCode != nil {
		exit := fmt.Sprintf("exited with code %d (%s): %s", *p.ExitCode, p.Reason, p.Message)
		parts = append(parts, strings.TrimSuffix(exit, ": "))
	}
	if p.Probe != "" {
		parts = append(parts, p.Probe)
	}
	return fmt.Sprintf("pod %s, container %s: %s", p.Pod, p.Container, strings.Join(parts, "; "))
}

// diagnoser adds to a pod's status what only its events and logs tell. It goes without what the user may not read.
type diagnoser struct {
	*clients
	namespace string
	// probeEvents lists them at its first call.
	probeEvents func() (cache.Store, error)
	// lastLogLines are by the ID of a container that has exited, so they never change.
	lastLogLines map[string]string
}

func (s *session) newDiagnoser(ctx context.Context, namespace string, mode loadMode) *diagnoser {
	return &diagnoser{
		clients:   &s.clients,
		namespace: namespace,
		probeEvents: sync.OnceValues(func() (cache.Store, error) {
			return load(ctx, s.kube.CoreV1().Events(namespace), listFilter{fields: "reason=Unhealthy"}, mode)
		}),
		lastLogLines: map[string]string{},
	}
}

func (d *diagnoser) problemsOf(ctx context.Context, reports []preview.PodReport, pods cache.Store) []problem {
	var problems []problem
	diagnosed := 0
	for _, report := range reports {
		item, found, _ := pods.GetByKey(d.namespace + "/" + report.Name)
		if !found || diagnosed == mostDiagnosedPods {
			continue
		}
		ofPod := d.problemsOfPod(ctx, item.(*corev1.Pod), report.Restarts > report.PlannedRestarts)
		if len(ofPod) > 0 {
			diagnosed++
		}
		problems = append(problems, ofPod...)
	}
	return problems
}

// problemsOfPod passes over the exits of a pod that has not crashed, since an update stops containers too.
func (d *diagnoser) problemsOfPod(ctx context.Context, pod *corev1.Pod, hasCrashed bool) (problems []problem) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Ready {
			continue
		}
		exit := podstate.LastExit(&status)
		p := problem{Pod: pod.Name, Container: status.Name, Probe: d.probeError(pod, &status)}
		if hasCrashed && exit != nil && status.RestartCount > 0 {
			p.ExitCode = &exit.ExitCode
			p.Reason = exit.Reason
			p.Message = lastLine(exit.Message)
			if p.Message == "" {
				p.Message = d.lastLogLine(ctx, pod, &status, exit)
			}
		}
		if p.ExitCode != nil || p.Probe != "" {
			problems = append(problems, p)
		}
	}
	return problems
}

// probeError returns the latest since the container's present or last run began.
func (d *diagnoser) probeError(pod *corev1.Pod, status *corev1.ContainerStatus) string {
	var since time.Time
	if running := status.State.Running; running != nil {
		since = running.StartedAt.Time
	} else if exit := podstate.LastExit(status); exit != nil {
		since = exit.StartedAt.Time
	} else {
		return ""
	}
	events, err := d.probeEvents()
	if err != nil {
		return ""
	}
	var ofContainer []*corev1.Event
	for _, item := range events.List() {
		event := item.(*corev1.Event)
		about := event.InvolvedObject
		isAboutIt := about.UID == pod.UID && strings.HasSuffix(about.FieldPath, "{"+status.Name+"}")
		if isAboutIt && !event.LastTimestamp.Time.Before(since) {
			ofContainer = append(ofContainer, event)
		}
	}
	if len(ofContainer) == 0 {
		return ""
	}
	latest := slices.MaxFunc(ofContainer, func(a, b *corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return strings.TrimSpace(latest.Message)
}

func (d *diagnoser) lastLogLine(
	ctx context.Context, pod *corev1.Pod, status *corev1.ContainerStatus, exit *corev1.ContainerStateTerminated,
) string {
	if line, known := d.lastLogLines[exit.ContainerID]; known {
		return line
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	options := &corev1.PodLogOptions{
		Container:  status.Name,
		Previous:   status.State.Terminated == nil,
		TailLines:  new(int64(1)),
		LimitBytes: new(int64(longestLogLine)),
	}
	log, err := d.kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	// For a container that it has removed, the kubelet answers with these words in place of an error.
	if err != nil || strings.HasPrefix(string(log), "unable to retrieve container logs") {
		log = nil
	}
	d.lastLogLines[exit.ContainerID] = lastLine(string(log))
	return d.lastLogLines[exit.ContainerID]
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
