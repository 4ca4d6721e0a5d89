{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if and (include "berth.updatesPods" .) .Values.images }}
---
# What rollouts and image pulling need only together: pulling first, and restarts by the daemon.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-pull-first
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-pull-first
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-pull-first}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-daemon-restarts
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-daemon-restarts
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-daemon-restarts}
subjects:
- {kind: ServiceAccount, name: berth-daemon, namespace: kruise-daemon-config}
{{- end }}
