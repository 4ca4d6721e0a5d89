# An example of Flux's health checks, for a StatefulSet db in the namespace shop; see docs/gitops.md.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: flux-system
spec:
  interval: 10m
  timeout: 15m
  path: ./shop
  prune: true
  sourceRef: {kind: GitRepository, name: shop}
  healthChecks:
  - {apiVersion: apps/v1, kind: StatefulSet, name: db, namespace: shop}
  - {apiVersion: berth.dev/v1alpha1, kind: RolloutState, name: statefulset-db, namespace: shop}
  healthCheckExprs:
  # Flux's own check takes any OnDelete StatefulSet for current.
  - apiVersion: apps/v1
    kind: StatefulSet
    current: >-
      has(status.observedGeneration) && status.observedGeneration == metadata.generation &&
      (has(status.availableReplicas) ? status.availableReplicas : 0) >= spec.replicas &&
      (has(status.updatedReplicas) ? status.updatedReplicas : 0) >= (
        spec.updateStrategy.type == 'OnDelete'
        ? ('berth.dev/in-place' in spec.template.metadata.labels ? spec.replicas : 0)
        : spec.replicas - (has(spec.updateStrategy.rollingUpdate) ? spec.updateStrategy.rollingUpdate.partition : 0)
      )
