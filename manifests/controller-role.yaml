# What the controller needs. Bind it to the account that runs bin/controller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-controller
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
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [berth-controller]
  verbs: [get, update]
