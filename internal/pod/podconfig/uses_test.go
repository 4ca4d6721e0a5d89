package podconfig

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// describe gives a text such as "app ConfigMap web/level file optional".
func describe(use Use) string {
	text := fmt.Sprintf("%s %s/%s", use.Container, use.Object, use.Key)
	flags := []bool{use.AsFile, use.Optional, use.RunsOnce, use.Unread}
	for i, word := range []string{" file", " optional", " once", " unread"} {
		if flags[i] {
			text += word
		}
	}
	return text
}

func TestWhatContainersUse(t *testing.T) {
	cases := map[string]struct {
		spec string
		want []string
	}{
		"variables": {
			spec: `containers:
- name: app
  envFrom: [{configMapRef: {name: a}}, {secretRef: {name: b, optional: true}}]
  env:
  - {name: A, valueFrom: {configMapKeyRef: {name: c, key: k}}}
  - {name: B, valueFrom: {secretKeyRef: {name: d, key: k}}}
  - {name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}`,
			want: []string{"app ConfigMap a/", "app Secret b/ optional", "app ConfigMap c/k", "app Secret d/k"},
		},
		"only the volumes that are mounted": {
			spec: `{containers: [{name: app, volumeMounts: [{name: one}]}],
volumes: [{name: one, secret: {secretName: a}}, {name: two, configMap: {name: b}}]}`,
			want: []string{"app Secret a/ file"},
		},
		"only a volume's items": {
			spec: `{containers: [{name: app, volumeMounts: [{name: one}]}],
volumes: [{name: one, configMap: {name: a, items: [{key: k, path: p}]}}]}`,
			want: []string{"app ConfigMap a/k file"},
		},
		"a subPath is one key": {
			spec: `{containers: [{name: app, volumeMounts: [{name: one, subPath: k}]}],
volumes: [{name: one, configMap: {name: a}}]}`,
			want: []string{"app ConfigMap a/ file unread", "app ConfigMap a/k file"},
		},
		"a subPath is the items below it": {
			spec: `{containers: [{name: app, volumeMounts: [{name: one, subPath: conf/}]}],
volumes: [{name: one, configMap: {name: a, items: [{key: in, path: conf/x}, {key: out, path: config}]}}]}`,
			want: []string{"app ConfigMap a/in file", "app ConfigMap a/out file unread"},
		},
		"either object of a projected volume may have the subPath": {
			spec: `{containers: [{name: app, volumeMounts: [{name: one, subPath: k}]}],
volumes: [{name: one, projected: {sources: [{configMap: {name: a}}, {secret: {name: b}}]}}]}`,
			want: []string{
				"app ConfigMap a/ file unread", "app ConfigMap a/k file optional",
				"app Secret b/ file unread", "app Secret b/k file optional",
			},
		},
		"a native sidecar runs on": {
			spec: `initContainers:
- {name: setup, envFrom: [{configMapRef: {name: a}}]}
- {name: proxy, restartPolicy: Always, envFrom: [{configMapRef: {name: a}}]}`,
			want: []string{"setup ConfigMap a/ once", "proxy ConfigMap a/"},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var spec corev1.PodSpec
			if err := yaml.UnmarshalStrict([]byte(c.spec), &spec); err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, use := range UsesOf(&spec) {
				got = append(got, describe(use))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
