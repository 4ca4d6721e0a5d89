{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if .Values.images }}
---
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
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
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
- {kind: ServiceAccount, name: berth-controller, namespace: {{ quote .Release.Namespace }}}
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-daemon-own-node
  labels:
    app.kubernetes.io/name: berth
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [apps.kruise.io]
      apiVersions: [v1alpha1, v1beta1]
      operations: [UPDATE]
      scope: "*"
      resources: [nodeimages/status]
  matchConditions:
  - name: daemon
    expression: request.userInfo.username == 'system:serviceaccount:kruise-daemon-config:berth-daemon'
  validations:
  - expression: >-
      has(request.userInfo.extra) && 'authentication.kubernetes.io/node-name' in request.userInfo.extra &&
      request.userInfo.extra['authentication.kubernetes.io/node-name'] == [object.metadata.name]
    message: a daemon may report only for its own node
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-daemon-own-node
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-daemon-own-node
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-startup-taint
  labels:
    app.kubernetes.io/name: berth
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      scope: "*"
      resources: [nodes]
  matchConditions:
  - name: controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:berth-controller'
  validations:
  - expression: >-
      object.spec.?taints.orValue([]) ==
      oldObject.spec.?taints.orValue([]).filter(t, t.key != 'startup-taint.cluster-autoscaler.kubernetes.io/berth') &&
      object.spec.?unschedulable == oldObject.spec.?unschedulable &&
      object.spec.?providerID == oldObject.spec.?providerID &&
      object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?annotations == oldObject.metadata.?annotations &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    message: Berth may only remove its startup taint
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-startup-taint
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-startup-taint
  validationActions: [Deny]
---
apiVersion: v1
kind: Service
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: daemon}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
