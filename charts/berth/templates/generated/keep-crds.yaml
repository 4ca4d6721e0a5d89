{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- if or .Values.cloneSet .Values.images }}
---
# Deleting a CRD deletes all its objects, and so every CloneSet's pods. This policy refuses that, and outlives Berth so
# that a second uninstall is refused like the first. Tools that read the annotations leave it alone, make undeploy
# selects by a label that it lacks, and after any other deletion the finalizer keeps it in force.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-keep-crds
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  finalizers: [berth.dev/keep-crds]
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      apiVersions: [v1]
      operations: [DELETE]
      scope: "*"
      resources: [customresourcedefinitions]
  # Not resourceNames: a request that deletes a collection has no name.
  matchConditions:
  - name: berth
    expression: >-
      oldObject.metadata.name in ['clonesets.apps.kruise.io', 'imagelistpulljobs.apps.kruise.io',
      'imagepulljobs.apps.kruise.io', 'nodeimages.apps.kruise.io', 'rolloutpolicies.berth.dev',
      'rolloutstates.berth.dev']
  validations:
  - expression: oldObject.metadata.?annotations['berth.dev/allow-deletion'].orValue('') == 'true'
    message: >-
      this CRD is kept, because deleting it deletes all its objects and their pods;
      if you mean that, first annotate it with berth.dev/allow-deletion=true
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-keep-crds
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  finalizers: [berth.dev/keep-crds]
spec:
  policyName: berth-keep-crds
  validationActions: [Deny]
{{- end }}
