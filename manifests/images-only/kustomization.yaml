apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crds
- ../parts/controller
- ../parts/images
patches:
- target: {kind: Deployment}
  patch: |-
    - {op: replace, path: /spec/template/spec/containers/0/args/0, value: "--controllers=*,-cloneset,-workload"}
- target: {kind: DaemonSet}
  patch: |-
    - {op: replace, path: /spec/template/spec/containers/0/args/0, value: --restart-containers=false}
- patch: |-
    $patch: delete
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: clonesets.apps.kruise.io}
- patch: |-
    $patch: delete
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: rolloutstates.berth.dev}
- patch: |-
    $patch: delete
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: rolloutpolicies.berth.dev}
