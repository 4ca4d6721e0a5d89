# Pauses a Deployment in the write that changes its template, before its own controller can replace a pod. The
# annotation berth.dev/held marks that pause as Berth's. A pause without the mark is a user's.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-deployment-hold
  labels:
    app.kubernetes.io/name: berth
spec:
  failurePolicy: Ignore
  # A second run would take the pause that the first has set for a user's.
  reinvocationPolicy: Never
  paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [UPDATE]
      scope: "*"
      resources: [deployments]
  matchConditions:
  # A Deployment that opts out while it is held still has the mark.
  - name: opted-in-or-marked
    expression: >-
      object.spec.template.metadata.?labels['berth.dev/in-place'].orValue('') == 'true' ||
      object.metadata.?annotations['berth.dev/held'].hasValue()
  variables:
  # The write that adds the label has to replace the pods, since they lack the readiness gate.
  - name: staysOptedIn
    expression: >-
      object.spec.template.metadata.?labels['berth.dev/in-place'].orValue('') == 'true' &&
      oldObject.spec.template.metadata.?labels['berth.dev/in-place'].orValue('') == 'true'
  - name: paused
    expression: object.spec.?paused.orValue(false)
  - name: wasPaused
    expression: oldObject.spec.?paused.orValue(false)
  - name: wasPausedByUser
    expression: variables.wasPaused && oldObject.metadata.?annotations['berth.dev/held'].orValue('') != 'true'
  # A status that lags may not show a change of the template yet.
  - name: mayHaveOldPods
    expression: >-
      oldObject.status.?updatedReplicas.orValue(0) < oldObject.status.?replicas.orValue(0) ||
      oldObject.status.?observedGeneration.orValue(0) < oldObject.metadata.generation
  # Resuming a held Deployment starts no rollout in this sense, so kubectl rollout resume releases it.
  - name: startsRollout
    expression: >-
      object.spec.template != oldObject.spec.template || (variables.wasPausedByUser && variables.mayHaveOldPods)
  - name: holds
    expression: variables.staysOptedIn && !variables.paused && variables.startsRollout
  # The mark lasts only as long as its pause. kubectl rollout undo can bring an old one back from a ReplicaSet.
  - name: hasStaleMark
    expression: >-
      object.metadata.?annotations['berth.dev/held'].hasValue() && !(variables.wasPaused && variables.paused)
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        variables.holds
        ? [
          JSONPatch{op: 'add', path: '/spec/paused', value: true},
          has(object.metadata.annotations)
          ? JSONPatch{op: 'add', path: '/metadata/annotations/berth.dev~1held', value: 'true'}
          : JSONPatch{op: 'add', path: '/metadata/annotations', value: {'berth.dev/held': 'true'}}
        ]
        : variables.hasStaleMark
        ? [JSONPatch{op: 'remove', path: '/metadata/annotations/berth.dev~1held'}]
        : []
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-deployment-hold
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-deployment-hold
  # The policy holds nothing without the controller's role, so it is harmless if an uninstall leaves it behind.
  paramRef: {name: berth-workloads, parameterNotFoundAction: Allow}
