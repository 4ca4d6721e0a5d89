{{- /* "true" if the workload controller is installed, and else empty. */ -}}
{{- define "berth.workloads" -}}
{{- $v := .Values -}}
{{- if kindIs "invalid" $v.workloads -}}
  {{- if and $v.cloneSet $v.images }}true{{ end -}}
{{- else if not (kindIs "bool" $v.workloads) -}}
  {{- fail (printf "workloads is %q, not true or false" (toString $v.workloads)) -}}
{{- else if $v.workloads -}}
  true
{{- end -}}
{{- end -}}

{{- /* The value of the controller's --controllers. */ -}}
{{- define "berth.controllers" -}}
{{- $workloads := include "berth.workloads" . -}}
{{- $names := list -}}
{{- if .Values.images -}}
  {{- $names = list "*" -}}
  {{- if not .Values.cloneSet }}{{ $names = append $names "-cloneset" }}{{ end -}}
  {{- if not $workloads }}{{ $names = append $names "-workload" }}{{ end -}}
{{- else if .Values.cloneSet -}}
  {{- $names = list "cloneset" -}}
{{- end -}}
{{- if $workloads }}{{ $names = append $names "workload" }}{{ end -}}
{{- join "," $names -}}
{{- end -}}

{{- /* When the Job that releases the workloads runs: after whatever removes their controller. Empty for never. */ -}}
{{- define "berth.releaseHook" -}}
{{- if include "berth.workloads" . -}}
  post-delete
{{- else if and .Release.IsUpgrade (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "berth-workloads") -}}
  post-upgrade
{{- end -}}
{{- end -}}

{{- /* The API version in which the admission policies are installed, or empty for none. */ -}}
{{- define "berth.policyVersion" -}}
{{- /* An upgrade with --reuse-values may bring no value. */ -}}
{{- $choice := kindIs "invalid" .Values.admissionPolicies | ternary "auto" (toString .Values.admissionPolicies) -}}
{{- if not (has $choice (list "auto" "v1" "v1beta1" "none")) -}}
  {{- fail (printf "admissionPolicies is %q, not auto, v1, v1beta1 or none" $choice) -}}
{{- end -}}
{{- $version := "" -}}
{{- range list "v1beta1" "v1" -}}
  {{- $served := $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) -}}
  {{- if or (eq $choice .) (and (eq $choice "auto") $served) }}{{ $version = . }}{{ end -}}
{{- end -}}
{{- if include "berth.workloads" . }}{{ $version }}{{ end -}}
{{- end -}}
