package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

var ifNotPresent = container(func(c *corev1.Container) { c.ImagePullPolicy = corev1.PullIfNotPresent })

func TestMistypedTagCostsNoPodThatWouldBeReplaced(t *testing.T) {
	t.Parallel()
	cases := map[string]func(typo string) []edit{
		"beside a variable": func(typo string) []edit { return []edit{image(typo), env("A", "b")} },
		"under ReCreate with a surge": func(typo string) []edit {
			return []edit{image(typo), strategy("ReCreate"), budgets("1", "1")}
		},
		"of an init container": func(typo string) []edit {
			return []edit{inPod(`initContainers: [{name: setup, image: "` + typo + `", args: [sleep, "0"]}]`)}
		},
	}
	for name, edits := range cases {
		t.Run(name, func(t *testing.T) {
			s := onRealNode(t)
			web := s.runningSet(2, pullFirst, ifNotPresent, image(s.unique("first")))
			before := s.pods()
			typo := s.Registry.Image(s.namespace + ":second")
			web.edit(edits(typo)...)
			web.awaitProgress(v1alpha1.ReasonImageNotFound, typo)
			s.awaitPulls("second", 2)
			s.expectSamePods(before)

			s.unique("second")
			web.awaitDone()
			s.expectNewPods(before)
		})
	}
}

func TestRestartUnderAlwaysPullsFirst(t *testing.T) {
	f := simulated(t).newFleet(2).with("web:v1")
	f.behave(simnode.Behaviour{StopsContainers: true})
	web := f.runningSet(2, pullFirst, f.hosts)
	verify := f.holdBudgets(2, 2)
	release := f.hold("web:v1")
	f.berth("", "restart web --pod "+f.pods()[0].Name, true)
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "to pull web:v1")
	f.berth("", "restart web", true)
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "to pull web:v1")
	verify()
	release()
	web.awaitDone()
}

func TestPodsThatMoveHaveTheirNewNodesPull(t *testing.T) {
	f := simulated(t).newFleet(2)
	onNode := func(node string) edit {
		return func(c *v1alpha1.CloneSet) {
			c.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
		}
	}
	web := f.runningSet(2, pullFirst, ifNotPresent, onNode(f.nodes[0]))
	web.edit(image("web:v2"), onNode(f.nodes[1]))
	web.awaitDone()
	onlyThere := f.runtimes[f.nodes[1]].Has("web:v2") && len(f.pulledImages()) == 1
	f.must(expect(onlyThere, "%v were pulled", f.pulledImages()))
}
