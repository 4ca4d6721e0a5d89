{{- /* Applies the daemon's values about its host to .pod, and prints nothing. */ -}}
{{- define "berth.connectDaemonToHost" -}}
{{- $pod := .pod -}}
{{- $container := first $pod.containers -}}
{{- $mounts := list -}}
{{- $args := list -}}

{{- with .values.runtimeSocket -}}
  {{- $_ := set $pod "volumes" list -}}
  {{- $_ := set $container "volumeMounts" list -}}
  {{- $mounts = append $mounts (dict "name" "runtime" "path" . "type" "Socket" "at" "/runtime.sock") -}}
  {{- $args = append $args "--runtime-endpoint=/runtime.sock" -}}
  {{- /* A restarted runtime makes a new socket, which only a restarted container has mounted. */ -}}
  {{- $_ := set $container.livenessProbe.httpGet "path" "/readyz" -}}
{{- end -}}

{{- /* An upgrade with --reuse-values may bring no value. */ -}}
{{- $providers := .values.credentialProviders | default dict -}}
{{- if ne (empty $providers.config) (empty $providers.binDir) -}}
  {{- fail "daemon.credentialProviders needs both config and binDir" -}}
{{- end -}}
{{- if $providers.config -}}
  {{- $mounts = append $mounts (dict "name" "provider-config" "path" $providers.config "at" "/providers/config") -}}
  {{- $mounts = append $mounts (dict "name" "provider-programs" "path" $providers.binDir "type" "Directory" "at" "/providers/bin") -}}
  {{- $args = append $args "--image-credential-provider-config=/providers/config" -}}
  {{- $args = append $args "--image-credential-provider-bin-dir=/providers/bin" -}}
{{- end -}}
{{- range $i, $file := $providers.hostFiles -}}
  {{- $mounts = append $mounts (dict "name" (print "provider-file-" $i) "path" $file "type" "File" "at" $file) -}}
{{- end -}}
{{- with .values.caBundle -}}
  {{- $mounts = append $mounts (dict "name" "ca-bundle" "path" . "type" "File" "at" "/etc/ssl/certs/ca-certificates.crt") -}}
{{- end -}}
{{- if .values.hostNetwork -}}
  {{- $_ := set $pod "hostNetwork" true -}}
  {{- $_ := set $pod "dnsPolicy" "Default" -}}
{{- end -}}

{{- range $mounts -}}
  {{- $_ := set $pod "volumes" (append $pod.volumes (dict "name" .name "hostPath" (pick . "path" "type"))) -}}
  {{- $_ := set $container "volumeMounts" (append $container.volumeMounts (dict "name" .name "mountPath" .at "readOnly" true)) -}}
{{- end -}}
{{- $_ := set $container "args" (concat $container.args $args) -}}
{{- end -}}
