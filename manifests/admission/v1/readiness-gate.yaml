# Gives a new pod the readiness gate by which Berth takes it out of service. No gate can be added to a pod later.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-readiness-gate
  labels:
    app.kubernetes.io/name: berth
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels: {berth.dev/in-place: "true"}
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      scope: "*"
      resources: [pods]
  matchConditions:
  - name: has-a-built-in-controller
    expression: >-
      object.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false)).exists(owner,
      owner.apiVersion == 'apps/v1' && owner.kind in ['ReplicaSet', 'StatefulSet', 'DaemonSet'])
  - name: lacks-the-gate
    expression: "!object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'InPlaceUpdateReady')"
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |-
        [
          has(object.spec.readinessGates)
          ? JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': 'InPlaceUpdateReady'}}
          : JSONPatch{op: 'add', path: '/spec/readinessGates', value: [{'conditionType': 'InPlaceUpdateReady'}]}
        ]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-readiness-gate
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-readiness-gate
