{{- if .Values.images }}
{{- $values := .Values.daemon }}
{{- $providers := $values.credentialProviders | default dict }}
{{- if ne (empty $providers.config) (empty $providers.binDir) }}
  {{- fail "daemon.credentialProviders needs both config and binDir" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
  {{- with $values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
  {{- include "berth.labelsAndAnnotations" $values | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: daemon}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata:
      {{- include "berth.podMetadata" (dict "name" "daemon" "values" $values) | nindent 6 }}
    spec:
      serviceAccountName: berth-daemon
      {{- if kindIs "invalid" $values.priorityClassName }}
      priorityClassName: berth-daemon
      {{- else if $values.priorityClassName }}
      priorityClassName: {{ quote $values.priorityClassName }}
      {{- end }}
      {{- include "berth.nodes" $values | nindent 6 }}
      tolerations:
      {{- if kindIs "invalid" $values.tolerations }}
      - operator: Exists
      {{- else }}
        {{- toYaml $values.tolerations | nindent 8 }}
      {{- end }}
      {{- $security := dict "runAsUser" 0 "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- include "berth.overlay" (list $security $values.podSecurityContext) | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: Default
      {{- end }}
      containers:
      - name: daemon
        {{- include "berth.image" . | nindent 8 }}
        command: [/daemon]
        args:
        - --restart-containers={{ include "berth.updatesPods" . | default "false" }}
        {{- if $values.runtimeSocket }}
        - --runtime-endpoint=/runtime.sock
        {{- end }}
        {{- if $providers.config }}
        - --image-credential-provider-config=/providers/config
        - --image-credential-provider-bin-dir=/providers/bin
        {{- end }}
        {{- with $values.args }}{{ toYaml . | nindent 8 }}{{ end }}
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        {{- with $values.env }}{{ toYaml . | nindent 8 }}{{ end }}
        ports:
        - {name: metrics, containerPort: 10221}
        - {name: health, containerPort: 10222}
        livenessProbe:
          {{- /* A restarted runtime makes a new socket. If that alone is mounted, only a restart brings it in. */}}
          httpGet: {path: {{ if $values.runtimeSocket }}/readyz{{ else }}/healthz{{ end }}, port: health}
          initialDelaySeconds: 10
          periodSeconds: 5
          timeoutSeconds: 5
        readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 2, timeoutSeconds: 2}
        resources:
          {{- with $values.resources }}{{ toYaml . | nindent 10 }}{{ else }}
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 256Mi}
          {{- end }}
        {{- include "berth.containerSecurityContext" $values | nindent 8 }}
        volumeMounts:
        {{- if $values.runtimeSocket }}
        - {name: runtime, mountPath: /runtime.sock, readOnly: true}
        {{- else }}
        - {name: run, mountPath: /hostvarrun, readOnly: true}
        - {name: microk8s, mountPath: /var/snap/microk8s/common/run, readOnly: true}
        {{- end }}
        {{- if $providers.config }}
        - {name: provider-config, mountPath: /providers/config, readOnly: true}
        - {name: provider-programs, mountPath: /providers/bin, readOnly: true}
        {{- end }}
        {{- range $i, $file := $providers.hostFiles }}
        - {name: provider-file-{{ $i }}, mountPath: {{ quote $file }}, readOnly: true}
        {{- end }}
        {{- if $values.caBundle }}
        - {name: ca-bundle, mountPath: /etc/ssl/certs/ca-certificates.crt, readOnly: true}
        {{- end }}
        {{- with $values.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes:
      {{- with $values.runtimeSocket }}
      - {name: runtime, hostPath: {path: {{ quote . }}, type: Socket}}
      {{- else }}
      - {name: run, hostPath: {path: /run, type: Directory}}
      - {name: microk8s, hostPath: {path: /var/snap/microk8s/common/run, type: DirectoryOrCreate}}
      {{- end }}
      {{- if $providers.config }}
      - {name: provider-config, hostPath: {path: {{ quote $providers.config }}}}
      - {name: provider-programs, hostPath: {path: {{ quote $providers.binDir }}, type: Directory}}
      {{- end }}
      {{- range $i, $file := $providers.hostFiles }}
      - {name: provider-file-{{ $i }}, hostPath: {path: {{ quote $file }}, type: File}}
      {{- end }}
      {{- with $values.caBundle }}
      - {name: ca-bundle, hostPath: {path: {{ quote . }}, type: File}}
      {{- end }}
      {{- with $values.volumes }}{{ toYaml . | nindent 6 }}{{ end }}
{{- end }}
