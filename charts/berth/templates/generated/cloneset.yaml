{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if .Values.cloneSet }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-cloneset
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [apps.kruise.io]
  resources: [clonesets]
  verbs: [list, watch, patch]
- apiGroups: [apps.kruise.io]
  resources: [clonesets/status]
  verbs: [patch]
# For owner references where OwnerReferencesPermissionEnforcement is on.
- apiGroups: [apps.kruise.io]
  resources: [clonesets/finalizers]
  verbs: [update]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods/status, pods/resize]
  verbs: [patch]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
# The barriers that order the start of containers. Giving one a new owner needs delete.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create, patch, delete]
# Each watch is on one ConfigMap that a workload follows, but RBAC cannot say that.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-cloneset
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-cloneset}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-cloneset-view
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [apps.kruise.io]
  resources: [clonesets, clonesets/status, clonesets/scale]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-cloneset-edit
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [apps.kruise.io]
  resources: [clonesets]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [apps.kruise.io]
  resources: [clonesets/scale]
  verbs: [update, patch]
{{- end }}
