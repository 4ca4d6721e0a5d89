{{- /* The chart has no objects of its own: it picks those of manifests/ and applies the values. */ -}}
{{- $v := .Values -}}
{{- if not (or $v.cloneSet $v.images) }}{{ fail "turn on cloneSet, images or both" }}{{ end -}}
{{- $patterns := list "parts/controller/*.yaml" -}}
{{- if $v.cloneSet }}{{ $patterns = concat $patterns (list "crds/*_clonesets.yaml" "parts/cloneset/*.yaml") }}{{ end -}}
{{- if $v.images }}{{ $patterns = concat $patterns (list "crds/*image*.yaml" "parts/images/*.yaml") }}{{ end -}}
{{- if and $v.cloneSet $v.images }}{{ $patterns = append $patterns "parts/combined/*.yaml" }}{{ end -}}
{{- if $v.serviceMonitor }}{{ $patterns = append $patterns "monitoring/servicemonitor.yaml" }}{{ end -}}

{{- range $pattern := $patterns }}
{{- range $path, $_ := $.Files.Glob (print "manifests/" $pattern) }}
{{- if not (has (base $path) (list "kustomization.yaml" "namespace.yaml")) }}
{{- range $.Files.Get $path | replace "berth-system" $.Release.Namespace | splitList "\n---\n" }}
  {{- $object := fromYaml . }}
  {{- if has $object.kind (list "Deployment" "DaemonSet") }}
    {{- $pod := $object.spec.template.spec }}
    {{- $container := first $pod.containers }}
    {{- $values := get $v $container.name }}
    {{- $args := $container.args }}
    {{- if eq $object.kind "Deployment" }}
      {{- $_ := set $object.spec "replicas" $values.replicas }}
      {{- if not $v.images }}{{ $args = list "--controllers=cloneset" }}{{ else if not $v.cloneSet }}{{ $args = list "--controllers=-cloneset" }}{{ end }}
    {{- else }}
      {{- $_ := set (first $pod.volumes).hostPath "path" $values.runtimeSocket }}
      {{- $args = list (first $args) (print "--restart-containers=" $v.cloneSet) }}
    {{- end }}
    {{- $_ := set $container "args" (concat $args $values.args) }}
    {{- $_ := set $container "image" $v.image }}
    {{- $_ := set $container "resources" ($values.resources | default $container.resources) }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
