{{- /*
Which parts are installed. Each of these gives "true" or nothing.
An upgrade with --reuse-values brings only the values that the older chart had, so any newer one may be missing.
*/ -}}

{{- define "berth.workloads" -}}
{{- if kindIs "bool" .Values.workloads -}}
  {{- if .Values.workloads }}true{{ end -}}
{{- else if and .Values.cloneSet .Values.images -}}
  true
{{- end -}}
{{- end -}}

{{- define "berth.updatesPods" -}}
{{- if or .Values.cloneSet (include "berth.workloads" .) }}true{{ end -}}
{{- end -}}

{{- define "berth.serviceMonitor" -}}
{{- if kindIs "bool" .Values.serviceMonitor -}}
  {{- if .Values.serviceMonitor }}true{{ end -}}
{{- else if (.Values.serviceMonitor).enabled -}}
  true
{{- end -}}
{{- end -}}

{{- /* Helm refuses to install over a namespace that is not the release's own. */ -}}
{{- define "berth.createsDaemonNamespace" -}}
{{- if kindIs "bool" .Values.daemon.createNamespace -}}
  {{- if .Values.daemon.createNamespace }}true{{ end -}}
{{- else -}}
  {{- $live := lookup "v1" "Namespace" "" "kruise-daemon-config" -}}
  {{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live -}}
  {{- if or (not $live) (eq $release .Release.Name) }}true{{ end -}}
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
{{- join "," $names | required "turn on at least one of cloneSet, images and workloads" -}}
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
{{- $choice := .Values.admissionPolicies | default "auto" -}}
{{- $version := "" -}}
{{- range list "v1beta1" "v1" -}}
  {{- $served := $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) -}}
  {{- if or (eq $choice .) (and (eq $choice "auto") $served) }}{{ $version = . }}{{ end -}}
{{- end -}}
{{- if include "berth.workloads" . }}{{ $version }}{{ end -}}
{{- end -}}
