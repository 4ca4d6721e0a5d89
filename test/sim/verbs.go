package sim

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// verb is something that can happen. args lists the values that histories are generated with.
type verb struct {
	args []words
	run  func(w *world, args words)
}

var (
	places    = oneOf("0 1 2 3 4 5")
	durations = oneOf("1s 100ms 4s 15s 45s")
	watched   = oneOf(`pods clonesets nodeimages imagepulljobs controllerrevisions persistentvolumeclaims nodes
		imagelistpulljobs secrets`)
	setNames = oneOf("web web web web web web web db")
	jobNames = oneOf("a b c")
	failures = oneOf("timeout conflict 500 429 403 slow denied")
)

const limitVerb = "limit-registry"

var verbs = map[string]verb{
	// Users. set, job and list create or edit, and take settings after the name.
	"set":      {[]words{setNames}, func(w *world, args words) { w.applySet(args[0], args[1:]) }},
	"job":      {[]words{jobNames}, func(w *world, args words) { w.applyJob(args[0], args[1:]) }},
	"list":     {[]words{jobNames}, func(w *world, args words) { w.applyList(args[0], args[1:]) }},
	"drop-set": {[]words{setNames}, drop("clonesets")},
	"orphan-set": {[]words{setNames, durations}, func(w *world, args words) {
		w.orphanSet(args[0], duration(args[1]))
	}},
	"drop-job":   {[]words{jobNames}, drop("imagepulljobs")},
	"drop-list":  {[]words{jobNames}, drop("imagelistpulljobs")},
	"secret":     {[]words{oneOf("second first none")}, func(w *world, args words) { w.setSecret(args[0]) }},
	"hook-delay": {[]words{durations}, func(w *world, args words) { w.hookDelay = duration(args[0]) }},
	"admission":  {[]words{policies}, func(w *world, args words) { w.setAdmission(args[0]) }},

	// Pods, by their place in the order of creation.
	"delete-pod": onPod(func(w *world, pod *corev1.Pod, _ words) { w.store.delete(pod, false) }),
	"mark-pod":   editPod(func(pod *corev1.Pod, _ words) { pod.Labels[v1alpha1.SpecifiedDeleteLabel] = "true" }),
	"stray-pod":  editPod(func(pod *corev1.Pod, _ words) { pod.Labels["app"] = "debugged" }),
	"evict-pod": editPod(func(pod *corev1.Pod, _ words) {
		if pod.Spec.NodeName != "" {
			pod.Status.Phase = corev1.PodFailed
			pod.Status.Reason = "Evicted"
			podstate.SetCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}, epoch)
		}
	}),
	"garble-pod": editPod(garble, oneOf("both state grace"), oneOf("wiped { {} null")),
	"name-pod": onPod(func(w *world, pod *corev1.Pod, _ words) {
		if set := find[cloneSet](w.store, namespace, metav1.GetControllerOf(pod).Name); set != nil {
			edit(w.store, set, func(next cloneSet) { next.Spec.ScaleStrategy.PodsToDelete = []string{pod.Name} })
		}
	}),
	"delete-claim": onPod(func(w *world, pod *corev1.Pod, _ words) {
		for _, name := range claimsOf(pod) {
			if claim := find[*corev1.PersistentVolumeClaim](w.store, namespace, name); claim != nil {
				w.store.delete(claim, false)
			}
		}
	}),
	"mute-hooks": onPod(func(w *world, pod *corev1.Pod, _ words) { w.workloads[pod.UID].hooksMuted = true }),
	"crash-pod": onPod(func(w *world, pod *corev1.Pod, _ words) {
		w.workloads[pod.UID].Stop("app", w.now)
		w.wakeKubelet(pod)
	}),
	"fail-probe": onPod(func(w *world, pod *corev1.Pod, args words) {
		w.workloads[pod.UID].unreadyUntil = w.now.Add(duration(args[0]))
		w.wakeKubelet(pod)
		w.after(duration(args[0]), func() { w.wakeKubelet(cmp.Or(w.current(pod), pod)) })
	}, durations),

	// Nodes, by their place too.
	"add-node":      {[]words{oneOf("recent old")}, func(w *world, args words) { w.addNode(args[0] == "recent") }},
	"start-node":    {[]words{oneOf("0s 1s 15s 6m")}, func(w *world, args words) { w.startNode(duration(args[0])) }},
	"remove-node":   onNode(func(w *world, n *node, _ words) { w.removeNode(n) }),
	"node-down":     onNode(func(w *world, n *node, args words) { w.cutOff(n, duration(args[0])) }, durations),
	"daemon-down":   onNode(func(w *world, n *node, args words) { w.stopDaemon(n, duration(args[0])) }, durations),
	"slow-node":     onNode(func(_ *world, n *node, args words) { n.reaction = duration(args[0]) }, oneOf("300ms 2s")),
	"slow-pulls":    onNode(func(_ *world, n *node, args words) { n.pullTime = duration(args[0]) }, durations),
	"remove-images": onNode(func(w *world, n *node, _ words) { w.removeImages(n) }),
	"move-node": onNode(func(w *world, n *node, args words) {
		stored := find[*corev1.Node](w.store, "", n.name)
		edit(w.store, stored, func(next *corev1.Node) { next.Labels[poolLabel] = args[0] })
	}, oneOf("b a")),

	// The operator's flag holds for the whole history, wherever this stands.
	limitVerb: {[]words{oneOf("1 2 3")}, func(*world, words) {}},

	// Faults. crash N D kills Berth after its Nth next write, for D; fail F N M spares N calls and fails M.
	"crash": {[]words{oneOf("1 2 3 4 5 7 10 15"), oneOf("10ms 1s 15s")}, func(w *world, args words) {
		w.faults.writesUntilCrash = number(args[0])
		w.faults.downtime = duration(args[1])
	}},
	"fail": {[]words{failures, oneOf("0 1 2 3 5 8"), oneOf("1 2 5 12")}, func(w *world, args words) {
		w.faults.failure = failure(args[0])
		w.faults.callsToSpare = number(args[1])
		w.faults.toFail = number(args[2])
	}},
	"lag": onInformers(func(w *world, i *informer, d time.Duration) {
		i.lag = d
		i.lagsUntil = w.now.Add(min(4*d, 45*time.Second))
	}),
	"cut": onInformers(func(_ *world, i *informer, d time.Duration) { i.cut(d) }),
}

// verbNamed returns the zero verb for an unknown name.
func verbNamed(name string) verb {
	if v, found := workloadVerbs[name]; found {
		return v
	}
	if v, found := configVerbs[name]; found {
		return v
	}
	if v, found := stepVerbs[name]; found {
		return v
	}
	return verbs[name]
}

// garble overwrites or wipes the records of a pod's update. Its arguments say which records, and with what.
func garble(pod *corev1.Pod, args words) {
	which, content := args[0], args[1]
	records := map[string]string{
		"state": v1alpha1.InPlaceUpdateStateAnnotation,
		"grace": v1alpha1.InPlaceUpdateGraceAnnotation,
	}
	for name, key := range records {
		if which != name && which != "both" {
			continue
		}
		if content == "wiped" {
			delete(pod.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, content)
		}
	}
}

func drop(resource string) func(*world, words) {
	return func(w *world, args words) {
		for _, o := range slices.Clone(w.store.tableNamed(resource).objects) {
			if o.GetName() == args[0] {
				w.store.delete(o, false)
			}
		}
	}
}

func onPod(run func(*world, *corev1.Pod, words), more ...words) verb {
	return verb{append([]words{places}, more...), func(w *world, args words) {
		ownerless := func(pod *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(pod) == nil }
		pods := slices.DeleteFunc(all[*corev1.Pod](w.store), ownerless)
		if len(pods) > 0 {
			run(w, pods[number(args[0])%len(pods)], args[1:])
		}
	}}
}

func editPod(change func(*corev1.Pod, words), more ...words) verb {
	return onPod(func(w *world, pod *corev1.Pod, args words) {
		edit(w.store, pod, func(next *corev1.Pod) { change(next, args) })
	}, more...)
}

func onNode(run func(*world, *node, words), more ...words) verb {
	return verb{append([]words{places}, more...), func(w *world, args words) {
		if nodes := all[*corev1.Node](w.store); len(nodes) > 0 {
			run(w, w.nodes[nodes[number(args[0])%len(nodes)].Name], args[1:])
		}
	}}
}

func onInformers(run func(*world, *informer, time.Duration)) verb {
	return verb{[]words{watched, durations}, func(w *world, args words) {
		for _, i := range w.store.tableNamed(args[0]).informers {
			run(w, i, duration(args[1]))
		}
	}}
}
