{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if and (include "berth.workloads" .) (not .Values.images) }}
---
# Lets the workload controller pull first where someone else, such as OpenKruise, serves ImagePullJob.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-workloads-pull
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [apps.kruise.io]
  resources: [imagepulljobs]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [apps.kruise.io]
  resources: [nodeimages]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-workloads-pull
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-workloads-pull}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
{{- end }}
