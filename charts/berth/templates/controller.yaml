{{- $values := .Values.controller -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: berth
  {{- with $values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: {{ .Release.Namespace | quote }}
  {{- include "berth.labelsAndAnnotations" $values | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
  template:
    metadata:
      {{- include "berth.podMetadata" (dict "name" "controller" "values" $values) | nindent 6 }}
    spec:
      serviceAccountName: berth-controller
      {{- if kindIs "invalid" $values.priorityClassName }}
      priorityClassName: berth-controller
      {{- else if $values.priorityClassName }}
      priorityClassName: {{ quote $values.priorityClassName }}
      {{- end }}
      {{- include "berth.controllerPod" . | nindent 6 }}
      topologySpreadConstraints:
      {{- if kindIs "invalid" $values.topologySpreadConstraints }}
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
      {{- else }}
        {{- toYaml $values.topologySpreadConstraints | nindent 8 }}
      {{- end }}
      containers:
      - name: controller
        {{- include "berth.controllerContainer" . | nindent 8 }}
        args:
        - "--controllers={{ include "berth.controllers" . }}"
        {{- with $values.args }}{{ toYaml . | nindent 8 }}{{ end }}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 1, failureThreshold: 60}
        livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 2, timeoutSeconds: 2}
