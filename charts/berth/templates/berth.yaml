{{- /* The chart has no objects of its own: it picks those of manifests/ and applies the values. */ -}}
{{- $v := .Values -}}
{{- $workloads := include "berth.workloads" . | eq "true" -}}
{{- $policyVersion := include "berth.policyVersion" . -}}
{{- $releaseHook := include "berth.releaseHook" . -}}
{{- $updatesPods := or $v.cloneSet $workloads -}}
{{- if not (or $updatesPods $v.images) }}{{ fail "turn on at least one of cloneSet, images and workloads" }}{{ end -}}

{{- $patterns := list "parts/controller/{rbac,deployment}.yaml" -}}
{{- if or $v.cloneSet $v.images }}{{ $patterns = append $patterns "parts/controller/keep-crds.yaml" }}{{ end -}}
{{- if $v.cloneSet }}{{ $patterns = concat $patterns (list "crds/*_clonesets.yaml" "parts/cloneset/*.yaml") }}{{ end -}}
{{- if $v.images }}{{ $patterns = concat $patterns (list "crds/*image*.yaml" "parts/images/*.yaml") }}{{ end -}}
{{- if $workloads }}{{ $patterns = append $patterns "parts/workloads/*.yaml" }}{{ end -}}
{{- if $updatesPods }}{{ $patterns = concat $patterns (list "crds/berth.dev_*.yaml" "parts/rollouts/*.yaml") }}{{ end -}}
{{- if and $updatesPods $v.images }}{{ $patterns = append $patterns "parts/combined/*.yaml" }}{{ end -}}
{{- if and $workloads (not $v.images) }}{{ $patterns = append $patterns "parts/workloads-pull/*.yaml" }}{{ end -}}
{{- if and $updatesPods $v.followSecrets }}{{ $patterns = append $patterns "parts/follow-secrets/*.yaml" }}{{ end -}}
{{- if $policyVersion }}{{ $patterns = append $patterns "admission/v1/*.yaml" }}{{ end -}}
{{- if $releaseHook }}{{ $patterns = append $patterns "uninstall/*.yaml" }}{{ end -}}
{{- if $v.serviceMonitor }}{{ $patterns = append $patterns "monitoring/servicemonitor.yaml" }}{{ end -}}

{{- range $pattern := $patterns }}
{{- range $path, $_ := $.Files.Glob (print "manifests/" $pattern) }}
{{- if ne (base $path) "kustomization.yaml" }}
{{- range $.Files.Get $path | replace "berth-system" $.Release.Namespace | splitList "\n---\n" }}
  {{- $object := fromYaml . }}
  {{- if has $object.kind (list "Deployment" "DaemonSet") }}
    {{- $pod := $object.spec.template.spec }}
    {{- $container := first $pod.containers }}
    {{- $values := get $v $container.name }}
    {{- $args := $container.args }}
    {{- if eq $object.kind "Deployment" }}
      {{- $_ := set $object.spec "replicas" $values.replicas }}
      {{- $args = list (print "--controllers=" (include "berth.controllers" $)) }}
    {{- else }}
      {{- $_ := set $container "args" (list (print "--restart-containers=" $updatesPods)) }}
      {{- include "berth.connectDaemonToHost" (dict "pod" $pod "values" $values) }}
      {{- $args = $container.args }}
    {{- end }}
    {{- $_ := set $container "args" (concat $args $values.args) }}
    {{- $_ := set $container "image" $v.image }}
    {{- $_ := set $container "resources" ($values.resources | default $container.resources) }}
  {{- end }}
  {{- if hasPrefix "MutatingAdmissionPolicy" $object.kind }}
    {{- $_ := set $object "apiVersion" (print "admissionregistration.k8s.io/" $policyVersion) }}
  {{- end }}
  {{- if hasPrefix "uninstall/" $pattern }}
    {{- $hook := dict "helm.sh/hook" $releaseHook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
    {{- if eq $object.kind "Job" }}
      {{- /* The Job comes after its rights. */}}
      {{- $_ := set $hook "helm.sh/hook-weight" "1" }}
      {{- $_ := set (first $object.spec.template.spec.containers) "image" $v.image }}
    {{- end }}
    {{- $_ := set $object.metadata "annotations" $hook }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
