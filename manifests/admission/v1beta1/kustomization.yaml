# For Kubernetes 1.34 and 1.35, with the beta switched on; see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../v1
patches:
- target: {kind: MutatingAdmissionPolicy.*}
  patch: |-
    - {op: replace, path: /apiVersion, value: admissionregistration.k8s.io/v1beta1}
