{{- /*
Once the controller and the admission policies are gone, this hook unpauses the Deployments that Berth held and opens
the gates that it had closed. The chart's own PriorityClass may be gone by then too.
*/ -}}
{{- with $hook := include "berth.releaseHook" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-release
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: berth
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-release
  labels:
    app.kubernetes.io/name: berth
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
rules:
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, patch]
- apiGroups: [""]
  resources: [pods/status, pods/resize]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-release
  labels:
    app.kubernetes.io/name: berth
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-release}
subjects:
- {kind: ServiceAccount, name: berth-release, namespace: {{ $.Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: berth-release
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: berth
    {{- with $.Values.controller.labels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    {{- with $.Values.controller.annotations }}{{ toYaml . | nindent 4 }}{{ end }}
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "1"
spec:
  template:
    metadata:
      {{- include "berth.podMetadata" (dict "name" "release" "values" $.Values.controller) | nindent 6 }}
    spec:
      serviceAccountName: berth-release
      restartPolicy: Never
      {{- with $.Values.controller.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- include "berth.controllerPod" $ | nindent 6 }}
      containers:
      - name: release
        {{- include "berth.controllerContainer" $ | nindent 8 }}
        args: [--release-workloads]
{{- end }}
