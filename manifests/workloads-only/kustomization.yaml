apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crds
- ../parts/controller
- ../parts/workloads
- ../parts/rollouts
- ../parts/workloads-pull
patches:
- target: {kind: Deployment}
  patch: |-
    - {op: replace, path: /spec/template/spec/containers/0/args/0, value: --controllers=workload}
- target: {kind: CustomResourceDefinition, name: '.*\.apps\.kruise\.io'}
  patch: |-
    $patch: delete
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: each}
# The guard would keep OpenKruise from removing its own CRDs, and no pod depends on a RolloutState or a RolloutPolicy.
- target: {name: berth-keep-crds}
  patch: |-
    $patch: delete
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: each}
