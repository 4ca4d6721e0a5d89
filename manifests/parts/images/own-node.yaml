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
