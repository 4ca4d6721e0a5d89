package sim

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const poolLabel = "pool"

// node is a machine with a kubelet and a daemon.
type node struct {
	name string
	// A recent kubelet reports observedGeneration.
	recent, down       bool
	reaction, pullTime time.Duration

	daemonOutages int
	daemonDue     bool
	pulls         map[imageref.Key]*pull
}

// startNode registers a node with the startup taint and another, and starts its daemon after a while.
func (w *world) startNode(daemonDelay time.Duration) {
	n := w.addNode(true,
		corev1.Taint{Key: "example.com/other", Effect: corev1.TaintEffectPreferNoSchedule},
		corev1.Taint{Key: v1alpha1.StartupTaint, Effect: corev1.TaintEffectNoSchedule})
	if daemonDelay > 0 {
		w.stopDaemon(n, daemonDelay)
	}
}

func (w *world) addNode(recent bool, taints ...corev1.Taint) *node {
	n := &node{
		name:     fmt.Sprint("node", len(w.nodes)),
		recent:   recent,
		reaction: 30 * time.Millisecond,
		pullTime: time.Second,
	}
	w.nodes[n.name] = n
	add(w.store, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{poolLabel: "a"}},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status:     w.nodeStatus(corev1.ConditionTrue),
	})
	return n
}

func (w *world) nodeStatus(ready corev1.ConditionStatus) corev1.NodeStatus {
	return corev1.NodeStatus{Conditions: []corev1.NodeCondition{{
		Type:               corev1.NodeReady,
		Status:             ready,
		LastTransitionTime: metav1.NewTime(w.now).Rfc3339Copy(),
	}}}
}

func (w *world) podsOn(n *node) (pods []*corev1.Pod) {
	for _, pod := range all[*corev1.Pod](w.store) {
		if pod.Spec.NodeName == n.name {
			pods = append(pods, pod)
		}
	}
	return pods
}

// cutOff silences a node, and does what the node controller then does.
func (w *world) cutOff(n *node, outage time.Duration) {
	if n.down {
		return
	}
	setReady := func(ready corev1.ConditionStatus) {
		if object := find[*corev1.Node](w.store, "", n.name); object != nil {
			n.down = ready != corev1.ConditionTrue
			edit(w.store, object, func(next *corev1.Node) { next.Status = w.nodeStatus(ready) })
		}
	}
	setReady(corev1.ConditionUnknown)
	for _, pod := range w.podsOn(n) {
		edit(w.store, pod, func(next *corev1.Pod) {
			notReady := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}
			podstate.SetCondition(next, notReady, w.now.Truncate(time.Second))
		})
	}
	w.after(outage, func() {
		setReady(corev1.ConditionTrue)
		w.resume(n)
	})
}

func (w *world) resume(n *node) {
	w.wakeDaemon(n)
	for _, pod := range w.podsOn(n) {
		w.podChanged(pod)
	}
}

func (w *world) removeNode(n *node) {
	n.down = true
	w.store.delete(find[*corev1.Node](w.store, "", n.name), true)
}
