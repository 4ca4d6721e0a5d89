{{- /* What the pods of all components share. */ -}}

{{- define "berth.image" -}}
{{- $image := .Values.image -}}
{{- if kindIs "string" $image -}}
image: {{ quote $image }}
{{- else -}}
{{- /* A tag that YAML has read as a number would print as 2.0261231e+07. */ -}}
{{- $tag := kindIs "string" $image.tag | ternary $image.tag (int64 $image.tag | toString) -}}
{{- $tag = kindIs "invalid" $image.tag | ternary "" $tag | default .Chart.AppVersion -}}
image: "{{ required "set image.repository" $image.repository }}:{{ $tag }}{{ with $image.digest }}@{{ . }}{{ end }}"
{{- with $image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- end -}}
{{- end -}}

{{- /* Takes a list of the defaults and the user's values. Each of the user's fields replaces the default's. */ -}}
{{- define "berth.overlay" -}}
{{- $fields := first . -}}
{{- range $name, $value := last . -}}
  {{- $_ := set $fields $name $value -}}
  {{- if kindIs "invalid" $value }}{{ $_ := unset $fields $name }}{{ end -}}
{{- end -}}
{{- toYaml $fields -}}
{{- end -}}

{{- /* Takes a component's values. */ -}}
{{- define "berth.labelsAndAnnotations" -}}
labels:
  app.kubernetes.io/name: berth
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- /* Takes a component's name and its values. */ -}}
{{- define "berth.podMetadata" -}}
labels:
  app.kubernetes.io/name: berth
  app.kubernetes.io/component: {{ .name }}
  {{- with .values.podLabels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- /* Takes a component's values. */ -}}
{{- define "berth.nodes" -}}
nodeSelector: {{- include "berth.overlay" (list (dict "kubernetes.io/os" "linux") .nodeSelector) | nindent 2 }}
{{- with .affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- /* Takes a component's values. */ -}}
{{- define "berth.containerSecurityContext" -}}
{{- $defaults := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true -}}
{{- $_ := set $defaults "capabilities" (dict "drop" (list "ALL")) -}}
securityContext: {{- include "berth.overlay" (list $defaults .securityContext) | nindent 2 }}
{{- end -}}

{{- /* The fields of a pod that runs the controller's binary. */ -}}
{{- define "berth.controllerPod" -}}
{{- $values := .Values.controller -}}
{{- $defaults := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 -}}
{{- $_ := set $defaults "seccompProfile" (dict "type" "RuntimeDefault") -}}
securityContext: {{- include "berth.overlay" (list $defaults $values.podSecurityContext) | nindent 2 }}
{{ include "berth.nodes" $values }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.volumes }}
volumes: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- /* The fields of a container that runs the controller's binary. */ -}}
{{- define "berth.controllerContainer" -}}
{{- $values := .Values.controller -}}
{{ include "berth.image" . }}
command: [/controller]
resources:
  {{- with $values.resources }}{{ toYaml . | nindent 2 }}{{ else }}
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 2Gi}
  {{- end }}
{{ include "berth.containerSecurityContext" $values }}
{{- with $values.env }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.volumeMounts }}
volumeMounts: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
