{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if (include "berth.workloads" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-workloads
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch, patch]
- apiGroups: [apps]
  resources: [statefulsets, daemonsets]
  verbs: [list, watch]
# For currentRevision, which the StatefulSet's own controller leaves behind under OnDelete.
- apiGroups: [apps]
  resources: [statefulsets/status]
  verbs: [patch]
# For owner references where OwnerReferencesPermissionEnforcement is on.
- apiGroups: [apps]
  resources: [deployments/finalizers, statefulsets/finalizers, daemonsets/finalizers]
  verbs: [update]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, watch, create, patch, delete]
# Pods are created only as dry runs, but RBAC cannot say that.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods/status, pods/resize]
  verbs: [patch]
# Each watch is on one ConfigMap that a workload follows, but RBAC cannot say that.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-workloads
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-workloads}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
{{- end }}
