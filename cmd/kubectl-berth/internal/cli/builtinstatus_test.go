package cli

import (
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func complete(c *cannedServer) { c.addState(metav1.ConditionTrue, berthv1alpha1.ReasonComplete) }

func TestWatchOfABuiltInKindEnds(t *testing.T) {
	const timedOut = "timed out after 1ms waiting for the rollout of deployment/web"
	tests := map[string]struct {
		prepare  func(*cannedServer)
		succeeds bool
		want     []string
	}{
		"with 0 once it is complete": {
			prepare:  complete,
			succeeds: true,
			want: []string{
				"deployment/web [", "2/4 updated and available, 3/4 ready", "Complete: the message",
				"web-0 web-r1 a ready",
			},
		},
		"with 1 once it has failed": {
			prepare: func(c *cannedServer) { c.addState(metav1.ConditionFalse, v1alpha1.ReasonImageNotFound) },
			want:    []string{"the rollout failed: ImageNotFound: the message"},
		},
		"not during an ordinary rolling update": {
			prepare: func(c *cannedServer) { c.addState(metav1.ConditionTrue, berthv1alpha1.ReasonRollingUpdate) },
			want:    []string{"RollingUpdate", timedOut},
		},
		"not before it has a state": {
			prepare: asIs,
			want:    []string{"Pending", timedOut},
		},
		"not on the state of an earlier generation": {
			prepare: func(c *cannedServer) {
				complete(c)
				c.builtIn.SetGeneration(2)
			},
			want: []string{"Pending", timedOut},
		},
		"not on the state of an earlier workload of its name": {
			prepare: func(c *cannedServer) {
				complete(c)
				c.builtIn.SetUID("successor")
			},
			want: []string{"Pending", timedOut},
		},
		"not while it is held": {
			prepare: func(c *cannedServer) {
				complete(c)
				c.hold()
			},
			want: []string{timedOut},
		},
		"not on a state that a pod belies": {
			prepare: func(c *cannedServer) {
				complete(c)
				c.pods[2].Status.Conditions[0].Status = unready
			},
			want: []string{"web-2 web-r1 a unready", timedOut},
		},
		"at once if it has not opted in": {
			prepare: func(c *cannedServer) { c.deployment().Spec.Template = optedOut("v1") },
			want:    []string{"deployment/web has not opted in"},
		},
		"at once without the CRD": {
			prepare: func(c *cannedServer) { c.refusals["rolloutstates"] = http.StatusNotFound },
			want:    []string{"lacks the RolloutState CRD"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newServerWith(t, deploymentKind, optedIn("v1"))
			c.addRunningPods()
			test.prepare(c)
			timeout := "1m"
			if slices.Contains(test.want, timedOut) {
				timeout = "1ms"
			}
			c.expect("status deploy/web --watch --timeout="+timeout, test.succeeds, test.want...)
		})
	}
}

func TestWatchEndsWhenTheWorkloadOptsOut(t *testing.T) {
	t.Parallel()
	c := newServerWith(t, deploymentKind, optedIn("v1"))
	changed := c.deployment().DeepCopy()
	changed.Spec.Template = optedOut("v1")
	c.addEvent(watch.Modified, changed)
	c.expect("status deploy/web --watch --timeout=1m", false, "has not opted in")
}

func TestStatusListsAllRollouts(t *testing.T) {
	const (
		set        = "cloneset/web 0/8 0/0 ImageNotFound no such tag"
		deployment = "deployment/web 2/4 3/4 Complete the message"
		header     = "NAME UPDATED READY REASON MESSAGE "
	)
	tests := map[string]struct {
		command  string
		refusals map[string]int
		fails    bool
		want     string
	}{
		"of one namespace": {
			command: "status",
			want:    header + set + " " + deployment,
		},
		"of all namespaces": {
			command: "status -A",
			want:    "NAMESPACE " + header + "default " + set + " default " + deployment,
		},
		"as JSON": {
			command: "status -A -o json",
			want:    `"kind": "Deployment", "name": "web", "desiredReplicas": 4`,
		},
		"without the CloneSet CRD": {
			command:  "status",
			refusals: map[string]int{"clonesets": http.StatusNotFound},
			want:     header + deployment,
		},
		"without the RolloutState CRD": {
			command:  "status",
			refusals: map[string]int{"rolloutstates": http.StatusNotFound},
			want:     header + set,
		},
		"without the right to list one kind": {
			command:  "status",
			refusals: map[string]int{"clonesets": http.StatusForbidden},
			want:     header + deployment + " warning: the list is incomplete",
		},
		"without the right to list the workloads": {
			command:  "status",
			refusals: map[string]int{"deployments": http.StatusForbidden},
			want:     deployment,
		},
		"without either CRD": {
			command:  "status",
			refusals: map[string]int{"clonesets": http.StatusNotFound, "rolloutstates": http.StatusNotFound},
			fails:    true,
			want:     "neither the CloneSet nor the RolloutState CRD",
		},
		"without any right": {
			command:  "status",
			refusals: map[string]int{"clonesets": http.StatusNotFound, "rolloutstates": http.StatusForbidden},
			fails:    true,
			want:     "rolloutstates.berth.dev",
		},
		"when the API server fails": {
			command:  "status",
			refusals: map[string]int{"rolloutstates": http.StatusInternalServerError},
			fails:    true,
			want:     "an error on the server",
		},
		"not in a watch": {
			command: "status --watch",
			fails:   true,
			want:    "--watch needs the name",
		},
		"not with a name": {
			command: "status -A web",
			fails:   true,
			want:    "takes no name",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := newServerWith(t, deploymentKind, optedIn("v1"))
			c.refusals = test.refusals
			setProgressing(c.set, corev1.ConditionFalse, v1alpha1.ReasonImageNotFound, "no such tag")
			complete(c)
			c.expect(test.command, !test.fails, test.want)
		})
	}
}

func TestListShowsAStateThatIsOutOfDateAsPending(t *testing.T) {
	c := newServerWith(t, deploymentKind, optedIn("v1"))
	complete(c)
	c.builtIn.SetGeneration(2)
	c.expect("status", true, "deployment/web 2/4 3/4 Pending")
}
