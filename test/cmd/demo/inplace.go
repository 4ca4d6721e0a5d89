package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

// sighting is a pod as the cluster and an HTTP request show it.
type sighting struct {
	uid, ip, image, answer string
	restarts               int32
}

const newImage = "web:v2"

// showUpdate narrates a rollout to newImage, and fails unless it keeps every pod and the budget.
func (d demo) showUpdate(ctx context.Context, budget int, rollOut func() error) error {
	before, err := d.look(ctx)
	if err != nil {
		return err
	}
	watch, err := observe.Pods(ctx, d.Kube, namespace, narrator(len(before)))
	if err != nil {
		return err
	}
	if err := rollOut(); err != nil {
		return err
	}
	extremes, err := watch.Stop()
	if err != nil {
		return err
	}
	after, err := d.look(ctx)
	if err != nil {
		return err
	}

	heading("Before and after")
	printComparison(before, after)
	out := len(before) - extremes.FewestServing
	fmt.Printf("\nMost pods out of service at once: %d (maxUnavailable: %d)\n", out, budget)
	if out > budget || len(extremes.RestartedInService) > 0 {
		return fmt.Errorf("the rollout broke its promises: %+v", extremes)
	}
	updatedInPlace := func(a, b sighting) bool {
		samePod := a.uid == b.uid && a.ip == b.ip
		updated := b.image == newImage && (d.Simulated != nil || b.answer == "v2")
		return samePod && updated
	}
	if !maps.EqualFunc(before, after, updatedInPlace) {
		return errors.New("the pods were not all updated in place")
	}
	fmt.Printf("All %d pods kept their names, UIDs and IPs.\n", len(after))
	return nil
}

func (d demo) look(ctx context.Context) (map[string]sighting, error) {
	pods, err := d.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	sightings := map[string]sighting{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			continue
		}
		s := sighting{
			uid:    string(pod.UID),
			ip:     pod.Status.PodIP,
			image:  pod.Spec.Containers[0].Image,
			answer: "none (simulated)",
		}
		for _, status := range pod.Status.ContainerStatuses {
			s.restarts += status.RestartCount
		}
		if d.Simulated == nil {
			s.answer, err = cluster.Get(ctx, "http://"+s.ip+":8080/")
			if err != nil {
				return nil, err
			}
		}
		sightings[pod.Name] = s
	}
	return sightings, nil
}

// narrator prints a line for each step that a pod takes.
func narrator(replicas int) func(before, after *corev1.Pod, serving int) {
	start := time.Now()
	return func(before, after *corev1.Pod, serving int) {
		var step string
		switch {
		case before == nil:
			step = "created"
		case observe.Serving(before) && !observe.Serving(after):
			step = "left service"
		case before.Spec.Containers[0].Image != after.Spec.Containers[0].Image:
			step = "restarting with " + after.Spec.Containers[0].Image
		case !observe.Serving(before) && observe.Serving(after):
			step = "back in service"
		default:
			return
		}
		seconds := time.Since(start).Seconds()
		fmt.Printf("%6.1fs  %s  %-24s %d/%d serving\n", seconds, after.Name, step, serving, replicas)
	}
}

func printComparison(before, after map[string]sighting) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "POD\tUID\tIP\tIMAGE\tRESTARTS\tHTTP ANSWER")
	for _, name := range slices.Sorted(maps.Keys(before)) {
		a, b := before[name], after[name]
		_, _ = fmt.Fprintf(table, "%s\t%.8s → %.8s\t%s → %s\t%s → %s\t%d → %d\t%s → %s\n",
			name, a.uid, b.uid, a.ip, b.ip, a.image, b.image, a.restarts, b.restarts, a.answer, b.answer)
	}
	_ = table.Flush()
}
