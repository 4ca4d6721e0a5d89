{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if (include "berth.updatesPods" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-rollouts
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [berth.dev]
  resources: [rolloutstates]
  verbs: [list, watch, create, delete]
- apiGroups: [berth.dev]
  resources: [rolloutstates/status]
  verbs: [patch]
- apiGroups: [berth.dev]
  resources: [rolloutpolicies]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-rollouts
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-rollouts}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-rollouts-view
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [berth.dev]
  resources: [rolloutpolicies, rolloutstates, rolloutstates/status]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-rollouts-edit
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [berth.dev]
  resources: [rolloutpolicies]
  verbs: [create, update, patch, delete, deletecollection]
# For promote, abort and retry. Only Berth writes the status.
- apiGroups: [berth.dev]
  resources: [rolloutstates]
  verbs: [patch]
{{- end }}
