# kubectl delete -k would otherwise delete the CRDs, and with them every workload.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-keep-crds
  labels:
    app.kubernetes.io/name: berth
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
      resourceNames:
      - clonesets.apps.kruise.io
      - imagelistpulljobs.apps.kruise.io
      - imagepulljobs.apps.kruise.io
      - nodeimages.apps.kruise.io
  validations:
  - expression: "false"
    message: deleting this CRD deletes all its objects and their pods; if you mean that, uninstall Berth first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-keep-crds
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-keep-crds
  validationActions: [Deny]
