package podtemplate

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// parse reads a value as a user would write it in a manifest.
func parse[T corev1.PodSpec | corev1.EnvVar | corev1.Volume](t *testing.T, manifest string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(manifest), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func parseSpec(t *testing.T, manifest string) *corev1.PodSpec {
	t.Helper()
	return parse[corev1.PodSpec](t, manifest)
}

func defaultedSpec(spec *corev1.PodSpec) *corev1.PodSpec {
	return &Defaulted(&corev1.PodTemplateSpec{Spec: *spec}).Spec
}

func TestBareTemplateGetsTheAPIServersDefaults(t *testing.T) {
	got := defaultedSpec(parseSpec(t, `containers: [{name: app, image: "app:1"}]`))
	want := parseSpec(t, `
dnsPolicy: ClusterFirst
restartPolicy: Always
schedulerName: default-scheduler
securityContext: {}
terminationGracePeriodSeconds: 30
containers:
- name: app
  image: app:1
  imagePullPolicy: Always
  terminationMessagePath: /dev/termination-log
  terminationMessagePolicy: File
`)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhatTheUserSetsIsKept(t *testing.T) {
	spec := parseSpec(t, `
dnsPolicy: Default
restartPolicy: OnFailure
schedulerName: mine
securityContext: {runAsUser: 1}
terminationGracePeriodSeconds: 0
enableServiceLinks: false
containers:
- imagePullPolicy: Never
  terminationMessagePath: /mine
  terminationMessagePolicy: FallbackToLogsOnError
  ports: [{containerPort: 53, hostPort: 53, protocol: UDP}]
  env: [{value: plain}, {valueFrom: {secretKeyRef: {key: password}}}]
  lifecycle: {preStop: {sleep: {seconds: 1}}}
volumes:
- secret: {defaultMode: 0}
- nfs: {path: /data}
`)
	if diff := cmp.Diff(spec, defaultedSpec(spec)); diff != "" {
		t.Error(diff)
	}
}

func TestHostPortThatIsNotImpliedIsKept(t *testing.T) {
	spec := parseSpec(t, `{hostNetwork: true, containers: [{ports: [{containerPort: 80, hostPort: 81}]}]}`)
	if port := defaultedSpec(spec).Containers[0].Ports[0].HostPort; port != 81 {
		t.Errorf("the host port is %d", port)
	}
}

func TestDefaultedReturnsACopyWithoutACreationTime(t *testing.T) {
	template := &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(1, 0)},
		Spec:       *parseSpec(t, `containers: [{name: app}]`),
	}
	before := template.DeepCopy()
	if created := Defaulted(template).CreationTimestamp; !created.IsZero() {
		t.Errorf("the copy was created at %v", created)
	}
	if diff := cmp.Diff(before, template); diff != "" {
		t.Errorf("the given template changed:\n%s", diff)
	}
}

func TestSpecsThatMeanTheSameGetTheSameForm(t *testing.T) {
	for name, c := range map[string]struct{ one, other string }{
		"the deprecated field names the service account": {
			one:   `serviceAccount: mine`,
			other: `serviceAccountName: mine`,
		},
		"the current field overrules the deprecated one": {
			one:   `{serviceAccount: old, serviceAccountName: mine}`,
			other: `serviceAccountName: mine`,
		},
		"service links are on": {
			one:   `{}`,
			other: `enableServiceLinks: true`,
		},
		"on the host's network a port is its own host port": {
			one:   `{hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]}`,
			other: `{hostNetwork: true, containers: [{ports: [{containerPort: 80, hostPort: 80}]}]}`,
		},
		"a port is TCP": {
			one:   `containers: [{ports: [{containerPort: 80}]}]`,
			other: `containers: [{ports: [{containerPort: 80, protocol: TCP}]}]`,
		},
		"a container's quantities are rounded up to thousandths": {
			one:   `containers: [{resources: {requests: {cpu: 0.0001}, limits: {cpu: 0.0011}}}]`,
			other: `containers: [{resources: {requests: {cpu: 1m}, limits: {cpu: 2m}}}]`,
		},
		"a pod's quantities are rounded up to thousandths": {
			one:   `{overhead: {cpu: 0.0001}, resources: {limits: {cpu: 0.0001}}}`,
			other: `{overhead: {cpu: 1m}, resources: {limits: {cpu: 1m}}}`,
		},
		"a field reference is to v1": {
			one:   `containers: [{env: [{valueFrom: {fieldRef: {}}}]}]`,
			other: `containers: [{env: [{valueFrom: {fieldRef: {apiVersion: v1}}}]}]`,
		},
		"a probe has its times and thresholds": {
			one: `containers: [{livenessProbe: {}}]`,
			other: `containers: [{livenessProbe:
  {timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}}]`,
		},
		"an HTTP probe gets the root": {
			one:   `containers: [{readinessProbe: {httpGet: {}}}]`,
			other: `containers: [{readinessProbe: {httpGet: {path: /, scheme: HTTP}}}]`,
		},
		"a gRPC probe names no service": {
			one:   `containers: [{startupProbe: {grpc: {}}}]`,
			other: `containers: [{startupProbe: {grpc: {service: ""}}}]`,
		},
		"an HTTP hook gets the root": {
			one:   `containers: [{lifecycle: {postStart: {httpGet: {}}, preStop: {httpGet: {}}}}]`,
			other: `containers: [{lifecycle: {postStart: {httpGet: {path: /}}, preStop: {httpGet: {path: /}}}}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			one := defaultedSpec(parseSpec(t, c.one))
			other := defaultedSpec(parseSpec(t, c.other))
			if diff := cmp.Diff(one, other); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestInitContainersPullPolicyFollowsItsTag(t *testing.T) {
	const digest = "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	for image, want := range map[string]corev1.PullPolicy{
		"app":                   corev1.PullAlways,
		"app:latest":            corev1.PullAlways,
		"registry.test:443/app": corev1.PullAlways,
		"app:1":                 corev1.PullIfNotPresent,
		"app" + digest:          corev1.PullIfNotPresent,
		"Not An Image":          corev1.PullIfNotPresent,
	} {
		spec := defaultedSpec(&corev1.PodSpec{InitContainers: []corev1.Container{{Image: image}}})
		if got := spec.InitContainers[0].ImagePullPolicy; got != want {
			t.Errorf("%s is pulled %s, want %s", image, got, want)
		}
	}
}

func TestVolumesGetTheirDefaults(t *testing.T) {
	for name, c := range map[string]struct{ given, want string }{
		"no source": {
			given: `{}`,
			want:  `emptyDir: {}`,
		},
		"a Secret": {
			given: `secret: {}`,
			want:  `secret: {defaultMode: 0644}`,
		},
		"a ConfigMap": {
			given: `configMap: {}`,
			want:  `configMap: {defaultMode: 0644}`,
		},
		"the downward API": {
			given: `downwardAPI: {items: [{fieldRef: {}}]}`,
			want:  `downwardAPI: {defaultMode: 0644, items: [{fieldRef: {apiVersion: v1}}]}`,
		},
		"a projected token": {
			given: `projected: {sources: [{serviceAccountToken: {}}]}`,
			want:  `projected: {defaultMode: 0644, sources: [{serviceAccountToken: {expirationSeconds: 3600}}]}`,
		},
		"the projected downward API": {
			given: `projected: {defaultMode: 0400, sources: [{downwardAPI: {items: [{fieldRef: {}}]}}]}`,
			want:  `projected: {defaultMode: 0400, sources: [{downwardAPI: {items: [{fieldRef: {apiVersion: v1}}]}}]}`,
		},
		"a host path": {
			given: `hostPath: {}`,
			want:  `hostPath: {type: ""}`,
		},
		"an image": {
			given: `image: {reference: "data:1"}`,
			want:  `image: {reference: "data:1", pullPolicy: IfNotPresent}`,
		},
		"an ephemeral claim": {
			given: `ephemeral: {volumeClaimTemplate: {}}`,
			want:  `ephemeral: {volumeClaimTemplate: {spec: {volumeMode: Filesystem}}}`,
		},
		"an ephemeral claim's size": {
			given: `ephemeral: {volumeClaimTemplate: {spec: {volumeMode: Block, resources: {limits: {storage: 1u}}}}}`,
			want:  `ephemeral: {volumeClaimTemplate: {spec: {volumeMode: Block, resources: {limits: {storage: 1m}}}}}`,
		},
		"iSCSI": {
			given: `iscsi: {}`,
			want:  `iscsi: {iscsiInterface: default}`,
		},
		"RBD": {
			given: `rbd: {}`,
			want:  `rbd: {pool: rbd, user: admin, keyring: /etc/ceph/keyring}`,
		},
		"an Azure disk": {
			given: `azureDisk: {}`,
			want:  `azureDisk: {cachingMode: ReadWrite, kind: Shared, fsType: ext4, readOnly: false}`,
		},
		"ScaleIO": {
			given: `scaleIO: {}`,
			want:  `scaleIO: {storageMode: ThinProvisioned, fsType: xfs}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			given := parse[corev1.Volume](t, c.given)
			spec := defaultedSpec(&corev1.PodSpec{Volumes: []corev1.Volume{*given}})
			if diff := cmp.Diff(parse[corev1.Volume](t, c.want), &spec.Volumes[0]); diff != "" {
				t.Error(diff)
			}
		})
	}
}
