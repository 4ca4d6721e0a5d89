# Opens a new pod's readiness gate with the first write of its status, so that the pod becomes Ready while Berth is
# down. A condition that exists is never changed.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-gate-condition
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
      operations: [UPDATE]
      scope: "*"
      resources: [pods/status]
  matchConditions:
  - name: lacks-the-condition
    expression: "!object.status.?conditions.orValue([]).exists(c, c.type == 'InPlaceUpdateReady')"
  - name: has-the-gate
    expression: object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'InPlaceUpdateReady')
  # Another kind, such as a CloneSet, opens its pods' gates itself. Nobody would open that of an orphan.
  - name: has-no-other-controller
    expression: >-
      object.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false)).all(owner,
      owner.apiVersion == 'apps/v1' && owner.kind in ['ReplicaSet', 'StatefulSet', 'DaemonSet'])
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |-
        [
          has(object.status.conditions)
          ? JSONPatch{op: 'add', path: '/status/conditions/-', value: {'type': 'InPlaceUpdateReady', 'status': 'True'}}
          : JSONPatch{op: 'add', path: '/status/conditions', value: [{'type': 'InPlaceUpdateReady', 'status': 'True'}]}
        ]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-gate-condition
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-gate-condition
