{{- if include "berth.serviceMonitor" . }}
{{- $values := kindIs "map" .Values.serviceMonitor | ternary .Values.serviceMonitor dict }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: berth
  namespace: {{ .Release.Namespace | quote }}
  {{- include "berth.labelsAndAnnotations" $values | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}, kruise-daemon-config]
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
  endpoints:
  - port: metrics
    honorLabels: true  # keeps the namespace of a workload
    {{- with $values.interval }}
    interval: {{ quote . }}
    {{- end }}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: berth
  namespace: {{ .Release.Namespace | quote }}
  {{- include "berth.labelsAndAnnotations" .Values.prometheusRule | nindent 2 }}
spec:
  {{- include "berth.alerts" . | nindent 2 }}
{{- end }}
