{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if include "berth.policyVersion" . }}
---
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
---
# Pauses a Deployment in the write that changes its template, before its own controller can replace a pod. The
# annotation berth.dev/held marks that pause as Berth's. A pause without the mark is a user's.
apiVersion: admissionregistration.k8s.io/{{ include "berth.policyVersion" . }}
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
  - name: mark
    expression: object.metadata.?annotations['berth.dev/held'].orValue('')
  - name: wasPending
    expression: >-
      !variables.wasPaused && oldObject.metadata.?annotations['berth.dev/held'].orValue('').startsWith('pending-')
  # The mark lasts only as long as its hold. kubectl rollout undo can bring an old one back from a ReplicaSet.
  # A pending hold ends in Berth's pause, which changes the mark, or in a user's, which does not.
  - name: keepsMark
    expression: >-
      variables.wasPaused ? variables.paused :
      variables.wasPending && variables.staysOptedIn && variables.paused == (variables.mark == 'true')
  # Helm does not wait for a Deployment that is paused in the answer to its write. So Helm's hold starts as pending:
  # the policy berth-pending-hold keeps the Deployment from rolling until Berth has paused it.
  - name: defersPause
    expression: >-
      request.?options.?fieldManager.orValue('').contains('helm') && !request.?dryRun.orValue(false) &&
      (variables.holds || (variables.staysOptedIn && variables.keepsMark && variables.mark == 'true'))
  - name: newMark
    expression: "variables.defersPause ? 'pending-' + string(oldObject.metadata.generation) : 'true'"
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |-
        variables.holds || variables.defersPause
        ? [
          JSONPatch{op: 'add', path: '/spec/paused', value: !variables.defersPause},
          has(object.metadata.annotations)
          ? JSONPatch{op: 'add', path: '/metadata/annotations/berth.dev~1held', value: variables.newMark}
          : JSONPatch{op: 'add', path: '/metadata/annotations', value: {'berth.dev/held': variables.newMark}}
        ]
        : variables.mark != '' && !variables.keepsMark
        ? [JSONPatch{op: 'remove', path: '/metadata/annotations/berth.dev~1held'}]
        : []
---
apiVersion: admissionregistration.k8s.io/{{ include "berth.policyVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-deployment-hold
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-deployment-hold
  # The policy holds nothing without the controller's role, so it is harmless if an uninstall leaves it behind.
  paramRef: {name: berth-workloads, parameterNotFoundAction: Allow}
---
# Opens a new pod's readiness gates with the first write of its status, so that the pod becomes Ready while Berth is
# down. A condition that exists is never changed.
apiVersion: admissionregistration.k8s.io/{{ include "berth.policyVersion" . }}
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
apiVersion: admissionregistration.k8s.io/{{ include "berth.policyVersion" . }}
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
apiVersion: admissionregistration.k8s.io/{{ include "berth.policyVersion" . }}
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
---
# Gives a new pod the readiness gate by which Berth takes it out of service. No gate can be added to a pod later.
apiVersion: admissionregistration.k8s.io/{{ include "berth.policyVersion" . }}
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
apiVersion: admissionregistration.k8s.io/{{ include "berth.policyVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-readiness-gate
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-readiness-gate
{{- end }}
