package podtemplate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestVariableReadsOnlyTheKeyThatItsFieldPathNames(t *testing.T) {
	labels := map[string]*string{"example.com/version": new("2"), "removed": nil}
	annotations := map[string]*string{"note": new("2")}
	for variable, want := range map[string]bool{
		`valueFrom: {fieldRef: {fieldPath: "metadata.labels['example.com/version']"}}`: true,
		`valueFrom: {fieldRef: {fieldPath: "metadata.labels['removed']"}}`:             true,
		`valueFrom: {fieldRef: {fieldPath: "metadata.annotations['note']"}}`:           true,
		`valueFrom: {fieldRef: {fieldPath: "metadata.labels['note']"}}`:                false,
		`valueFrom: {fieldRef: {fieldPath: "metadata.annotations['removed']"}}`:        false,
		`valueFrom: {fieldRef: {fieldPath: "metadata.name"}}`:                          false,
		`valueFrom: {configMapKeyRef: {key: note}}`:                                    false,
		`value: "metadata.annotations['note']"`:                                        false,
	} {
		if got := ReadsKey(*parse[corev1.EnvVar](t, variable), labels, annotations); got != want {
			t.Errorf("%s: got %v", variable, got)
		}
	}
}

func TestInitContainersVariablesReadConfigurationOnce(t *testing.T) {
	for name, c := range map[string]struct{ spec, want string }{
		"all keys of a ConfigMap": {
			spec: `initContainers: [{}, {envFrom: [{configMapRef: {}}]}]`,
			want: "spec.initContainers[1].envFrom[0]",
		},
		"one key of a ConfigMap": {
			spec: `initContainers: [{env: [{value: plain}, {valueFrom: {configMapKeyRef: {}}}]}]`,
			want: "spec.initContainers[0].env[1]",
		},
		"one key of a Secret": {
			spec: `initContainers: [{env: [{valueFrom: {secretKeyRef: {}}}]}]`,
			want: "spec.initContainers[0].env[0]",
		},
		"a field of the pod is no configuration": {
			spec: `initContainers: [{env: [{valueFrom: {fieldRef: {}}}]}]`,
		},
		"a native sidecar reads again when it restarts": {
			spec: `initContainers: [{restartPolicy: Always, envFrom: [{configMapRef: {}}]}]`,
		},
		"a container reads again when it restarts": {
			spec: `containers: [{envFrom: [{configMapRef: {}}]}]`,
		},
	} {
		if got := ConfigurationReadOnce(parseSpec(t, c.spec)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestInitContainersMountsReadConfigurationOnce(t *testing.T) {
	const mount = "spec.initContainers[0].volumeMounts[1]"
	for volume, want := range map[string]string{
		`{name: mounted, configMap: {}}`:                                         mount,
		`{name: mounted, secret: {}}`:                                            mount,
		`{name: mounted, csi: {}}`:                                               mount,
		`{name: mounted, projected: {sources: [{configMap: {}}]}}`:               mount,
		`{name: mounted, projected: {sources: [{secret: {}}]}}`:                  mount,
		`{name: mounted, projected: {sources: [{downwardAPI: {}}]}}`:             "",
		`{name: mounted, emptyDir: {}}`:                                          "",
		`{name: unmounted, configMap: {}}`:                                       "",
		`{name: kube-api-access-x7k2p, projected: {sources: [{configMap: {}}]}}`: "",
	} {
		spec := parseSpec(t, `initContainers: [{volumeMounts: [{name: kube-api-access-x7k2p}, {name: mounted}]}]`)
		spec.Volumes = []corev1.Volume{*parse[corev1.Volume](t, volume)}
		if got := ConfigurationReadOnce(spec); got != want {
			t.Errorf("%s: got %q, want %q", volume, got, want)
		}
	}
}
