# Opens a new pod's readiness gates with the first write of its status, so that the pod becomes Ready while Berth is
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
    objectSelector: {}
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      scope: "*"
      resources: [pods/status]
  matchConditions:
  - name: has-an-unset-gate
    expression: >-
      object.spec.?readinessGates.orValue([]).exists(gate,
      gate.conditionType in ['InPlaceUpdateReady', 'KruisePodReady'] &&
      !object.status.?conditions.orValue([]).exists(condition, condition.type == gate.conditionType))
  # Any other kind opens its pods' gates itself, unless it asks. Nobody would open that of an orphan.
  - name: asks-or-has-no-other-controller
    expression: >-
      object.metadata.?labels['berth.dev/open-gates'].hasValue() ||
      object.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false)).all(owner,
      owner.apiVersion == 'apps/v1' && owner.kind in ['ReplicaSet', 'StatefulSet', 'DaemonSet'])
  variables:
  - name: gates
    expression: >-
      object.metadata.?labels['berth.dev/open-gates'].hasValue()
      ? ['InPlaceUpdateReady', 'KruisePodReady'] : ['InPlaceUpdateReady']
  - name: unset
    expression: >-
      variables.gates.filter(name,
      object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == name) &&
      !object.status.?conditions.orValue([]).exists(condition, condition.type == name))
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |-
        has(object.status.conditions)
        ? variables.unset.map(name,
          JSONPatch{op: 'add', path: '/status/conditions/-', value: {'type': name, 'status': 'True'}})
        : [JSONPatch{op: 'add', path: '/status/conditions', value: variables.unset.map(name, {'type': name, 'status': 'True'})}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-gate-condition
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-gate-condition
  # The policy costs the API server time for each write that it looks at, so it leaves out the pods that Berth has updated.
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels: {berth.dev/in-place: "true"}
      matchExpressions:
      - {key: berth.dev/revision, operator: DoesNotExist}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-cloneset-gate-condition
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-gate-condition
  # A CloneSet's new pod has this label, which saves the controller a write.
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels: {berth.dev/open-gates: "true"}
