package placement

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichNodesAPodCouldRunOn(t *testing.T) {
	const notInZoneA = `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [matchExpressions: [{key: zone, operator: NotIn, values: [a]}]]}}}`
	taint := func(key string, effect corev1.TaintEffect) []corev1.Taint {
		return []corev1.Taint{{Key: key, Effect: effect}}
	}
	cases := map[string]struct {
		spec   string
		taints []corev1.Taint
		want   bool
	}{
		"a selector that matches":  {spec: "nodeSelector: {zone: a}", want: true},
		"a selector that does not": {spec: "nodeSelector: {zone: b}"},
		"an affinity":              {spec: notInZoneA},
		"another node's name":      {spec: "nodeName: other"},
		"a taint":                  {taints: taint("gpu", corev1.TaintEffectNoSchedule)},
		"a tolerated taint": {
			spec: "tolerations: [{key: gpu, operator: Exists}]", taints: taint("gpu", "NoExecute"), want: true,
		},
		"a preference":                 {taints: taint("gpu", corev1.TaintEffectPreferNoSchedule), want: true},
		"a node that is not ready":     {taints: taint(corev1.TaintNodeNotReady, "NoSchedule"), want: true},
		"a network plugin that starts": {taints: taint("node.cilium.io/agent-not-ready", "NoExecute"), want: true},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var spec corev1.PodSpec
			if err := yaml.UnmarshalStrict([]byte(c.spec), &spec); err != nil {
				t.Fatal(err)
			}
			rules, err := Parse(Of(&spec).String())
			node := &corev1.Node{Spec: corev1.NodeSpec{Taints: c.taints}}
			node.Name, node.Labels = "node", map[string]string{"zone": "a"}
			if got := rules.Test()(node); got != c.want || err != nil {
				t.Errorf("got %t, %v", got, err)
			}
		})
	}
}

func TestParseRefusesWhatWouldMatchNothingInSilence(t *testing.T) {
	for _, text := range []string{
		"", `{"nodeSelectors": {}}`, `{"nodeSelector": {"a b": "c"}}`,
		`{"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
			{"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "Near"}]}]}}}}`,
	} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
