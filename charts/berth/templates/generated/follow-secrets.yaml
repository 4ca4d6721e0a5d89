{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if and (include "berth.updatesPods" .) .Values.followSecrets }}
---
# Lets workloads follow Secrets. No kustomization includes this; see docs/configuration.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-follow-secrets
  labels:
    app.kubernetes.io/name: berth
rules:
# Each watch is on one Secret that a workload names, but RBAC cannot say that.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-follow-secrets
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-follow-secrets}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
---
# The key that keeps a Secret's digest from testing guesses. RBAC cannot limit a creation to one name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-config-key
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [berth-config-key]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-config-key
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-config-key}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
{{- end }}
