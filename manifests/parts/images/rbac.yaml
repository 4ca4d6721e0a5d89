apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-images
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [apps.kruise.io]
  resources: [nodeimages]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps.kruise.io]
  resources: [imagepulljobs]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [apps.kruise.io]
  resources: [imagelistpulljobs]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [apps.kruise.io]
  resources: [nodeimages/status, imagepulljobs/status, imagelistpulljobs/status]
  verbs: [patch]
- apiGroups: [apps.kruise.io]
  resources: [imagelistpulljobs/finalizers]
  verbs: [update]
- apiGroups: [""]
  resources: [nodes]
  # The policy berth-startup-taint limits a patch to the removal of that taint.
  verbs: [get, list, watch, patch]
# To keep workloads warm.
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get]
# Each watch is on what one job names, but RBAC cannot say that.
- apiGroups: [""]
  resources: [pods, secrets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-images
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-images}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-secret-copies
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-secret-copies
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-secret-copies}
subjects:
- {kind: ServiceAccount, name: berth-controller, namespace: berth-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-daemon
  labels:
    app.kubernetes.io/name: berth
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-daemon
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-daemon}
subjects:
- {kind: ServiceAccount, name: berth-daemon, namespace: kruise-daemon-config}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-daemon}
subjects:
- {kind: ServiceAccount, name: berth-daemon, namespace: kruise-daemon-config}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-images-view
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [apps.kruise.io]
  resources: [imagepulljobs, imagelistpulljobs]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-images-edit
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [apps.kruise.io]
  resources: [imagepulljobs, imagelistpulljobs]
  verbs: [create, update, patch, delete, deletecollection]
