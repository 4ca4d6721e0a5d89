# The namespace for copies of pull secrets, and the roles that reach it.
apiVersion: v1
kind: Namespace
metadata:
  name: kruise-daemon-config
---
# Bind this to the controller's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-controller
  namespace: kruise-daemon-config
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, create, update, delete]
---
# Bind this and the ClusterRole below to the daemon's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-daemon
rules:
- apiGroups: [apps.kruise.io]
  resources: [nodeimages]
  verbs: [list, watch]
- apiGroups: [apps.kruise.io]
  resources: [nodeimages/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To learn which containers to restart.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
