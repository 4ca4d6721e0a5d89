# Keeps a Deployment whose hold is pending from rolling, in the moment before Berth pauses it; see deployment-hold.yaml.
# A Deployment's controller starts a rollout by creating a ReplicaSet, or by updating an empty one. In that write it
# copies the Deployment's annotations, and so the mark.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-pending-hold
  labels:
    app.kubernetes.io/name: berth
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels: {berth.dev/in-place: "true"}
    resourceRules:
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      scope: "*"
      resources: [replicasets]
  matchConditions:
  - name: has-a-pending-mark
    expression: object.metadata.?annotations['berth.dev/held'].orValue('').startsWith('pending-')
  validations:
  # Each hold has its own mark, so one that a ReplicaSet has kept from an earlier hold stops nothing.
  - expression: >-
      oldObject != null && (oldObject.spec.replicas > 0 ||
      oldObject.metadata.?annotations['berth.dev/held'].orValue('') == object.metadata.annotations['berth.dev/held'])
    message: >-
      Berth is about to update this Deployment in place. If Berth is down, remove the Deployment's annotation
      berth.dev/held to get an ordinary rolling update
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-pending-hold
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-pending-hold
  validationActions: [Deny]
  # The policy refuses nothing without the controller's role, so it is harmless if an uninstall leaves it behind.
  paramRef: {name: berth-workloads, parameterNotFoundAction: Allow}
