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
    expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-controller'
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
